#pragma once

#include <filesystem>

#include "graph/ir/graph.hpp"
#include "graph/tensor/tensor.hpp"

namespace stagewise::test {

/// Floats from -1 to 1, different for each seed.
Tensor random_floats(const Shape& shape, unsigned seed);

/// Over that share of the type's range, around its middle, with many at the two ends.
Tensor random_bytes(ElementType type, const Shape& shape, unsigned seed, float share = 1);

Tensor floats(const std::vector<float>& values);
Tensor integers(const Integers& values);

/// Puts a graph together, along with one request for it.
class Sketch {
 public:
  explicit Sketch(int opset = 21) : opset_(opset) {}

  /// Its shape is declared as `declared`, or else as the value's.
  OperandIndex input(const std::string& name, const Tensor& value,
                     std::optional<Shape> declared = {});
  OperandIndex input(const Tensor& value) { return input(fresh_name(), value); }
  OperandIndex input(const Shape& shape) { return input(random(shape)); }

  OperandIndex constant(const Tensor& value) {
    return graph.add_operand(fresh_name(), Fact::of(value));
  }
  OperandIndex weights(const Shape& shape) { return constant(random(shape)); }
  OperandIndex scalar(float value) { return constant(Tensor::of<float>({}, {value})); }
  OperandIndex list(const Integers& values) { return constant(integers(values)); }

  /// The node and its output are both called `name`. A `type` outside the standard's domain is
  /// named in full, as in "ai.onnx.ml.Scaler".
  OperandIndex named(const std::string& name, const std::string& type,
                     std::vector<OperandIndex> inputs, Attributes attributes = {});
  OperandIndex add(const std::string& type, std::vector<OperandIndex> inputs,
                   Attributes attributes = {}) {
    return named(fresh_name(), type, std::move(inputs), std::move(attributes));
  }
  /// One more output of the last operation.
  OperandIndex extra_output();

  void output(OperandIndex operand) { graph.outputs.push_back(operand); }

  Graph simplified() const;
  /// By the plain evaluation.
  Tensors evaluate(const Tensors& inputs) const;
  Tensors expected() const { return evaluate(request); }
  /// Writes an ONNX file, and returns its path.
  std::filesystem::path save(const std::filesystem::path& path) const;

  Graph graph;
  Tensors request;

 private:
  std::string fresh_name() const { return "t" + std::to_string(graph.names.size()); }
  Tensor random(const Shape& shape) const { return random_floats(shape, graph.names.size()); }

  int opset_;
};

/// A graph of one operation called "result". Where an input is no tensor, it is left out.
Sketch single_operation(const std::string& type, const std::vector<Tensor>& inputs,
                        Attributes attributes = {}, int opset = 21);

/// The plain evaluation of such a graph.
Tensor evaluate_one(const std::string& type, const std::vector<Tensor>& inputs,
                    Attributes attributes = {}, int opset = 21);

}  // namespace stagewise::test
