#include "libpipeline/backends/fusion/group_norm.hpp"

namespace stagewise {
namespace {

/// `core` is the normalisation among the operations. Its numbers are for each channel or each
/// group.
std::optional<GroupNorm> with_numbers(const GraphView& view, std::vector<OperationIndex> operations,
                                      OperationIndex core) {
  const Call call = view.call(core);
  const OperandIndex input = view.operation(operations.front()).inputs[0];
  const std::int64_t numbers = call.value(1).size();
  if (view.rank(input) < 3 || numbers == 0 || call.shape(1) != Shape{numbers} ||
      call.value(2).shape() != Shape{numbers}) {
    return std::nullopt;
  }
  const bool is_instance = call.operation().is("InstanceNormalization");
  const bool is_for_groups = operations.size() > 1 || (!is_instance && call.opset() < 21);
  const std::int64_t channels = is_for_groups ? (*view.graph().facts[input].shape)[1] : numbers;
  const std::int64_t groups = is_instance ? numbers : call.attributes().integer("num_groups", 0);
  if (channels < 1 || groups < 1 || channels % groups != 0 ||
      (is_for_groups && numbers != groups)) {
    return std::nullopt;
  }
  const auto spread = [&](const Tensor& given) {
    Reals each;
    for (const double number : reals_of(given)) {
      each.insert(each.end(), channels / numbers, number);
    }
    return each;
  };
  const OperationIndex last = operations.back();
  const Epilogue epilogue = match_epilogue(view, last, {channels, view.rank(input) - 1},
                                           {spread(call.value(1)), spread(call.value(2))}, false);
  operations.insert(operations.end(), epilogue.operations.begin() + 1, epilogue.operations.end());
  return GroupNorm{operations,
                   input,
                   call.operation().inputs[0],
                   view.operation(last).outputs[0],
                   groups,
                   epsilon_of(call.operation()),
                   epilogue.affine,
                   epilogue.activation};
}

}  // namespace

std::optional<GroupNorm> find_group_norm(const GraphView& view, OperationIndex head) {
  const Operation& operation = view.operation(head);
  if (!view.is_float(head)) {
    return std::nullopt;
  }
  if (operation.is("InstanceNormalization") || operation.is("GroupNormalization")) {
    return with_numbers(view, {head}, head);
  }
  const auto next = [&](OperationIndex index, std::string_view type) {
    const OperandIndex value = index ? view.operation(index).outputs[0] : OperandIndex();
    const OperationIndex reader = value ? view.sole_consumer(value) : OperationIndex();
    return reader && view.operation(reader).is(type) && view.operation(reader).inputs[0] == value
               ? reader
               : OperationIndex();
  };
  const OperationIndex core =
      operation.is("Reshape") ? next(head, "InstanceNormalization") : OperationIndex();
  const OperationIndex back = next(core, "Reshape");
  return back ? with_numbers(view, {head, core, back}, core) : std::nullopt;
}

}  // namespace stagewise
