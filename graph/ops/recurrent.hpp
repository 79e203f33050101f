#pragma once

#include "graph/ops/operator.hpp"

/// The geometry of recurrent layers, which their kernels share with their shape rules.
namespace stagewise {

/// The sizes of an RNN, a GRU or an LSTM, and where things lie in either of their layouts.
struct Recurrence {
  explicit Recurrence(const Call& call);

  bool is_backward(std::int64_t direction) const { return direction == 1 || is_reversed; }

  /// Rows of the input, of the output for all steps, and of a first or a last state.
  std::int64_t input_row(std::int64_t step, std::int64_t item) const {
    return is_batch_first ? item * steps + step : step * batch + item;
  }
  std::int64_t output_row(std::int64_t step, std::int64_t direction, std::int64_t item) const {
    return is_batch_first ? (item * steps + step) * directions + direction
                          : (step * directions + direction) * batch + item;
  }
  std::int64_t state_row(std::int64_t direction, std::int64_t item) const {
    return is_batch_first ? item * directions + direction : direction * batch + item;
  }

  bool is_batch_first;
  /// For "stagewise.RoundedLSTM", which `DynamicQuantizeLSTM` is expanded into. It is an LSTM whose
  /// state goes through `DynamicQuantizeLinear` and back before each product.
  bool rounds_state;
  bool is_reversed;
  std::int64_t directions;
  std::int64_t gates;
  std::int64_t steps;
  std::int64_t batch;
  std::int64_t features;
  std::int64_t hidden;
};

}  // namespace stagewise
