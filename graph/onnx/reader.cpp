#include "graph/onnx/reader.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "graph/base/error.hpp"
#include "graph/base/limits.hpp"
#include "graph/onnx/functions.hpp"
#include "graph/onnx/model_file.hpp"
#include "graph/onnx/tensor_proto.hpp"
#include "graph/onnx/type_proto.hpp"

namespace stagewise {
namespace {

template <typename Proto>
Opsets with_imports(Opsets opsets, const Proto& proto) {
  for (const onnx::OperatorSetIdProto& entry : proto.opset_import()) {
    opsets[canonical_domain(entry.domain())] =
        static_cast<int>(std::clamp<std::int64_t>(entry.version(), 0, 1'000'000));
  }
  return opsets;
}

bool are_equal(const Tensor& one, const Tensor& other) {
  return one && other && one.type() == other.type() && one.shape() == other.shape() &&
         (one.type() == ElementType::String
              ? std::ranges::equal(one.values<std::string_view>(), other.values<std::string_view>())
              : std::ranges::equal(one.bytes(), other.bytes()));
}

/// Makes all that the operation captures the last inputs of each of its bodies.
void close_bodies(Operation& operation, const Graph& outer) {
  for (const auto& [attribute, open] : operation.bodies()) {
    Graph body = *open;
    std::unordered_map<std::string, OperandIndex> undefined;
    const Links links(body);
    for (const OperandIndex operand : body.names.indices()) {
      if (!links.producer[operand] && body.constant(operand) == nullptr) {
        undefined[body.names[operand]] = operand;
      }
    }
    for (const OperandIndex own : body.inputs) {
      undefined.erase(body.names[own]);
    }
    for (const std::string& name : outer.names_of(operation.captures)) {
      body.inputs.push_back(undefined.contains(name) ? undefined[name] : body.add_operand(name));
    }
    operation.attributes.set(attribute, std::make_shared<const Graph>(std::move(body)));
  }
}

/// What the graphs of one model share while they are read.
struct Source {
  Functions functions;
  ExternalWeights weights;
  std::size_t inlined_calls = 0;
  std::int64_t inlined_bytes = 0;
  std::int64_t sparse_bytes = 0;
  int body_depth = 0;
};

/// Reads one graph. Names that it uses and does not define are left in `undefined()`.
class GraphReader {
 public:
  GraphReader(Source& source, onnx::GraphProto& proto, const Opsets& opsets, bool is_root)
      : source_(source) {
    for (onnx::TensorProto& initializer : *proto.mutable_initializer()) {
      add_weight(initializer.name(), initializer, opsets);
    }
    for (onnx::SparseTensorProto& initializer : *proto.mutable_sparse_initializer()) {
      add_weight(initializer.values().name(), initializer, opsets);
    }
    for (const onnx::ValueInfoProto& input : proto.input()) {
      add_input(input, is_root);
    }
    for (onnx::NodeProto& node : *proto.mutable_node()) {
      add_node(node, opsets);
    }
    // Last, since a node without a name is called after its position.
    for (Operation& stand_in : stand_ins_) {
      graph().operations.add(std::move(stand_in));
    }
    std::set<std::string> listed;
    for (const onnx::ValueInfoProto& output : proto.output()) {
      if (listed.insert(output.name()).second || !is_root) {
        graph().outputs.push_back(use(output.name(), "the graph's outputs"));
      }
    }
  }

  Model& model() { return model_; }

  /// Each name with its first reader, in the order of first use.
  std::vector<std::pair<std::string, std::string>> undefined() const {
    std::vector<std::pair<std::string, std::string>> names;
    for (const std::string& name : model_.graph.names) {
      if (const auto found = entries_.find(name);
          found != entries_.end() && found->second.maker.empty()) {
        names.emplace_back(name, found->second.first_reader);
      }
    }
    return names;
  }

 private:
  struct Entry {
    OperandIndex operand;
    std::string maker;
    std::string first_reader;
    /// Of a weight or a `Constant` node.
    Tensor value;
  };
  static constexpr const char* weight_maker = "a weight";

  Graph& graph() { return model_.graph; }

  /// Nodes may come in any order, so a name gets its operand when it is first seen.
  OperandIndex use(const std::string& name, const std::string& reader) {
    Entry& entry = entries_[name];
    if (!entry.operand) {
      entry.operand = graph().add_operand(name);
      entry.first_reader = reader;
    }
    return entry.operand;
  }

  OperandIndex define(const std::string& name, const std::string& maker) {
    const OperandIndex operand = use(name, "");
    if (const std::string other = std::exchange(entries_[name].maker, maker); !other.empty()) {
      fail("tensor {} has two producers: {} and {}", quote(name), other, maker);
    }
    return operand;
  }

