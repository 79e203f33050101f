#include "graph/onnx/functions.hpp"

#include "graph/base/error.hpp"
#include "graph/base/limits.hpp"

namespace stagewise {
namespace {

// Debian's ONNX messages predate these fields, so they arrive as unknown ones.
constexpr int function_attribute_defaults = 11;
constexpr int function_overload = 13;
constexpr int node_overload = 8;

/// Reads a field of strings or messages by number, whether or not our messages know it.
template <typename Message>
std::vector<std::string> newer_field(const Message& message, int number) {
  using google::protobuf::UnknownField;
  google::protobuf::UnknownFieldSet reparsed;
  const bool is_known = Message::descriptor()->FindFieldByNumber(number) != nullptr;
  if (is_known) {
    reparsed.ParseFromString(message.SerializeAsString());
  }
  const auto& fields = is_known ? reparsed : message.unknown_fields();
  std::vector<std::string> values;
  for (int index = 0; index < fields.field_count(); ++index) {
    const UnknownField& field = fields.field(index);
    if (field.number() == number && field.type() == UnknownField::TYPE_LENGTH_DELIMITED) {
      values.push_back(field.length_delimited());
    }
  }
  return values;
}

template <typename Message>
std::string overload_of(const Message& message, int number) {
  const std::vector<std::string> values = newer_field(message, number);
  return values.empty() ? "" : values.back();
}

/// Comes before each copy, since a few small functions can multiply what they hold without bound.
void charge(const google::protobuf::Message& copied, std::int64_t& bytes) {
  bytes += static_cast<std::int64_t>(copied.SpaceUsedLong());
  if (bytes > limits::inlined_bytes) {
    fail("inlining the model's functions takes more than {} GiB, which is the limit",
         limits::inlined_bytes >> 30);
  }
}

/// Rewrites the nodes of a function for one call.
class Substitution {
 public:
  Substitution(const onnx::FunctionProto& function, const onnx::NodeProto& call, std::string prefix,
               std::int64_t& inlined_bytes)
      : prefix_(std::move(prefix)), bytes_(inlined_bytes) {
    if (call.input_size() > function.input_size() || call.output_size() > function.output_size()) {
      fail("it has more inputs or outputs than the function");
    }
    for (int input = 0; input < function.input_size(); ++input) {
      names_[function.input(input)] = input < call.input_size() ? call.input(input) : "";
    }
    for (int output = 0; output < call.output_size(); ++output) {
      if (!call.output(output).empty()) {
        names_.emplace(function.output(output), call.output(output));
      }
    }
    for (const std::string& bytes : newer_field(function, function_attribute_defaults)) {
      onnx::AttributeProto attribute;
      if (!attribute.ParseFromString(bytes)) {
        fail("a default attribute of the function is corrupt");
      }
      attributes_[attribute.name()] = attribute;
    }
    for (const onnx::AttributeProto& attribute : call.attribute()) {
      attributes_[attribute.name()] = attribute;
    }
  }

  std::string renamed(const std::string& name) const {
    const auto found = names_.find(name);
    return found != names_.end() ? found->second : name.empty() ? name : prefix_ + name;
  }

  void apply(onnx::NodeProto& node) const {
    node.set_name(prefix_ + (node.name().empty() ? node.op_type() : node.name()));
    for (auto* const names : {node.mutable_input(), node.mutable_output()}) {
      for (std::string& name : *names) {
        name = renamed(name);
      }
    }
    google::protobuf::RepeatedPtrField<onnx::AttributeProto> written;
    written.Swap(node.mutable_attribute());
    for (onnx::AttributeProto& attribute : written) {
      if (attribute.ref_attr_name().empty()) {
        if (attribute.has_g()) {
          apply(*attribute.mutable_g());
        }
        *node.add_attribute() = std::move(attribute);
      } else if (const auto found = attributes_.find(attribute.ref_attr_name());
                 found != attributes_.end()) {
        charge(found->second, bytes_);
        (*node.add_attribute() = found->second).set_name(attribute.name());
      }
    }
  }

 private:
  void apply(onnx::GraphProto& graph) const {
    for (auto* const ports : {graph.mutable_input(), graph.mutable_output()}) {
      for (onnx::ValueInfoProto& port : *ports) {
        port.set_name(renamed(port.name()));
      }
    }
    for (onnx::TensorProto& initializer : *graph.mutable_initializer()) {
      initializer.set_name(renamed(initializer.name()));
    }
    for (onnx::NodeProto& node : *graph.mutable_node()) {
      apply(node);
    }
  }

  std::string prefix_;
  std::int64_t& bytes_;
  std::map<std::string, std::string> names_;
  std::map<std::string, onnx::AttributeProto> attributes_;
};

}  // namespace

std::string canonical_domain(const std::string& domain) {
  return domain == "ai.onnx" ? "" : domain;
}

Functions::Functions(const onnx::ModelProto& model) {
  for (const onnx::FunctionProto& function : model.functions()) {
    by_name_[{canonical_domain(function.domain()), function.name(),
              overload_of(function, function_overload)}] = &function;
  }
}

const onnx::FunctionProto* Functions::find(const onnx::NodeProto& node) const {
  if (by_name_.empty()) {
    return nullptr;
  }
  const auto found = by_name_.find(
      {canonical_domain(node.domain()), node.op_type(), overload_of(node, node_overload)});
  return found == by_name_.end() ? nullptr : found->second;
}

std::int64_t Functions::inlined_size(const onnx::GraphProto& graph) const {
  Sizes known;
  return inlined_size(graph.node(), known, 0);
}

std::int64_t Functions::inlined_size(const Nodes& nodes, Sizes& known, int depth) const {
  std::int64_t size = 0;
  for (const onnx::NodeProto& node : nodes) {
    size += 1;
    if (const onnx::FunctionProto* const function = find(node)) {
      if (depth >= limits::function_depth) {
        fail("function {} calls itself, or calls are nested more than {} deep",
             quote(function->name()), limits::function_depth);
      }
      if (!known.contains(function)) {
        known.emplace(function, inlined_size(function->node(), known, depth + 1));
      }
      size += known.at(function);
    }
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      size += inlined_size(attribute.g().node(), known, depth);
    }
  }
  return std::min<std::int64_t>(size, limits::operations + 1);
}

std::vector<onnx::NodeProto> inline_call(const onnx::FunctionProto& function,
                                         const onnx::NodeProto& call, const std::string& prefix,
                                         std::int64_t& bytes) {
  charge(function, bytes);
  const Substitution substitution(function, call, prefix, bytes);
  std::vector<onnx::NodeProto> nodes(function.node().begin(), function.node().end());
  for (onnx::NodeProto& node : nodes) {
    substitution.apply(node);
  }
  // An output that is one of the inputs, or that is returned twice, needs a node to name it.
  for (int output = 0; output < call.output_size(); ++output) {
    const std::string source = substitution.renamed(function.output(output));
    if (!call.output(output).empty() && source != call.output(output)) {
      onnx::NodeProto& copy = nodes.emplace_back();
      copy.set_op_type("Identity");
      copy.add_input(source);
      copy.add_output(call.output(output));
    }
  }
  return nodes;
}

}  // namespace stagewise
