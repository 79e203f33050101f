// Operators that read or write at places that a tensor of indices gives. Each comes to a list of
// offsets of equally long runs of elements.

#include <algorithm>

#include "graph/ops/gather.hpp"
#include "graph/ops/numbers.hpp"
#include "graph/ops/window.hpp"

namespace stagewise {
namespace {

struct Places {
  Integers offsets;
  std::int64_t length = 1;
};

void read_at(const Tensor& source, const Places& places, Tensor& output) {
  const std::int64_t size = size_of(source.type());
  const std::byte* const first = source.bytes().data();
  std::byte* next = output.bytes().data();
  for (const std::int64_t offset : places.offsets) {
    next = std::copy_n(first + offset * size, places.length * size, next);
  }
}

void write_at(const Tensor& updates, const Places& places, std::string_view reduction,
              Tensor& output) {
  visit_type(output.type(), [&]<typename T>() {
    using Number = Arithmetic<T>;
    const T* next = updates.values<T>().data();
    for (const std::int64_t offset : places.offsets) {
      const std::span<T> run = output.values<T>().subspan(offset, places.length);
      if (reduction == "none") {
        std::copy_n(std::exchange(next, next + run.size()), run.size(), run.begin());
        continue;
      }
      for (T& element : run) {
        const Number old = element;
        const Number update = *next++;
        element = static_cast<T>(reduction == "add"   ? Plus()(old, update)
                                 : reduction == "mul" ? Times()(old, update)
                                 : reduction == "max" ? Larger()(old, update)
                                                      : Smaller()(old, update));
      }
    }
  });
}

/// Each element that is updated becomes the mean of itself and its updates, rounded down if whole.
void average_at(const Tensor& updates, const Places& places, Tensor& output) {
  visit_type(output.type(), [&]<typename T>() {
    // Long doubles hold every 64-bit integer.
    std::map<std::int64_t, std::pair<long double, std::int64_t>> totals;
    const T* next = updates.values<T>().data();
    for (const std::int64_t first : places.offsets) {
      for (std::int64_t offset = first; offset < first + places.length; ++offset) {
        auto& [sum, count] =
            totals.try_emplace(offset, Arithmetic<T>{output.values<T>()[offset]}, 1).first->second;
        sum += Arithmetic<T>{*next++};
        ++count;
      }
    }
    for (const auto& [offset, total] : totals) {
      const long double mean = total.first / total.second;
      output.values<T>()[offset] =
          convert_number<T>(std::is_integral_v<T> ? std::floor(mean) : mean);
    }
  });
}

void check_element_indices(const Call& call) {
  call.require_rank(1, call.rank(0), call.rank(0));
  for (std::int64_t axis = 0; axis < call.rank(0); ++axis) {
    const std::int64_t size = call.shape(0)[axis];
    if (axis != call.axis(0) && size != free_size && call.shape(1)[axis] > size) {
      fail("indices of shape {} reach beyond data of shape {}", to_string(call.shape(1)),
           to_string(call.shape(0)));
    }
  }
}

Places element_places(const Call& call) {
  const std::int64_t axis = call.axis(0);
  Strides strides = row_major_strides(call.shape(0));
  const std::int64_t step = std::exchange(strides[axis], 0);
  Places places{call.integers(1)};
  auto next = places.offsets.begin();
  for_each_position(call.shape(1), [&, size = call.shape(0)[axis]](Sizes position) {
    *next = offset_of(position, strides) + step * normalise_index(*next, size);
    ++next;
  });
  return places;
}

/// The shape of all that tuples of indices pick; none while their length is not known.
Shapes tuple_shape(const Call& call) {
  call.require_rank(1, 1);
  const std::int64_t batch = call.attributes().integer("batch_dims", 0);
  const Sizes indices = call.shape(1);
  if (indices.back() == free_size) {
    return {};
  }
  if (batch < 0 || batch >= call.rank(1) || batch + indices.back() > call.rank(0) ||
      !compatible(indices.first(batch), Sizes(call.shape(0)).first(batch))) {
    fail("indices of shape {} do not suit data of shape {} with {} batch axes", to_string(indices),
         to_string(call.shape(0)), batch);
  }
  return {concatenated(indices.first(indices.size() - 1),
                       Sizes(call.shape(0)).subspan(batch + indices.back()))};
}

Places tuple_places(const Call& call) {
  const std::int64_t batch = call.attributes().integer("batch_dims", 0);
  const Sizes data = call.shape(0);
  const Strides strides = row_major_strides(data);
  const std::int64_t depth = call.shape(1).back();
  const Integers indices = call.integers(1);
  auto next = indices.begin();
  Places places{{}, element_count(data.subspan(batch + depth))};
  for_each_position(Sizes(call.shape(1)).first(call.rank(1) - 1), [&](Sizes position) {
    std::int64_t offset = offset_of(position.first(batch), strides);
    for (std::int64_t axis = batch; axis < batch + depth; ++axis) {
      offset += strides[axis] * normalise_index(*next++, data[axis]);
    }
    places.offsets.push_back(offset);
  });
  return places;
}

Types scatter_type(const Call& call) {
  if (call.type(2) != call.type(0)) {
    fail("the updates are {}, but the data is {}", name_of(call.type(2)), name_of(call.type(0)));
  }
  return indexed_type(call);
}

Operator scatter(std::string_view type, Shapes (*picked)(const Call&),
                 Places (*places)(const Call&)) {
  const auto shapes = [picked](const Call& call) {
    for (const Shape& updates : picked(call)) {
      call.require_shape(2, updates);
    }
    return first_shape(call);
  };
  const auto evaluate = [places](const Call& call, Outputs outputs) {
    copy_bytes(call.value(0), outputs[0]);
    const std::string_view reduction =
        call.attributes().choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
    if (reduction == "mean") {
      average_at(call.value(2), places(call), outputs[0]);
    } else {
      write_at(call.value(2), places(call), reduction, outputs[0]);
    }
  };
  return {
      .type = type, .inputs = {3}, .types = scatter_type, .shapes = shapes, .evaluate = evaluate};
}

Operator gather(std::string_view type, Shapes (*picked)(const Call&),
                Places (*places)(const Call&)) {
  const auto evaluate = [places](const Call& call, Outputs outputs) {
    read_at(call.value(0), places(call), outputs[0]);
  };
  return {
      .type = type, .inputs = {2}, .types = indexed_type, .shapes = picked, .evaluate = evaluate};
}

Shapes elements_shape(const Call& call) {
  check_element_indices(call);
  return {call.shape(1)};
}

Shapes cache_shape(const Call& call) {
  Shape update = call.shape(0);
  if (call.axis(-2) == 0) {
    fail("the sequence axis cannot be the batch axis");
  }
  update[call.axis(-2)] = free_size;
  call.require_shape(1, update);
  call.require_shape(2, {update[0]});
  return first_shape(call);
}

void evaluate_cache_update(const Call& call, Outputs outputs) {
  const AxisSplit cache(call.shape(0), call.axis(-2));
  const std::int64_t length = call.shape(1)[call.axis(-2)];
  const Integers starts = call.has(2) ? call.integers(2) : Integers(call.shape(0)[0]);
  const bool wraps = call.attributes().choice("mode", {"linear", "circular"}) == "circular";
  Places places{{}, cache.inner};
  for (std::int64_t outer = 0; outer < cache.outer; ++outer) {
    const std::int64_t start = starts[outer / (cache.outer / std::ssize(starts))];
    if (start < 0 || (!wraps && start > cache.extent - length)) {
      fail("{} steps from {} on do not fit a cache of {}", length, start, cache.extent);
    }
    for (std::int64_t step = 0; step < length; ++step) {
      const std::int64_t row = (start % cache.extent + step) % cache.extent;
      places.offsets.push_back((outer * cache.extent + row) * cache.inner);
    }
  }
  copy_bytes(call.value(0), outputs[0]);
  write_at(call.value(1), places, "none", outputs[0]);
}

Types cache_type(const Call& call) {
  if (call.type(1) != call.type(0)) {
    fail("the update is {}, but the cache is {}", name_of(call.type(1)), name_of(call.type(0)));
  }
  return first_type(call);
}

/// The shape before the pool, as far as the attributes tell it.
Shape unpooled_shape(const Call& call) {
  call.require_rank(0, 3);
  Shape shape = call.shape(0);
  const Window window = sliding_window(call.attributes(), Shape(shape.size(), free_size),
                                       call.attributes().required<Integers>("kernel_shape"));
  for (std::size_t axis = 2; axis < shape.size(); ++axis) {
    const WindowAxis& along = window[axis - 2];
    if (shape[axis] != free_size) {
      shape[axis] = std::max<std::int64_t>(
          (shape[axis] - 1) * along.stride + along.kernel - along.pad_before - along.pad_after, 0);
    }
  }
  return shape;
}

Shapes unpool_shape(const Call& call) {
  call.require_shape(1, call.shape(0));
  if (!call.has(2)) {
    return {unpooled_shape(call)};
  }
  call.require_shape(2, {call.rank(0)});
  if (!call.knows(2)) {
    return free_shape(call.rank(0));
  }
  checked_byte_count(call.type(0), call.integers(2));
  return {call.integers(2)};
}

void evaluate_unpool(const Call& call, Outputs outputs) {
  Places places{call.integers(1)};
  for (std::int64_t& offset : places.offsets) {
    offset = normalise_index(offset, outputs[0].size());
  }
  std::ranges::fill(outputs[0].bytes(), std::byte{0});
  write_at(call.value(0), places, "none", outputs[0]);
}

}  // namespace

Operators scatter_operators() {
  return {
      gather("GatherElements", elements_shape, element_places),
      gather("GatherND", tuple_shape, tuple_places),
      scatter("Scatter", elements_shape, element_places),
      scatter("ScatterElements", elements_shape, element_places),
      scatter("ScatterND", tuple_shape, tuple_places),
      {.type = "TensorScatter",
       .inputs = {2, 3},
       .types = cache_type,
       .shapes = cache_shape,
       .evaluate = evaluate_cache_update},
      {.type = "MaxUnpool",
       .inputs = {2, 3},
       .types = indexed_type,
       .shapes = unpool_shape,
       .evaluate = evaluate_unpool,
       .shaping_inputs = {2}},
  };
}

}  // namespace stagewise