  /// Some exporters list a constant once for each use. Throws if the values differ, since runtimes
  /// then disagree on which one counts.
  bool repeats_constant(const std::string& name, const Tensor& value) {
    const Tensor earlier = std::exchange(entries_[name].value, value);
    if (earlier && !are_equal(earlier, value)) {
      fail("weight {} is listed twice, with different values", quote(name));
    }
    return static_cast<bool>(earlier);
  }

  /// A tensor that we cannot decode is kept as it is, and its owner gets the reason as a refusal.
  Attribute read_value(onnx::TensorProto& proto, Operation& owner, const std::string& subject) {
    try {
      return read_tensor(proto, &source_.weights);
    } catch (const Error& error) {
      owner.refusal = subject + ": " + error.what();
      return keep_tensor(proto, source_.weights);
    }
  }

  Attribute read_value(onnx::SparseTensorProto& proto, Operation& owner,
                       const std::string& subject) {
    try {
      return read_sparse_tensor(proto, source_.weights, source_.sparse_bytes);
    } catch (const Error& error) {
      owner.refusal = subject + ": " + error.what();
      return OpaqueAttribute();
    }
  }

  template <typename Proto>
  void add_weight(const std::string& name, Proto& proto, const Opsets& opsets) {
    Operation stand_in{.name = name, .type = "Constant"};
    Attribute value = read_value(proto, stand_in, "weight " + quote(name));
    const auto* const tensor = std::get_if<Tensor>(&value);
    if (name.empty() || (tensor != nullptr && repeats_constant(name, *tensor))) {
      return;
    }
    const OperandIndex operand = define(name, weight_maker);
    if (tensor != nullptr) {
      graph().facts[operand] = Fact::of(*tensor);
      return;
    }
    if constexpr (std::is_same_v<Proto, onnx::TensorProto>) {
      graph().facts[operand] = hinted_fact(proto);
    }
    stand_in.opset = opsets.contains("") ? opsets.at("") : 0;
    stand_in.attributes.set("value", std::move(value));
    stand_in.outputs = {operand};
    stand_ins_.push_back(std::move(stand_in));
  }

  void add_input(const onnx::ValueInfoProto& input, bool must_have_type) {
    const std::string& name = input.name();
    const OperandIndex operand = use(name, "");
    if (entries_[name].maker == weight_maker) {
      std::erase_if(model_.optional_inputs,
                    [&](const auto& known) { return known.operand == operand; });
      if (const Tensor* const usual = graph().constant(operand)) {
        const Fact declared = hinted_fact(input.type());
        model_.optional_inputs.push_back(
            {operand, declared.type != ElementType::Undefined ? declared : Fact{usual->type()}});
      }
      return;
    }
    define(name, "an input");
    try {
      graph().facts[operand] =
          must_have_type ? declared_fact(input.type()) : hinted_fact(input.type());
      graph().inputs.push_back(operand);
    } catch (const Error& error) {
      stand_ins_.push_back({.name = name,
                            .type = "Input",
                            .outputs = {operand},
                            .refusal = fmt::format("input {}: {}", quote(name), error.what())});
    }
  }

  void add_node(onnx::NodeProto& node, const Opsets& opsets) {
    Operation operation{
        .name = node.name(), .domain = canonical_domain(node.domain()), .type = node.op_type()};
    if (operation.name.empty()) {
      operation.name = fmt::format("{}_{}", node.op_type(), graph().operations.size());
    }
    const std::string label = operation.label();
    const auto context = [&] { return label + ": "; };
    if (const onnx::FunctionProto* const function = source_.functions.find(node)) {
      const std::string prefix = fmt::format("{}#{}/", operation.name, source_.inlined_calls++);
      graph().note_removed(operation, RemovedOperation::Reason::Inlined);
      const Opsets inner_opsets = with_imports(opsets, *function);
      const auto expand = [&] {
        return inline_call(*function, node, prefix, source_.inlined_bytes);
      };
      for (auto& inner : with_context(context, expand)) {
        add_node(inner, inner_opsets);
      }
      return;
    }

    const auto opset = opsets.find(operation.domain);
    operation.opset = opset != opsets.end() ? opset->second : 0;
    if (operation.opset == 0 && operation.domain.empty()) {
      fail("{}: the model does not say which opset it uses", label);
    }
    operation.inputs = mapped(without_trailing_blanks(node.input()), [&](const std::string& name) {
      return name.empty() ? OperandIndex() : use(name, label);
    });
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      const bool is_sparse_constant = attribute.has_sparse_tensor() && operation.is("Constant");
      with_context(context, [&] {
        operation.attributes.set(is_sparse_constant ? "value" : attribute.name(),
                                 read_attribute(attribute, opsets, operation));
      });
    }
    if (operation.is("Constant") && node.output_size() == 1 && operation.attributes.has("value")) {
      const auto* const value = std::get_if<Tensor>(&operation.attributes.all().at("value"));
      if (value != nullptr && repeats_constant(node.output(0), *value)) {
        graph().note_removed(operation, RemovedOperation::Reason::Constant);
        return;
      }
    }
    operation.outputs =
        mapped(without_trailing_blanks(node.output()), [&](const std::string& name) {
          return name.empty() ? graph().add_operand(name) : define(name, label);
        });
    close_bodies(operation, graph());
    graph().operations.add(std::move(operation));
  }

