#include "graph/contrib/expansion.hpp"

#include <algorithm>

#include "graph/ops/inference.hpp"
#include "graph/ops/registry.hpp"

namespace stagewise {

namespace {

/// The first opsets that have all that expansions use, such as `TensorScatter`.
int opset_of_expansions(const std::string& domain) {
  return domain.empty() ? 24 : domain == "ai.onnx.ml" ? 3 : 1;
}

/// By their full names.
const Expansions& all_expansions() {
  static const auto* const all = [] {
    auto* const merged = new Expansions;
    const auto add = [&](const std::string& domain, const Expansions& family) {
      for (const auto& [type, expansion] : family) {
        // ONNX Runtime has this one in the standard's domain, where it is not.
        merged->emplace(
            type == "SimplifiedLayerNormalization" ? type : fmt::format("{}.{}", domain, type),
            expansion);
      }
    };
    for (const auto family : {attention_expansions, decoder_expansions, fused_expansions,
                              normalisation_expansions, quantised_expansions}) {
      add("com.microsoft", family());
    }
    add("ai.onnx.ml", classifier_expansions());
    add("ai.onnx.ml", feature_expansions());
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
  return graph_.add_operand(names_.take(operation_.name + '/' + role), std::move(fact));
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

OperandIndex Expansion::floats(const Shape& shape, const std::vector<double>& values) {
  return constant(converted(Tensor::of(shape, values), ElementType::Float32));
}

std::vector<OperandIndex> Expansion::add_with_outputs(std::size_t count, std::string type,
                                                      std::vector<OperandIndex> inputs,
                                                      Attributes attributes) {
  const std::size_t start = type.rfind('.') + 1;
  const std::string domain = type.substr(0, std::max<std::size_t>(start, 1) - 1);
  type.erase(0, start);
  while (!inputs.empty() && !inputs.back()) {
    inputs.pop_back();
  }
  std::vector<OperandIndex> outputs(count);
  std::ranges::generate(outputs, [&] { return add_operand(type); });
  added_.push_back({graph_.names[outputs[0]], domain, std::move(type), opset_of_expansions(domain),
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

OperandIndex Expansion::size(OperandIndex value, std::int64_t axis) {
  return add("Gather",
             {add("Shape", {value}), scalar(static_cast<double>(axis), ElementType::Int64)});
}

OperandIndex Expansion::count_to(OperandIndex end) {
  return add("Range", {scalar(0, ElementType::Int64), end, scalar(1, ElementType::Int64)});
}

OperandIndex split_heads(Expansion& to, OperandIndex packed, std::int64_t heads) {
  return to.add("Transpose", {to.add("Reshape", {packed, to.list({0, 0, heads, -1})})},
                {{"perm", Integers{0, 2, 1, 3}}});
}

OperandIndex join_heads(Expansion& to, OperandIndex split) {
  return to.add("Reshape", {to.add("Transpose", {split}, {{"perm", Integers{0, 2, 1, 3}}}),
                            to.list({0, 0, -1})});
}

OperandIndex with_channels_first(Expansion& to, OperandIndex image, bool is_last,
                                 const std::function<OperandIndex(OperandIndex)>& add) {
  if (!is_last || to.shape(image).size() < 3) {
    return add(image);
  }
  const Axes last = memory_order(Layout::ChannelsLast, to.shape(image).size());
  Axes first = memory_order(Layout::RowMajor, last.size());
  std::rotate(first.begin() + 1, first.end() - 1, first.end());
  return to.add("Transpose", {add(to.add("Transpose", {image}, {{"perm", first}}))},
                {{"perm", last}});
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
      return std::ranges::count(added.outputs, given_[position]) > 0;
    };
    if (std::ranges::none_of(added_, makes_it)) {
      given_[position] = add("Identity", {given_[position]});
    }
    Operation& maker = *std::ranges::find_if(added_, makes_it);
    maker.name = position == 0 ? operation_.name : maker.name;
    std::ranges::replace(maker.outputs, given_[position], operation_.outputs[position]);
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
  return operation.refusal.empty() && has_known_opset(operation) &&
         all_expansions().contains(operation.full_type()) &&
         std::ranges::all_of(operation.reads(), has_type);
}

std::vector<Operation> expand(Graph& graph, const Operation& operation, UniqueNames& names) {
  return within(operation, [&] {
    Expansion expansion(graph, operation, names);
    expansion.give(0, all_expansions().at(operation.full_type())(expansion));
    return std::move(expansion).finish();
  });
}

}  // namespace stagewise
