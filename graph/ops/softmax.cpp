// Softmax and its relatives.

#include "graph/ops/softmax.hpp"

#include <algorithm>
#include <cmath>

#include "graph/ops/reals.hpp"

namespace stagewise {
namespace {

std::int64_t softmax_axis(const Call& call) {
  return call.axis(call.opset() < 13 ? 1 : -1);
}

/// Subtracts the maximum, so that no exponential overflows, and returns the sum of those.
double shift_and_sum(Reals& line) {
  const double largest = *std::ranges::max_element(line);
  double sum = 0;
  for (double& value : line) {
    value -= largest;
    sum += std::exp(value);
  }
  return sum;
}

void softmax(Reals& line) {
  const double sum = shift_and_sum(line);
  for (double& value : line) {
    value = std::exp(value) / sum;
  }
}

void log_softmax(Reals& line) {
  const double logarithm = std::log(shift_and_sum(line));
  for (double& value : line) {
    value -= logarithm;
  }
}

void hardmax(Reals& line) {
  const auto largest = std::ranges::max_element(line);
  std::ranges::fill(line, 0);
  *largest = 1;
}

void transform_lines(const Call& call, Tensor& output, void (*transform)(Reals&)) {
  const AxisSplit split = softmax_split(call);
  Reals values = reals_of(call.value(0));
  Reals line(split.extent);
  for (std::int64_t number = 0; number < split.outer * split.inner; ++number) {
    double* const first =
        &values[number / split.inner * split.extent * split.inner + number % split.inner];
    for (std::int64_t place = 0; place < split.extent; ++place) {
      line[place] = first[place * split.inner];
    }
    transform(line);
    for (std::int64_t place = 0; place < split.extent; ++place) {
      first[place * split.inner] = line[place];
    }
  }
  store(std::move(values), output);
}

Shapes softmax_shape(const Call& call) {
  softmax_axis(call);
  return first_shape(call);
}

Operator line_operator(std::string_view type, void (*transform)(Reals&)) {
  const auto evaluate = [transform](const Call& call, Outputs outputs) {
    transform_lines(call, outputs[0], transform);
  };
  return {.type = type, .types = floating_type, .shapes = softmax_shape, .evaluate = evaluate};
}

}  // namespace

AxisSplit softmax_split(const Call& call) {
  AxisSplit split(call.shape(0), softmax_axis(call));
  if (call.opset() < 13) {
    split.extent *= std::exchange(split.inner, 1);
  }
  return split;
}

Operators softmax_operators() {
  return {
      line_operator("Softmax", softmax),
      line_operator("LogSoftmax", log_softmax),
      line_operator("Hardmax", hardmax),
  };
}

}  // namespace stagewise