  static std::vector<std::string> without_trailing_blanks(
      const google::protobuf::RepeatedPtrField<std::string>& field) {
    std::vector<std::string> names(field.begin(), field.end());
    while (!names.empty() && names.back().empty()) {
      names.pop_back();
    }
    return names;
  }

  Attribute read_attribute(onnx::AttributeProto& proto, const Opsets& opsets, Operation& owner) {
    switch (proto.type()) {
      case onnx::AttributeProto::INT:
        return proto.i();
      case onnx::AttributeProto::FLOAT:
        return proto.f();
      case onnx::AttributeProto::STRING:
        return proto.s();
      case onnx::AttributeProto::INTS:
        return Integers(proto.ints().begin(), proto.ints().end());
      case onnx::AttributeProto::FLOATS:
        return std::vector<float>(proto.floats().begin(), proto.floats().end());
      case onnx::AttributeProto::STRINGS:
        return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
      case onnx::AttributeProto::TENSOR:
        return read_value(*proto.mutable_t(), owner, owner.label());
      case onnx::AttributeProto::SPARSE_TENSOR:
        return read_value(*proto.mutable_sparse_tensor(), owner, owner.label());
      case onnx::AttributeProto::GRAPH:
        return read_body(*proto.mutable_g(), opsets, owner);
      case onnx::AttributeProto::TYPE_PROTO: {
        const Fact fact = hinted_fact(proto.tp());
        return OpaqueAttribute{proto.SerializeAsString(), fact.type, fact.is_sequence};
      }
      default:
        return OpaqueAttribute{proto.SerializeAsString()};
    }
  }

  std::shared_ptr<const Graph> read_body(onnx::GraphProto& proto, const Opsets& opsets,
                                         Operation& owner) {
    if (++source_.body_depth > limits::body_depth) {
      fail("control flow is nested more than {} deep, which is the limit", limits::body_depth);
    }
    GraphReader body(source_, proto, opsets, false);
    --source_.body_depth;
    for (const auto& [name, reader] : body.undefined()) {
      const OperandIndex captured = use(name, reader);
      if (std::ranges::count(owner.captures, captured) == 0) {
        owner.captures.push_back(captured);
      }
    }
    return std::make_shared<const Graph>(std::move(body.graph()));
  }

  Source& source_;
  Model model_;
  std::unordered_map<std::string, Entry> entries_;
  /// The refused operations that stand for the weights and inputs which we cannot decode.
  std::vector<Operation> stand_ins_;
};

}  // namespace

Model read_model(const std::filesystem::path& path) {
  onnx::ModelProto proto;
  parse_model_file(path, proto);
  return read_parsed_model(proto, path);
}

Model read_parsed_model(onnx::ModelProto& proto, const std::filesystem::path& path) {
  Source source{Functions(proto), ExternalWeights(path)};
  if (source.functions.inlined_size(proto.graph()) > limits::operations) {
    fail("the model has more than {} operations, which is the limit", limits::operations);
  }
  // Before IR version 3 there were no imports, and only one opset.
  const Opsets implied = proto.ir_version() < 3 ? Opsets{{"", 1}} : Opsets();
  const Opsets opsets = with_imports(implied, proto);
  GraphReader reader(source, *proto.mutable_graph(), opsets, true);
  reader.model().opsets = opsets;
  if (const auto undefined = reader.undefined(); !undefined.empty()) {
    fail("tensor {}, read by {}, is undefined: no input, weight or node produces it",
         quote(undefined[0].first), undefined[0].second);
  }
  if (reader.model().graph.outputs.empty()) {
    fail("the model has no outputs");
  }
  for (const auto* const entries : {&proto.graph().value_info(), &proto.graph().output()}) {
    for (const onnx::ValueInfoProto& entry : *entries) {
      reader.model().annotations[entry.name()] = hinted_fact(entry.type());
    }
  }
  return std::move(reader.model());
}

}  // namespace stagewise
