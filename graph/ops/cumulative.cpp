// Running sums and products along an axis.

#include "graph/ops/numbers.hpp"
#include "graph/ops/operator.hpp"

namespace stagewise {
namespace {

template <typename Number, typename Combine>
void accumulate(const Call& call, std::int64_t axis, Number start, const Combine& combine,
                Tensor& output) {
  const bool is_exclusive = call.attributes().flag("exclusive");
  const bool is_reversed = call.attributes().flag("reverse");
  const AxisSplit split(call.shape(0), axis);
  std::vector<Number> values = to_vector<Number>(call.value(0));
  for (std::int64_t outer = 0; outer < split.outer; ++outer) {
    std::vector<Number> totals(split.inner, start);
    for (std::int64_t step = 0; step < split.extent; ++step) {
      const std::int64_t row = is_reversed ? split.extent - 1 - step : step;
      Number* next = &values[(outer * split.extent + row) * split.inner];
      for (Number& total : totals) {
        const Number before = std::exchange(total, combine(total, *next));
        *next++ = is_exclusive ? before : total;
      }
    }
  }
  convert_elements(Tensor::borrow(element_type_of<Number>, output.shape(), values.data()), output);
}

template <typename Combine, int Start>
void evaluate_cumulative(const Call& call, Outputs outputs) {
  const std::int64_t axis =
      normalise_axis(to_vector<std::int64_t>(call.scalar(1))[0], call.rank(0));
  if (kind_of(call.type(0)) == NumberKind::Floating) {
    accumulate<double>(call, axis, Start, Combine(), outputs[0]);
  } else {
    accumulate<std::int64_t>(call, axis, Start, Combine(), outputs[0]);
  }
}

double log_add(double one, double other) {
  const double larger = Larger()(one, other);
  return std::isfinite(larger) ? larger + std::log1p(std::exp(-std::abs(one - other))) : larger;
}

void evaluate_log_sum(const Call& call, Outputs outputs) {
  accumulate(call, call.axis(0), -std::numeric_limits<double>::infinity(), log_add, outputs[0]);
}

}  // namespace

Operators cumulative_operators() {
  return {
      {.type = "CumProd",
       .inputs = {2},
       .types = indexed_type,
       .evaluate = evaluate_cumulative<Times, 1>},
      {.type = "CumSum",
       .inputs = {2},
       .types = indexed_type,
       .evaluate = evaluate_cumulative<Plus, 0>},
      {.type = "LogCumSumExp", .types = floating_type, .evaluate = evaluate_log_sum},
  };
}

}  // namespace stagewise
