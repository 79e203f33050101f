#include "graph/onnx/described_model.hpp"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <cctype>

#include "graph/base/error.hpp"
#include "graph/onnx/model_file.hpp"
#include "graph/onnx/type_proto.hpp"
#include "graph/tensor/shape.hpp"

namespace stagewise {
namespace {

using Dimension = onnx::TensorShapeProto::Dimension;

void override_size(Dimension& size, const ModelOverrides& overrides) {
  std::string denotation = size.denotation();
  std::ranges::transform(denotation, denotation.begin(),
                         [](unsigned char letter) { return std::toupper(letter); });
  const auto apply = [&](const std::map<std::string, std::int64_t>& values,
                         const std::string& key) {
    const auto found = values.find(key);
    if (key.empty() || found == values.end()) {
      return;
    }
    if (size.has_dim_value() && size.dim_value() >= 0 && size.dim_value() != found->second) {
      fail("the override of {} is {}, but that size is {}", quote(key), found->second,
           size.dim_value());
    }
    size.set_dim_value(found->second);
  };
  apply(overrides.sizes_by_name, std::string(size.dim_param()));
  apply(overrides.sizes_by_denotation, denotation);
}

void override_weight(onnx::GraphProto& graph, const std::string& name, const Tensor& value) {
  bool is_found = false;
  for (onnx::TensorProto& weight : *graph.mutable_initializer()) {
    if (weight.name() != name) {
      continue;
    }
    if (const Fact stated = hinted_fact(weight);
        stated.type != value.type() || stated.shape != value.shape()) {
      fail("the override of weight {} is {}, but must be {}", quote(name),
           describe(value.type(), value.shape()), describe(stated.type, stated.shape));
    }
    onnx::TensorProto given;
    given.set_name(name);
    given.set_data_type(weight.data_type());
    *given.mutable_dims() = weight.dims();
    given.set_raw_data(value.bytes().data(), value.bytes().size());
    weight = std::move(given);
    is_found = true;
  }
  if (!is_found) {
    fail("the override of weight {} is for none that the model has", quote(name));
  }
}

void apply_overrides(onnx::GraphProto& graph, const ModelOverrides& overrides) {
  for (onnx::ValueInfoProto& input : *graph.mutable_input()) {
    if (input.type().tensor_type().has_shape()) {
      auto& shape = *input.mutable_type()->mutable_tensor_type()->mutable_shape();
      for (Dimension& size : *shape.mutable_dim()) {
        within("input", input.name(), [&] { override_size(size, overrides); });
      }
    }
  }
  for (const auto& [name, value] : overrides.weights) {
    override_weight(graph, name, value);
  }
}

ModelDescription description_of(const onnx::ModelProto& proto) {
  const onnx::GraphProto& graph = proto.graph();
  ModelDescription description{proto.producer_name(), graph.name(), proto.domain(),
                               proto.doc_string(), graph.doc_string()};
  if (proto.has_model_version()) {
    description.version = proto.model_version();
  }
  for (const onnx::StringStringEntryProto& entry : proto.metadata_props()) {
    description.metadata[entry.key()] = entry.value();
  }
  // Inputs come last, since one may also be an output.
  for (const auto* const ports : {&graph.output(), &graph.input()}) {
    for (const onnx::ValueInfoProto& port : *ports) {
      const onnx::TypeProto& type =
          port.type().has_optional_type() ? port.type().optional_type().elem_type() : port.type();
      if (type.tensor_type().has_shape()) {
        std::vector<StatedSize> sizes;
        for (const Dimension& size : type.tensor_type().shape().dim()) {
          sizes.push_back({size.has_dim_value() ? std::max(size.dim_value(), free_size) : free_size,
                           size.dim_param()});
        }
        description.shapes[port.name()] = std::move(sizes);
      }
    }
  }
  return description;
}

}  // namespace

DescribedModel read_described_model(const std::filesystem::path& path,
                                    const ModelOverrides& overrides) {
  onnx::ModelProto proto;
  parse_model_file(path, proto);
  apply_overrides(*proto.mutable_graph(), overrides);
  ModelDescription description = description_of(proto);
  return {read_parsed_model(proto, path), std::move(description)};
}

}  // namespace stagewise
