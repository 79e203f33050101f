// A backend for Relu and LeakyRelu on float32. A real one would hand the graph to its own device.

#include <stagewise/stagewise.hpp>

using namespace stagewise;

namespace {

std::optional<std::string> decline(const OperatorGraph& graph) {
  const std::string& type = graph.nodes[0].type;
  if (type != "Relu" && type != "LeakyRelu") {
    return type;
  }
  if (graph.inputs.empty() || graph.inputs[0].type != ElementType::Float32) {
    return type + " on anything but a float32 input";
  }
  return std::nullopt;
}

Tensor rectified(const Node& node, const Tensor& input) {
  const auto alpha = node.attributes.find("alpha");
  const float slope = alpha != node.attributes.end() ? std::get<float>(alpha->second) : 0.01F;
  Tensor output = input.clone();
  for (float& value : output.values<float>()) {
    if (value < 0) {
      value = node.type == "Relu" ? 0 : slope * value;
    }
  }
  return output;
}

Function compile(const OperatorGraph& graph, Precision /*precision*/) {
  return [graph](Tensors values) {
    for (const Node& node : graph.nodes) {
      values[node.outputs[0]] = rectified(node, values.at(node.inputs[0]));
    }
    Tensors outputs;
    for (const std::string& name : graph.outputs) {
      outputs[name] = values.at(name);
    }
    return outputs;
  };
}

}  // namespace

void stagewise_backend_v1(const Settings& settings, CustomBackend& backend) {
  if (!settings.empty()) {
    throw Error("it has no settings");
  }
  backend = {"An example that rectifies", decline, compile};
}
