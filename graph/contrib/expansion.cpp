#include "graph/contrib/expansion.hpp"

#include <algorithm>

#include "graph/ops/inference.hpp"

namespace stagewise {

namespace {

/// The first that has `Attention` and `RMSNormalization`.
constexpr int opset_of_expansions = 23;

const Expansions& all_expansions() {
  static const auto* const all = [] {
    auto* const merged = new Expansions;
    for (const auto family : {attention_expansions, block_weight_expansions, fused_expansions,
                              normalisation_expansions, quantised_expansions}) {
      merged->merge(family());
    }
    return merged;
  }();
  return *all;
}

}  // namespace

OperandIndex Expansion::input(std::size_t position) const {
  if (!optional(position)) {
    fail("input {} is missing", position);
  }
  return optional(position);
}

bool Expansion::wants(std::size_t output) const {
  return output < operation_.outputs.size() && !graph_.names[operation_.outputs[output]].empty();
}

Shape Expansion::shape(OperandIndex operand) const {
  if (!graph_.facts[operand].shape) {
    fail("the rank of {} is not known", quote(graph_.names[operand]));
  }
  return *graph_.facts[operand].shape;
}

Tensor Expansion::weights(std::size_t position) const {
  if (graph_.constant(input(position)) == nullptr) {
    fail("input {} must be constant", position);
  }
  return *graph_.constant(input(position));
}

void Expansion::refuse_input(std::size_t position, std::string_view name) const {
  if (optional(position)) {
    fail("its input {} is not supported; the ort backend may run it", name);
  }
}

OperandIndex Expansion::add_operand(const std::string& role, Fact fact) {
  std::string name = fmt::format("{}/{}.{}", operation_.name, role, graph_.names.size());
  while (std::ranges::find(graph_.names, name) != graph_.names.end()) {
    name += '_';
  }
  return graph_.add_operand(std::move(name), std::move(fact));
}

OperandIndex Expansion::constant(const Tensor& value) {
  return add_operand("constant", Fact::of(value));
}

OperandIndex Expansion::list(const Integers& values) {
  return constant(Tensor::of({std::ssize(values)}, values));
}

OperandIndex Expansion::scalar(double value, ElementType type) {
  return constant(converted(Tensor::of<double>({}, {value}), type));
}

std::vector<OperandIndex> Expansion::add_with_outputs(std::size_t count, std::string type,
                                                      std::vector<OperandIndex> inputs,
                                                      Attributes attributes) {
  std::vector<OperandIndex> outputs(count);
  std::ranges::generate(outputs, [&] { return add_operand(type); });
  added_.push_back({graph_.names[outputs[0]], "", std::move(type), opset_of_expansions,
                    std::move(attributes), std::move(inputs), outputs});
  infer_outputs(added_.back(), graph_.facts);
  return outputs;
}

OperandIndex Expansion::plus(OperandIndex value, OperandIndex addend) {
  return addend ? add("Add", {value, addend}) : value;
}

OperandIndex Expansion::times(OperandIndex value, double factor) {
  return factor != 1 ? add("Mul", {value, scalar(factor, fact(value).type)}) : value;
}

OperandIndex Expansion::cast(OperandIndex value, ElementType type) {
  return fact(value).type != type ? add("Cast", {value}, {{"to", static_cast<std::int64_t>(type)}})
                                  : value;
}

std::vector<Operation> Expansion::finish() && {
  for (std::size_t position = 0; position < operation_.outputs.size(); ++position) {
    if (!wants(position)) {
      continue;
    }
    if (!given_.contains(position)) {
      fail("its output {} is not supported; the ort backend may run it", position);
    }
    const auto makes_it = [&](const Operation& added) {
      return added.outputs[0] == given_[position];
    };
    if (std::ranges::none_of(added_, makes_it)) {
      given_[position] = add("Identity", {given_[position]});
    }
    Operation& maker = *std::ranges::find_if(added_, makes_it);
    maker.name = position == 0 ? operation_.name : maker.name;
    maker.outputs[0] = operation_.outputs[position];
    graph_.names[given_[position]].clear();
    for (Operation& added : added_) {
      std::ranges::replace(added.inputs, given_[position], operation_.outputs[position]);
    }
  }
  return std::move(added_);
}

bool can_expand(const Graph& graph, const Operation& operation) {
  const auto has_type = [&](OperandIndex read) {
    return graph.facts[read].type != ElementType::Undefined;
  };
  // ONNX Runtime has this one in the standard's domain, where it is not.
  const bool is_misplaced = operation.type == "SimplifiedLayerNormalization";
  return operation.domain == (is_misplaced ? "" : "com.microsoft") &&
         all_expansions().contains(operation.type) &&
         std::ranges::all_of(operation.reads(), has_type);
}

std::vector<Operation> expand(Graph& graph, const Operation& operation) {
  return within(operation, [&] {
    Expansion expansion(graph, operation);
    expansion.give(0, all_expansions().at(operation.type)(expansion));
    return std::move(expansion).finish();
  });
}

}  // namespace stagewise
