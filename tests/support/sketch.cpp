#include "tests/support/sketch.hpp"

#include <cmath>
#include <random>

#include "graph/onnx/writer.hpp"
#include "graph/ops/inference.hpp"
#include "graph/passes/passes.hpp"
#include "tests/support/folder.hpp"

namespace stagewise::test {

Tensor random_floats(const Shape& shape, unsigned seed) {
  std::mt19937 engine(seed);
  std::uniform_real_distribution<float> uniform(-1, 1);
  Tensor tensor(ElementType::Float32, shape);
  for (float& value : tensor.values<float>()) {
    value = uniform(engine);
  }
  return tensor;
}

Tensor random_bytes(ElementType type, const Shape& shape, unsigned seed, float share) {
  Tensor numbers = random_floats(shape, seed);
  for (float& number : numbers.values<float>()) {
    number = std::floor(std::clamp(1.5F * number, -1.0F, 0.999F) * 128 * share) +
             (type == ElementType::UInt8 ? 128.0F : 0.0F);
  }
  return converted(numbers, type);
}

Tensor floats(const std::vector<float>& values) {
  return Tensor::of({std::ssize(values)}, values);
}

Tensor integers(const Integers& values) {
  return Tensor::of({std::ssize(values)}, values);
}

OperandIndex Sketch::input(const std::string& name, const Tensor& value,
                           std::optional<Shape> declared) {
  request[name] = value;
  declared = declared.value_or(value.shape());
  graph.inputs.push_back(graph.add_operand(name, {value.type(), std::move(declared)}));
  return graph.inputs.back();
}

OperandIndex Sketch::named(const std::string& name, const std::string& type,
                           std::vector<OperandIndex> inputs, Attributes attributes) {
  const OperandIndex result = graph.add_operand(name);
  const std::size_t start = type.rfind('.') + 1;
  graph.operations.add({.name = name,
                        .domain = start > 0 ? type.substr(0, start - 1) : "",
                        .type = type.substr(start),
                        .opset = start > 0 ? 1 : opset_,
                        .attributes = std::move(attributes),
                        .inputs = std::move(inputs),
                        .outputs = {result}});
  return result;
}

OperandIndex Sketch::extra_output() {
  Operation& last = graph.operations[OperationIndex(graph.operations.size() - 1)];
  return last.outputs.emplace_back(graph.add_operand(fresh_name()));
}

Graph Sketch::simplified() const {
  Graph copy = graph;
  simplify(copy);
  return copy;
}

Tensors Sketch::evaluate(const Tensors& inputs) const {
  std::vector<Tensor> ordered;
  for (const std::string& name : graph.names_of(graph.inputs)) {
    ordered.push_back(inputs.at(name));
  }
  const std::vector<Tensor> outputs = evaluate_graph(graph, ordered);
  Tensors results;
  for (std::size_t output = 0; output < outputs.size(); ++output) {
    results[graph.names[graph.outputs[output]]] = outputs[output];
  }
  return results;
}

std::filesystem::path Sketch::save(const std::filesystem::path& path) const {
  return write_file(path, encode_model(graph));
}

Sketch single_operation(const std::string& type, const std::vector<Tensor>& inputs,
                        Attributes attributes, int opset) {
  Sketch sketch(opset);
  std::vector<OperandIndex> operands;
  operands.reserve(inputs.size());
  for (const Tensor& input : inputs) {
    operands.push_back(input ? sketch.input(input) : OperandIndex());
  }
  sketch.output(sketch.named("result", type, operands, std::move(attributes)));
  return sketch;
}

Tensor evaluate_one(const std::string& type, const std::vector<Tensor>& inputs,
                    Attributes attributes, int opset) {
  return single_operation(type, inputs, std::move(attributes), opset).expected().at("result");
}

}  // namespace stagewise::test
