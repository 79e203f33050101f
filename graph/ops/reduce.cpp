// Operators that reduce axes to one element.

#include "graph/ops/reduce.hpp"

#include <algorithm>
#include <numeric>

#include "graph/ops/numbers.hpp"
#include "graph/tensor/strided.hpp"

namespace stagewise {

std::vector<bool> reduced_axes(const Call& call) {
  const std::string& type = call.operation().type;
  if (type.starts_with("Global")) {
    call.require_rank(0, 2);
    std::vector<bool> spatial(call.rank(0), true);
    spatial[0] = spatial[1] = false;
    return spatial;
  }
  if (call.rank(0) == 0) {
    return {};  // PyTorch lets a reduction name an axis of a scalar.
  }
  const Integers axes = type.starts_with("Arg") ? Integers{call.axis(0)} : call.integers(1, "axes");
  std::vector<bool> marks(call.rank(0),
                          axes.empty() && !call.attributes().flag("noop_with_empty_axes"));
  for (const std::int64_t axis : axes) {
    marks[normalise_axis(axis, call.rank(0))] = true;
  }
  return marks;
}

namespace {

Shapes reduced_shape(const Call& call) {
  const bool keeps_axes = call.attributes().flag("keepdims", true);
  if (!call.knows(1)) {
    return keeps_axes ? free_shape(call.rank(0)) : Shapes();
  }
  const std::vector<bool> reduced = reduced_axes(call);
  Shape shape;
  for (std::size_t axis = 0; axis < reduced.size(); ++axis) {
    if (keeps_axes || !reduced[axis]) {
      shape.push_back(reduced[axis] ? 1 : call.shape(0)[axis]);
    }
  }
  return {shape};
}

/// The input with its reduced axes moved last, so that each output's elements are one line.
Tensor lines_of(const Call& call) {
  const std::vector<bool> reduced = reduced_axes(call);
  Axes order = memory_order(Layout::RowMajor, reduced.size());
  std::stable_partition(order.begin(), order.end(), [&](auto axis) { return !reduced[axis]; });
  Tensor lines = allocate_tensor(call.type(0), permute(call.shape(0), order));
  gather_strided(call.value(0), 0, permute(row_major_strides(call.shape(0)), order), lines);
  return lines;
}

template <typename Number, typename Reduce>
void reduce_as(const Call& call, Tensor& output, const Reduce& reduce) {
  const Tensor lines = converted(lines_of(call), element_type_of<Number>);
  const std::int64_t length = lines.size() / output.size();
  std::vector<decltype(reduce(lines.values<Number>()))> results;
  results.reserve(output.size());
  for (std::int64_t line = 0; line < output.size(); ++line) {
    results.push_back(reduce(lines.values<Number>().subspan(line * length, length)));
  }
  convert_elements(Tensor::of(output.shape(), results), output);
}

/// Integers are reduced in 64 bits, where they stay exact. With nothing to reduce, floats give
/// each type's own extremes as the identities of the minimum and the maximum.
template <typename Reduce>
void reduce_lines(const Call& call, Tensor& output, const Reduce& reduce) {
  const bool is_empty = call.value(0).size() == 0;
  if (call.type(0) == ElementType::Bool || call.type(0) == ElementType::UInt64) {
    reduce_as<std::uint64_t>(call, output, reduce);
  } else if (is_empty || kind_of(call.type(0)) == NumberKind::Floating) {
    reduce_as<double>(call, output, reduce);
  } else {
    reduce_as<std::int64_t>(call, output, reduce);
  }
}

template <typename Number>
using Line = std::span<const Number>;

constexpr auto total_of = []<typename Number>(Line<Number> line) {
  return std::accumulate(line.begin(), line.end(), Number{0}, Plus());
};

constexpr auto product = []<typename Number>(Line<Number> line) {
  return std::accumulate(line.begin(), line.end(), Number{1}, Times());
};

constexpr auto mean_of = []<typename Number>(Line<Number> line) {
  return std::is_integral_v<Number> && line.empty()
             ? 0
             : total_of(line) / static_cast<Number>(line.size());
};

constexpr double infinity = std::numeric_limits<double>::infinity();

constexpr auto maximum = []<typename Number>(Line<Number> line) {
  return std::accumulate(line.begin(), line.end(), convert_number<Number>(-infinity), Larger());
};

constexpr auto minimum = []<typename Number>(Line<Number> line) {
  return std::accumulate(line.begin(), line.end(), convert_number<Number>(infinity), Smaller());
};

constexpr auto sum_of_squares = []<typename Number>(Line<Number> line) {
  return std::inner_product(line.begin(), line.end(), line.begin(), Number{0}, Plus(), Times());
};

constexpr auto l1_norm = []<typename Number>(Line<Number> line) {
  return std::accumulate(line.begin(), line.end(), Number{0}, [](Number total, Number value) {
    return std::signbit(value) ? Minus()(total, value) : Plus()(total, value);
  });
};

constexpr auto l2_norm = [](auto line) { return std::sqrt(sum_of_squares(line)); };

constexpr auto log_sum = [](auto line) { return std::log(total_of(line)); };

constexpr auto log_sum_exp = [](auto line) {
  const auto largest = static_cast<double>(maximum(line));
  const auto total = sum_of<double>(
      line, [&](auto value) { return std::exp(static_cast<double>(value) - largest); });
  return std::isinf(largest) ? largest : largest + std::log(total);
};

template <typename Reduce>
Operator reduction(std::string_view type, Reduce reduce) {
  const auto evaluate = [reduce](const Call& call, Outputs outputs) {
    reduce_lines(call, outputs[0], reduce);
  };
  return {.type = type,
          .inputs = {1, 2},
          .types = first_type,
          .shapes = reduced_shape,
          .evaluate = evaluate,
          .shaping_inputs = {1}};
}

template <typename Prefers>
void evaluate_arg(const Call& call, Outputs outputs) {
  const bool last_of_equals = call.attributes().flag("select_last_index");
  reduce_lines(call, outputs[0], [=](auto line) {
    if (line.empty()) {
      fail("the axis is empty");
    }
    std::size_t best = 0;
    for (std::size_t place = 1; place < line.size(); ++place) {
      if (Prefers()(line[place], line[best]) || (last_of_equals && line[place] == line[best])) {
        best = place;
      }
    }
    return static_cast<std::int64_t>(best);
  });
}

template <typename Prefers>
Operator arg_operator(std::string_view type) {
  return {.type = type,
          .types = index_type,
          .shapes = reduced_shape,
          .evaluate = evaluate_arg<Prefers>};
}

}  // namespace

Operators reduce_operators() {
  return {
      reduction("GlobalAveragePool", mean_of), reduction("GlobalMaxPool", maximum),
      reduction("ReduceL1", l1_norm),          reduction("ReduceL2", l2_norm),
      reduction("ReduceLogSum", log_sum),      reduction("ReduceLogSumExp", log_sum_exp),
      reduction("ReduceMax", maximum),         reduction("ReduceMean", mean_of),
      reduction("ReduceMin", minimum),         reduction("ReduceProd", product),
      reduction("ReduceSum", total_of),        reduction("ReduceSumSquare", sum_of_squares),
      arg_operator<std::greater<>>("ArgMax"),  arg_operator<std::less<>>("ArgMin"),
  };
}

}  // namespace stagewise
