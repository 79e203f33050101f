// An Einsum of two float32 inputs that is a batch of matrix products, once its axes are reordered.
#include "graph/ops/equation.hpp"
#include "libpipeline/backends/cpu/kernels/matmul.hpp"

namespace stagewise::cpu {
namespace {

/// The labels by their part in the product.
struct Roles {
  Labels batch;
  Labels rows;
  Labels depth;
  Labels columns;
};

/// None for a diagonal, a broadcast, an empty input, or a sum over one input alone.
std::optional<Roles> roles_of(const Equation& equation, const Call& call) {
  Roles roles;
  for (std::size_t input = 0; input < 2; ++input) {
    const Labels& own = equation.inputs[input];
    if (equation.shape_of(own) != call.shape(input) || element_count(call.shape(input)) == 0) {
      return std::nullopt;
    }
    for (const char label : own) {
      const bool is_shared = equation.inputs[1 - input].find(label) != Labels::npos;
      const bool is_kept = equation.output.find(label) != Labels::npos;
      if (std::ranges::count(own, label) > 1 || (!is_shared && !is_kept)) {
        return std::nullopt;
      }
      if (!is_shared) {
        (input == 0 ? roles.rows : roles.columns) += label;
      } else if (input == 0) {
        (is_kept ? roles.batch : roles.depth) += label;
      }
    }
  }
  return roles;
}

/// The strides of an array with the labels `own`, in the order of `wanted`.
Strides reordered(const Strides& strides, const Labels& own, const Labels& wanted) {
  return mapped(wanted, [&](char label) { return strides[own.find(label)]; });
}

void schedule_einsum(Scheduler& scheduler, OperationIndex head) {
  const Call call = scheduler.call(head);
  const Equation equation(call);
  const std::optional<Roles> roles = roles_of(equation, call);
  if (!roles) {
    schedule_plain(scheduler, head);
    return;
  }
  const auto factor = [&](std::size_t input, const Labels& order) {
    View source = scheduler.elements(call.operation().inputs[input]);
    source.strides = reordered(source.strides, equation.inputs[input], order);
    const Shape shape = equation.shape_of(order);
    if (source.offset == 0 && same_addresses(shape, source.strides, row_major_strides(shape))) {
      return source.slot;
    }
    const View copy{scheduler.scratch(element_count(shape)), row_major_strides(shape)};
    scheduler.add(copy_step(shape, ElementType::Float32, copy, source));
    return copy.slot;
  };
  const std::array factors{factor(0, roles->batch + roles->rows + roles->depth),
                           factor(1, roles->batch + roles->depth + roles->columns)};
  const auto count = [&](const Labels& labels) { return element_count(equation.shape_of(labels)); };
  ProductShape shape{
      {count(roles->batch)}, count(roles->rows), count(roles->depth), count(roles->columns)};
  shape.left = {{shape.rows * shape.depth}, shape.depth, 1};
  shape.right = {{shape.depth * shape.columns}, shape.columns, 1};

  const Labels order = roles->batch + roles->rows + roles->columns;
  const Slot output = scheduler.scratch(count(order));
  schedule_products(scheduler, shape, factors, output);
  scheduler.defer(
      call.operation().outputs[0],
      {output, reordered(row_major_strides(equation.shape_of(order)), order, equation.output)});
}

}  // namespace

std::optional<Match> match_einsum(const GraphView& view, OperationIndex head) {
  const Operation& operation = view.operation(head);
  if (!operation.is("Einsum") || operation.inputs.size() != 2 || !view.is_float(head)) {
    return std::nullopt;
  }
  return ready_match({head}, [head](Scheduler& scheduler) { schedule_einsum(scheduler, head); });
}

}  // namespace stagewise::cpu
