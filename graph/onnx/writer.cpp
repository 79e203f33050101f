#include "graph/onnx/writer.hpp"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <set>

#include "graph/error.hpp"
#include "graph/text.hpp"

namespace stagewise {
namespace {

constexpr int ir_version = 10;

/// What the graphs of one model share while they are written.
struct File {
  const WriteOptions& options;
  std::map<std::string, int> opsets;
  std::size_t external_bytes = 0;
  std::size_t identities = 0;
};

void write_graph(const Graph& graph, onnx::GraphProto& proto, File& file);

void write_tensor(const Tensor& tensor, onnx::TensorProto& proto, File& file) {
  proto.set_data_type(static_cast<int>(tensor.type()));
  proto.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
  const std::span<const std::byte> bytes = tensor.bytes();
  if (!file.options.append_weights || bytes.size() < 1024) {
    proto.set_raw_data(bytes.data(), bytes.size());
    return;
  }
  proto.set_data_location(onnx::TensorProto::EXTERNAL);
  for (const auto& [key, value] : {std::pair("location", file.options.weights_file),
                                   std::pair("offset", std::to_string(file.external_bytes)),
                                   std::pair("length", std::to_string(bytes.size()))}) {
    onnx::StringStringEntryProto& entry = *proto.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  }
  // Each starts on a page, so that it can be mapped.
  const std::vector<std::byte> padding(-bytes.size() % 4096);
  file.options.append_weights(bytes);
  file.options.append_weights(padding);
  file.external_bytes += bytes.size() + padding.size();
}

void write_port(const Graph& graph, OperandIndex operand, onnx::ValueInfoProto& proto) {
  proto.set_name(graph.names[operand]);
  const Fact& fact = graph.facts[operand];
  if (fact.type == ElementType::Undefined) {
    return;
  }
  onnx::TypeProto* outer = proto.mutable_type();
  outer = fact.is_optional ? outer->mutable_optional_type()->mutable_elem_type() : outer;
  outer = fact.is_sequence ? outer->mutable_sequence_type()->mutable_elem_type() : outer;
  onnx::TypeProto::Tensor& type = *outer->mutable_tensor_type();
  type.set_elem_type(static_cast<int>(fact.type));
  if (fact.shape) {
    onnx::TensorShapeProto& shape = *type.mutable_shape();
    for (const std::int64_t size : *fact.shape) {
      onnx::TensorShapeProto::Dimension& dimension = *shape.add_dim();
      if (size != free_size) {
        dimension.set_dim_value(size);
      }
    }
  }
}

/// ONNX Runtime lets no body return an outer value as it is.
void return_through_identities(const std::vector<std::string>& outer, onnx::GraphProto& body,
                               File& file) {
  for (onnx::ValueInfoProto& output : *body.mutable_output()) {
    if (std::ranges::count(outer, output.name()) > 0) {
      onnx::NodeProto& node = *body.add_node();
      node.set_op_type("Identity");
      node.add_input(output.name());
      output.set_name(fmt::format("{} as returned {}", output.name(), file.identities++));
      node.add_output(output.name());
    }
  }
}

struct AttributeWriter {
  using Proto = onnx::AttributeProto;

  void operator()(std::int64_t value) const { as(Proto::INT).set_i(value); }
  void operator()(float value) const { as(Proto::FLOAT).set_f(value); }
  void operator()(const std::string& value) const { as(Proto::STRING).set_s(value); }
  void operator()(const Integers& values) const {
    as(Proto::INTS).mutable_ints()->Add(values.begin(), values.end());
  }
  void operator()(const std::vector<float>& values) const {
    as(Proto::FLOATS).mutable_floats()->Add(values.begin(), values.end());
  }
  void operator()(const std::vector<std::string>& values) const {
    as(Proto::STRINGS).mutable_strings()->Add(values.begin(), values.end());
  }
  void operator()(const Tensor& value) const {
    write_tensor(value, *as(Proto::TENSOR).mutable_t(), file);
  }
  void operator()(const std::shared_ptr<const Graph>& body) const {
    // In a file, a body reads what it captures by the outer names.
    Graph open = *body;
    const std::size_t own = open.inputs.size() - captured.size();
    for (std::size_t capture = 0; capture < captured.size(); ++capture) {
      open.names[open.inputs[own + capture]] = captured[capture];
    }
    open.inputs.resize(own);
    write_graph(open, *as(Proto::GRAPH).mutable_g(), file);
    return_through_identities(captured, *proto.mutable_g(), file);
  }
  void operator()(const OpaqueAttribute& value) const { proto.ParseFromString(value.bytes); }

  Proto& as(Proto::AttributeType type) const {
    proto.set_type(type);
    return proto;
  }

  Proto& proto;
  File& file;
  std::vector<std::string> captured;
};

void write_node(const Graph& graph, const Operation& operation, onnx::NodeProto& node, File& file) {
  if (const int opset = file.opsets.emplace(operation.domain, operation.opset).first->second;
      opset != operation.opset) {
    fail("{} is of opset {}, but other nodes are of opset {}", operation.label(), operation.opset,
         opset);
  }
  node.set_name(operation.name);
  node.set_domain(operation.domain);
  node.set_op_type(operation.type);
  for (const OperandIndex input : operation.inputs) {
    node.add_input(input ? graph.names[input] : "");
  }
  for (const OperandIndex output : operation.outputs) {
    node.add_output(graph.names[output]);
  }
  for (const auto& [name, attribute] : operation.attributes.all()) {
    onnx::AttributeProto& proto = *node.add_attribute();
    std::visit(AttributeWriter{proto, file, graph.names_of(operation.captures)}, attribute);
    proto.set_name(name);
  }
}

void write_graph(const Graph& graph, onnx::GraphProto& proto, File& file) {
  proto.set_name("graph");
  for (const OperandIndex operand : graph.names.indices()) {
    if (const Tensor* const value = graph.constant(operand)) {
      onnx::TensorProto& initializer = *proto.add_initializer();
      initializer.set_name(graph.names[operand]);
      write_tensor(*value, initializer, file);
    }
  }
  for (const OperandIndex input : graph.inputs) {
    write_port(graph, input, *proto.add_input());
  }
  UniqueNames node_names;
  const std::set<OperandIndex> results(graph.outputs.begin(), graph.outputs.end());
  for (const Operation& operation : graph.operations) {
    onnx::NodeProto& node = *proto.add_node();
    write_node(graph, operation, node, file);
    if (file.options.renames_twins) {
      node.set_name(node_names.take(operation.name));
    }
    for (const OperandIndex output : operation.outputs) {
      if (file.options.annotates && !results.contains(output)) {
        write_port(graph, output, *proto.add_value_info());
      }
    }
  }
  for (const OperandIndex output : graph.outputs) {
    write_port(graph, output, *proto.add_output());
  }
}

}  // namespace

std::string encode_model(const Graph& graph, const WriteOptions& options) {
  onnx::ModelProto model;
  model.set_ir_version(ir_version);
  model.set_producer_name("stagewise");
  File file{options};
  write_graph(graph, *model.mutable_graph(), file);
  file.opsets.emplace("",
                      17);  // A model must import the standard domain even if it uses none of it.
  for (const auto& [domain, version] : file.opsets) {
    onnx::OperatorSetIdProto& entry = *model.add_opset_import();
    entry.set_domain(domain);
    entry.set_version(version);
  }
  if (model.ByteSizeLong() > std::numeric_limits<int>::max()) {
    fail("the graph needs more than the 2 GiB that an ONNX file can hold");
  }
  return model.SerializeAsString();
}

}  // namespace stagewise
