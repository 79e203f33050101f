// Batch, instance and layer normalisation.

#include "graph/ops/normalisation.hpp"

#include <cmath>
#include <numeric>

#include "graph/tensor/strided.hpp"

namespace stagewise {

float epsilon_of(const Operation& operation) {
  return operation.attributes.number("epsilon", 1e-5F);
}

bool is_constant_batch_norm(const Call& call) {
  return call.operation().is("BatchNormalization") && call.knows(1) && call.knows(2) &&
         call.knows(3) && call.knows(4) && call.rank(1) == 1;
}

ChannelAffine batch_norm_affine(const Call& call) {
  ChannelAffine affine{reals_of(call.value(1)), reals_of(call.value(2))};
  const Reals mean = reals_of(call.value(3));
  const Reals variance = reals_of(call.value(4));
  for (std::size_t channel = 0; channel < mean.size(); ++channel) {
    affine.scale[channel] /= std::sqrt(variance[channel] + epsilon_of(call.operation()));
    affine.shift[channel] -= mean[channel] * affine.scale[channel];
  }
  return affine;
}

namespace {

Types normalised_type(const Call& call) {
  for (std::size_t input = 0; input < call.input_count(); ++input) {
    call.require_kind(input, NumberKind::Floating);
  }
  return first_type(call);
}

/// Every input after the first has one number for each channel. A vector is one channel.
Shapes per_channel_shape(const Call& call) {
  call.require_rank(0, call.operation().is("BatchNormalization") ? 1 : 2);
  Shape channels{call.rank(0) > 1 ? call.shape(0)[1] : 1};
  for (std::size_t input = 1; input < call.input_count(); ++input) {
    if (!compatible(call.shape(input), channels)) {
      fail("input {} has shape {}, but there are {} channels", input, to_string(call.shape(input)),
           channels[0]);
    }
    channels[0] = std::max(channels[0], call.shape(input)[0]);
  }
  return first_shape(call);
}

/// Before opset 9, `spatial` = 0 gives each element of an item numbers of its own.
Shapes batch_norm_shape(const Call& call) {
  if (call.attributes().flag("spatial", true) || call.rank(1) < 2) {
    return per_channel_shape(call);
  }
  call.require_rank(0, 2);
  call.require_shape(1, Shape(call.shape(0).begin() + 1, call.shape(0).end()));
  for (std::size_t input = 2; input < call.input_count(); ++input) {
    call.require_shape(input, call.shape(1));
  }
  return first_shape(call);
}

void apply(const ChannelAffine& affine, Reals values, Tensor& output) {
  const std::int64_t channels = std::ssize(affine.scale);
  const std::int64_t run = output.size() / output.shape()[0] / channels;
  for (std::int64_t place = 0; place < output.size(); ++place) {
    const std::int64_t channel = place / run % channels;
    values[place] = values[place] * affine.scale[channel] + affine.shift[channel];
  }
  store(std::move(values), output);
}

Types batch_norm_type(const Call& call) {
  if (call.attributes().flag("training_mode") || call.operation().outputs.size() > 1) {
    fail("training mode is not supported");
  }
  return normalised_type(call);
}

void evaluate_batch_norm(const Call& call, Outputs outputs) {
  apply(batch_norm_affine(call), reals_of(call.value(0)), outputs[0]);
}

struct Statistics {
  Reals mean;
  Reals inverse_deviation;
};

/// Gives each run of `length` values a mean of 0 and a variance of 1.
Statistics standardise(Reals& values, std::int64_t length, double epsilon) {
  Statistics statistics;
  for (auto first = values.begin(); first != values.end(); first += length) {
    const std::span<double> line(first, length);
    const double mean = std::reduce(line.begin(), line.end()) / static_cast<double>(length);
    const auto squares =
        sum_of<double>(line, [&](double value) { return (value - mean) * (value - mean); });
    const double inverse = 1 / std::sqrt(squares / static_cast<double>(length) + epsilon);
    for (double& value : line) {
      value = (value - mean) * inverse;
    }
    statistics.mean.push_back(mean);
    statistics.inverse_deviation.push_back(inverse);
  }
  return statistics;
}

void evaluate_instance_norm(const Call& call, Outputs outputs) {
  Reals values = reals_of(call.value(0));
  standardise(values, AxisSplit(call.shape(0), 1).inner, epsilon_of(call.operation()));
  apply({reals_of(call.value(1)), reals_of(call.value(2))}, std::move(values), outputs[0]);
}

Types layer_norm_types(const Call& call) {
  const std::int64_t stash = call.attributes().integer("stash_type", 1);
  return {floating_type(call)[0], stash != 0 ? element_type_from_code(stash) : call.type(0)};
}

Shapes layer_norm_shapes(const Call& call) {
  const Shape& input = call.shape(0);
  for (const std::size_t parameter : {1, 2}) {
    if (call.has(parameter) && !broadcasts_to(call.shape(parameter), input)) {
      fail("input {} has shape {}, which does not broadcast to {}", parameter,
           to_string(call.shape(parameter)), to_string(input));
    }
  }
  Shape reduced(input.begin(), input.begin() + call.axis(-1));
  reduced.resize(input.size(), 1);
  return {input, reduced};
}

void evaluate_layer_norm(const Call& call, Outputs outputs) {
  const Shape& shape = call.shape(0);
  Reals values = reals_of(call.value(0));
  Statistics statistics = standardise(values, element_count(Sizes(shape).subspan(call.axis(-1))),
                                      epsilon_of(call.operation()));

  const Tensor bias = call.has(2) ? call.value(2) : Tensor(call.type(0), {});
  const Reals scales = reals_of(call.value(1));
  const Reals shifts = reals_of(bias);
  const StridedWalk<2> walk(shape, {broadcast_strides(call.value(1), shape.size()),
                                    broadcast_strides(bias, shape.size())});
  auto next = values.begin();
  walk.for_elements([&](const auto& offsets) {
    *next = *next * scales[offsets[0]] + shifts[offsets[1]];
    ++next;
  });

  store(std::move(values), outputs[0]);
  for (std::size_t output = 1; output < outputs.size(); ++output) {
    Reals& statistic = output == 1 ? statistics.mean : statistics.inverse_deviation;
    statistic.resize(outputs[output].size(), std::numeric_limits<double>::quiet_NaN());
    store(std::move(statistic), outputs[output]);
  }
}

}  // namespace

Operators normalisation_operators() {
  return {
      {.type = "BatchNormalization",
       .inputs = {5},
       .outputs = {1, 5},
       .types = batch_norm_type,
       .shapes = batch_norm_shape,
       .evaluate = evaluate_batch_norm},
      {.type = "InstanceNormalization",
       .inputs = {3},
       .types = normalised_type,
       .shapes = per_channel_shape,
       .evaluate = evaluate_instance_norm},
      {.type = "LayerNormalization",
       .inputs = {2, 3},
       .outputs = {1, 3},
       .types = layer_norm_types,
       .shapes = layer_norm_shapes,
       .evaluate = evaluate_layer_norm},
  };
}

}  // namespace stagewise
