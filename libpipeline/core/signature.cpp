#include "libpipeline/core/signature.hpp"

#include <algorithm>

#include "graph/base/error.hpp"
#include "graph/contrib/classifiers.hpp"
#include "graph/onnx/reader.hpp"
#include "graph/partition/placement.hpp"
#include "graph/tensor/tensor.hpp"

namespace stagewise {
namespace {

/// A model may list hundreds of its weights as optional inputs.
constexpr std::size_t most_optional_listed = 8;

std::string list(const std::vector<TensorInfo>& entries, std::size_t most) {
  std::string text;
  for (std::size_t entry = 0; entry < std::min(entries.size(), most); ++entry) {
    const TensorInfo& info = entries[entry];
    text += fmt::format("{}{} ({})", entry > 0 ? ", " : "", quote(info.name), describe(info));
  }
  return entries.empty() ? "none" : text + (entries.size() > most ? ", ..." : "");
}

bool fits(const Tensor& tensor, const TensorInfo& info) {
  if (!tensor || is_absent(tensor)) {
    return tensor && info.is_optional;
  }
  return tensor.type() == info.type && (tensor.items() != nullptr) == info.is_sequence &&
         (!info.shape || compatible(tensor.shape(), *info.shape));
}

std::string describe_given(const Tensor& tensor) {
  return tensor && !is_absent(tensor)
             ? describe({"", tensor.type(), tensor.shape(), tensor.items() != nullptr})
             : "no tensor";
}

TensorInfo port_of(const std::string& name, const Fact& fact) {
  return {name, fact.type, fact.shape, fact.is_sequence, fact.is_optional};
}

std::vector<TensorInfo> describe_all(const Graph& graph,
                                     const std::vector<OperandIndex>& operands) {
  return mapped(operands, [&](OperandIndex operand) {
    return port_of(graph.names[operand], graph.facts[operand]);
  });
}

}  // namespace

std::string describe(const TensorInfo& port) {
  return port.is_sequence ? fmt::format("a sequence of {}", name_of(port.type))
                          : describe(port.type, port.shape);
}

Signature simplify_for_signature(Model& model, const Backends& backends) {
  Signature signature;
  for (const auto& [operand, declared] : model.optional_inputs) {
    signature.optional_inputs.push_back(port_of(model.graph.names[operand], declared));
  }
  for (const auto& [name, fact] : model.unused_inputs) {
    signature.optional_inputs.push_back(port_of(name, fact));
  }
  const auto labels = zip_map_labels(model.graph);
  simplify_with(model.graph, backends);
  signature.inputs = describe_all(model.graph, model.graph.inputs);
  signature.outputs = describe_all(model.graph, model.graph.outputs);
  for (TensorInfo& output : signature.outputs) {
    output.labels = labels.contains(output.name) ? labels.at(output.name) : Tensor();
    if (const auto stated = model.annotations.find(output.name);
        stated != model.annotations.end() && stated->second.shape) {
      signature.stated_shapes[output.name] = *stated->second.shape;
    }
  }
  return signature;
}

void require_fit(const Tensor& tensor, const TensorInfo& info, std::string_view role) {
  if (!fits(tensor, info)) {
    fail("{} {} is {}, but must be {}", role, quote(info.name), describe_given(tensor),
         describe(info));
  }
}

std::string quote_names(const std::vector<TensorInfo>& entries) {
  return quote_all(mapped(entries, &TensorInfo::name));
}

const TensorInfo* find_named(const std::vector<TensorInfo>& entries, std::string_view name) {
  const auto found = std::ranges::find(entries, name, &TensorInfo::name);
  return found == entries.end() ? nullptr : &*found;
}

const TensorInfo* Signature::find_input(std::string_view name) const {
  const TensorInfo* const required = find_named(inputs, name);
  return required != nullptr ? required : find_named(optional_inputs, name);
}

void Signature::check(const Tensors& request) const {
  std::vector<std::string> faults;
  bool names_are_wrong = false;

  for (const auto& [name, tensor] : request) {
    const TensorInfo* const info = find_input(name);
    if (info == nullptr) {
      faults.push_back("unknown input " + quote(name));
      names_are_wrong = true;
    } else if (!fits(tensor, *info)) {
      faults.push_back(fmt::format("input {} is {}, but the model expects {}", quote(name),
                                   describe_given(tensor), describe(*info)));
    }
  }
  for (const TensorInfo& info : inputs) {
    if (!request.contains(info.name)) {
      faults.push_back("missing input " + quote(info.name));
      names_are_wrong = true;
    }
  }

  if (names_are_wrong) {
    faults.push_back("the model's inputs are " + list(inputs, inputs.size()));
    if (!optional_inputs.empty()) {
      faults.push_back("optional are " + list(optional_inputs, most_optional_listed));
    }
  }
  if (!faults.empty()) {
    throw Error(joined(faults, "; "));
  }
}

}  // namespace stagewise
