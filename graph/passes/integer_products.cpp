#include <algorithm>

#include "graph/ir/editor.hpp"
#include "graph/ops/inference.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/reals.hpp"
#include "graph/passes/passes.hpp"

namespace stagewise {
namespace {

/// A longer sum of products of bytes might not fit int32.
constexpr std::int64_t deepest_sum = 32'768;

/// A factor that comes out of a `DequantizeLinear` with a constant scale and zero point.
struct Factor {
  OperandIndex levels;
  Tensor scale;
  Tensor zero;
  /// Of a scale with several numbers.
  std::int64_t axis;
};

class Rewriter : Editor {
 public:
  using Editor::Editor;

  void run() {
    for (const Operation& operation : old()) {
      if (!is_product(operation) || !rewrite(operation)) {
        graph().operations.add(operation);
      }
    }
  }

 private:
  static bool is_product(const Operation& operation) {
    return (operation.is("Conv") || is_plain_product(operation)) && operation.input(0) &&
           operation.input(1) && operation.outputs.size() == 1;
  }

  /// No tensor unless it is a constant, or a quantised one as training leaves it.
  Tensor value_of(OperandIndex operand) {
    const Operation* const quantiser = maker(operand, "QuantizeLinear");
    const Operation* const source = quantiser != nullptr ? quantiser : maker(operand, "Constant");
    const auto is_given = [this](OperandIndex input) {
      return !input || (maker(input, "QuantizeLinear") == nullptr && value_of(input));
    };
    if (source != nullptr && !graph().facts[operand].value &&
        std::ranges::all_of(source->inputs, is_given)) {
      infer_outputs(*source, graph().facts);
      evaluate_outputs(*source, graph().facts);
    }
    return operand ? graph().facts[operand].value : Tensor();
  }

  std::optional<Factor> factor(OperandIndex operand) {
    const Operation* const dequantiser = maker(operand, "DequantizeLinear");
    if (dequantiser == nullptr || dequantiser->attributes.integer("block_size", 0) != 0 ||
        dequantiser->attributes.integer("output_dtype", 0) > 1) {
      return std::nullopt;
    }
    const Factor found{dequantiser->input(0), value_of(dequantiser->input(1)),
                       value_of(dequantiser->input(2)), dequantiser->attributes.integer("axis", 1)};
    const bool fits = found.levels && found.scale.type() == ElementType::Float32 &&
                      is_byte(found.zero.type()) && found.zero.size() == found.scale.size();
    return fits ? std::optional(found) : std::nullopt;
  }

  bool rewrite(const Operation& product) {
    const bool is_conv = product.is("Conv");
    const Operation* const transpose = is_conv ? nullptr : maker(product.inputs[1], "Transpose");
    const std::optional<Factor> left = factor(product.inputs[0]);
    const std::optional<Factor> right = factor(transpose ? transpose->input(0) : product.inputs[1]);
    const Tensor weights = left && right ? value_of(right->levels) : Tensor();
    const auto rank = std::ssize(weights.shape());
    if (weights.size() == 0 || weights.type() != right->zero.type() || left->scale.size() != 1 ||
        (is_conv ? rank < 3 : rank != 2) ||
        (transpose && transpose->attributes.integers("perm", {1, 0}) != Integers{1, 0})) {
      return false;
    }
    const bool is_transposed = (transpose != nullptr) != product.attributes.flag("transB");
    const std::int64_t axis = is_conv || is_transposed ? 0 : 1;
    const std::int64_t filters = weights.shape()[axis];
    const bool scales_filters = right->scale.shape() == Shape{filters} &&
                                (right->axis == axis || right->axis == axis - rank);
    if ((right->scale.size() != 1 && !scales_filters) || weights.size() / filters > deepest_sum) {
      return false;
    }
    emit(product, *left, *right,
         is_transposed ? add(product, "Transpose", {right->levels}) : right->levels, rank);
    return true;
  }

  void emit(const Operation& product, const Factor& left, const Factor& right, OperandIndex weights,
            std::int64_t rank) {
    const bool is_conv = product.is("Conv");
    // Other runtimes take only one zero point for a convolution's weights.
    const Reals zeros = reals_of(right.zero);
    const Tensor zero = std::ranges::count(zeros, zeros[0]) == std::ssize(zeros)
                            ? converted(Tensor::of<double>({}, {zeros[0]}), right.zero.type())
                            : right.zero;
    OperandIndex value =
        add(product, is_conv ? "ConvInteger" : "MatMulInteger",
            {left.levels, weights, constant(product, "zero", reshaped(left.zero, {})),
             constant(product, "weights_zero", zero)},
            is_conv ? product.attributes : Attributes());
    last().name = product.name;

    Shape along_filters(rank - 1, 1);
    along_filters[0] = right.scale.size();
    const Tensor scale = evaluate_operator(
        "Mul", {reshaped(left.scale, {}),
                reshaped(right.scale, right.scale.size() > 1 ? along_filters : Shape())});
    value =
        add(product, "Cast", {value}, {{"to", static_cast<std::int64_t>(ElementType::Float32)}});
    value = add(product, "Mul", {value, constant(product, "scale", scale)});
    if (OperandIndex bias = product.input(2)) {
      along_filters[0] = -1;
      bias = is_conv
                 ? add(product, "Reshape",
                       {bias, constant(product, "shape", Tensor::of({rank - 1}, along_filters))})
                 : bias;
      add(product, "Add", {value, bias});
    }
    stand_in_for(product);
  }
};

}  // namespace

void use_integer_products(Graph& graph) {
  const auto dequantises = [](const Operation& operation) {
    return operation.is("DequantizeLinear");
  };
  if (std::ranges::any_of(graph.operations, dequantises)) {
    Rewriter(graph).run();
    prune(graph);
  }
}

}  // namespace stagewise
