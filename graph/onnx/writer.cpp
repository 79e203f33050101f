#include "graph/onnx/writer.hpp"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <set>

#include "graph/backend/profile.hpp"
#include "graph/base/error.hpp"
#include "graph/base/text.hpp"
#include "graph/tensor/shape.hpp"

namespace stagewise {
namespace {

constexpr int ir_version = 10;

/// What the graphs of one model share while they are written.
struct File {
  const WriteOptions& options;
  onnx::ModelProto& model;
  /// What the model imports, or while one is written a function.
  Opsets opsets;
  std::size_t external_bytes = 0;
  std::size_t identities = 0;
};

void write_graph(const Graph& graph, onnx::GraphProto& proto, File& file);

void write_node(const Graph& graph, const Operation& operation, onnx::NodeProto& node, File& file);

void write_location(std::size_t offset, std::size_t length, onnx::TensorProto& proto,
                    const File& file) {
  proto.set_data_location(onnx::TensorProto::EXTERNAL);
  for (const auto& [key, value] :
       {std::pair("location", file.options.weights_file),
        std::pair("offset", std::to_string(offset)), std::pair("length", std::to_string(length))}) {
    onnx::StringStringEntryProto& entry = *proto.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  }
}

void write_raw_data(std::span<const std::byte> bytes, onnx::TensorProto& proto, File& file) {
  if (!file.options.append_weights || bytes.size() < 1024) {
    proto.set_raw_data(bytes.data(), bytes.size());
    return;
  }
  write_location(file.external_bytes, bytes.size(), proto, file);
  // Each starts on a page, so that it can be mapped.
  const std::vector<std::byte> padding(-bytes.size() % 4096);
  file.options.append_weights(bytes);
  file.options.append_weights(padding);
  file.external_bytes += bytes.size() + padding.size();
}

void write_tensor(const Tensor& tensor, onnx::TensorProto& proto, File& file) {
  proto.set_data_type(static_cast<int>(tensor.type()));
  proto.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
  if (tensor.type() != ElementType::String) {
    write_raw_data(tensor.bytes(), proto, file);
    return;
  }
  for (const std::string_view text : tensor.values<std::string_view>()) {
    proto.add_string_data(std::string(text));
  }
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
  void operator()(const OpaqueAttribute& value) const {
    proto.ParseFromString(value.bytes);
    if (value.raw_data) {
      write_raw_data(value.raw_data.bytes(), *proto.mutable_t(), file);
    }
  }

  Proto& as(Proto::AttributeType type) const {
    proto.set_type(type);
    return proto;
  }

  Proto& proto;
  File& file;
  std::vector<std::string> captured;
};

template <typename Proto>
void write_imports(Opsets opsets, Proto& proto) {
  opsets.emplace("", 17);  // The standard domain must be imported even if nothing is from it.
  for (const auto& [domain, version] : opsets) {
    if (version > 0) {  // Else the source did not import it either.
      onnx::OperatorSetIdProto& entry = *proto.add_opset_import();
      entry.set_domain(domain);
      entry.set_version(version);
    }
  }
}

/// Makes `node` the call of a new local function, which has the operations of `body`. That has no
/// constants, and its ports stand for `inputs` and `outputs`.
void write_call(const Graph& body, const std::vector<std::string>& inputs,
                const std::vector<std::string>& outputs, onnx::NodeProto& node, File& file) {
  const std::string domain(group_domain);
  onnx::FunctionProto& function = *file.model.add_functions();
  function.set_domain(domain);
  function.set_name(fmt::format("Nodes{}", file.model.functions_size()));
  node.set_domain(domain);
  node.set_op_type(function.name());
  for (std::size_t port = 0; port < inputs.size(); ++port) {
    node.add_input(inputs[port]);
    function.add_input(body.names[body.inputs[port]]);
  }
  for (std::size_t port = 0; port < outputs.size(); ++port) {
    if (!outputs[port].empty()) {
      node.add_output(outputs[port]);
      function.add_output(body.names[body.outputs[port]]);
    }
  }
  Opsets outer = std::exchange(file.opsets, {});
  UniqueNames node_names;
  for (const Operation& operation : body.operations) {
    onnx::NodeProto& inner = *function.add_node();
    write_node(body, operation, inner, file);
    inner.set_name(node_names.take(operation.name));
  }
  write_imports(file.opsets, function);
  // ONNX Runtime looks a function's operators up among the model's imports.
  outer.insert(file.opsets.begin(), file.opsets.end());
  outer.emplace(domain, 1);
  file.opsets = std::move(outer);
}

void write_node(const Graph& graph, const Operation& operation, onnx::NodeProto& node, File& file) {
  node.set_name(operation.name);
  const std::vector<std::string> outputs = graph.names_of(operation.outputs);
  if (operation.domain == group_domain) {
    write_call(operation.body("nodes"), graph.names_of(operation.captures), outputs, node, file);
    return;
  }
  if (file.opsets.emplace(operation.domain, operation.opset).first->second != operation.opset) {
    const std::vector<OperandIndex> reads = operation.reads();
    const std::set<OperandIndex> distinct(reads.begin(), reads.end());
    const std::vector inputs(distinct.begin(), distinct.end());
    write_call(extract(graph, std::vector{operation}, inputs, operation.outputs),
               graph.names_of(inputs), outputs, node, file);
    return;
  }
  node.set_domain(operation.domain);
  node.set_op_type(operation.type);
  for (const OperandIndex input : operation.inputs) {
    node.add_input(input ? graph.names[input] : "");
  }
  node.mutable_output()->Add(outputs.begin(), outputs.end());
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

void write_stored_weights(const Graph& graph, onnx::GraphProto& proto, const File& file) {
  for (const auto& [operand, offset] : file.options.stored_weights) {
    const Fact& fact = graph.facts[operand];
    onnx::TensorProto& initializer = *proto.add_initializer();
    initializer.set_name(graph.names[operand]);
    initializer.set_data_type(static_cast<int>(fact.type));
    initializer.mutable_dims()->Add(fact.shape->begin(), fact.shape->end());
    write_location(offset, checked_byte_count(fact.type, *fact.shape), initializer, file);
  }
}

std::int64_t stored_bytes(const Graph& graph) {
  std::int64_t bytes = weight_bytes_of(graph);
  for (const Operation& operation : graph.operations) {
    for (const auto& [name, attribute] : operation.attributes.all()) {
      if (const auto* const body = std::get_if<std::shared_ptr<const Graph>>(&attribute)) {
        bytes += stored_bytes(**body);
      } else if (const auto* const opaque = std::get_if<OpaqueAttribute>(&attribute)) {
        bytes += std::ssize(opaque->raw_data.bytes());
      }
    }
  }
  return bytes;
}

}  // namespace

bool needs_weights_file(const Graph& graph) {
  // Well below the 2 GiB that an ONNX file can hold.
  return stored_bytes(graph) > std::int64_t{1} << 30;
}

std::string encode_model(const Graph& graph, const WriteOptions& options) {
  onnx::ModelProto model;
  model.set_ir_version(ir_version);
  model.set_producer_name("stagewise");
  File file{options, model, options.opsets};
  write_graph(graph, *model.mutable_graph(), file);
  write_stored_weights(graph, *model.mutable_graph(), file);
  write_imports(file.opsets, model);
  if (model.ByteSizeLong() > std::numeric_limits<int>::max()) {
    fail("the graph needs more than the 2 GiB that an ONNX file can hold");
  }
  return model.SerializeAsString();
}

}  // namespace stagewise
