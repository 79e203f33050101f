#pragma once

#include <functional>
#include <limits>
#include <span>
#include <string_view>

#include "graph/base/error.hpp"
#include "graph/ir/graph.hpp"
#include "graph/tensor/tensor.hpp"

/// What defines an operator: its rules for types and shapes, and its plain evaluation.
namespace stagewise {

/// An operation together with what is known of its inputs.
class Call {
 public:
  /// `inputs` has an entry for each of the operation's inputs, null where one is left out.
  Call(const Operation& operation, std::vector<const Fact*> inputs)
      : operation_(operation), inputs_(std::move(inputs)) {}
  Call(const Operation& operation, const Facts& facts);

  const Operation& operation() const { return operation_; }
  const Attributes& attributes() const { return operation_.attributes; }
  int opset() const { return operation_.opset; }

  std::size_t input_count() const { return inputs_.size(); }
  bool has(std::size_t input) const { return input < inputs_.size() && inputs_[input] != nullptr; }
  const Fact& fact(std::size_t input) const;
  ElementType type(std::size_t input) const { return fact(input).type; }
  const Shape& shape(std::size_t input) const { return fact(input).shape.value(); }
  std::int64_t rank(std::size_t input) const { return std::ssize(shape(input)); }

  /// False for an input that is present but whose value is not known yet.
  bool knows(std::size_t input) const { return !has(input) || fact(input).value; }
  const Tensor& value(std::size_t input) const { return fact(input).value; }
  /// The value of an input that must hold exactly one element.
  const Tensor& scalar(std::size_t input) const;
  /// The elements of an integer input; none if it is left out.
  Integers integers(std::size_t input) const;
  /// A list that older opsets give as an attribute and newer ones as an input.
  Integers integers(std::size_t input, std::string_view attribute) const;

  /// The "axis" attribute, as an axis of the first input.
  std::int64_t axis(std::int64_t fallback) const;

  void require_rank(std::size_t input, std::int64_t least,
                    std::int64_t most = std::numeric_limits<std::int64_t>::max()) const;
  void require_kind(std::size_t input, NumberKind kind) const;
  /// Does nothing for an input that is left out. Either shape may have free sizes.
  void require_shape(std::size_t input, const Shape& wanted) const;

 private:
  const Operation& operation_;
  std::vector<const Fact*> inputs_;
};

/// One for each output, where the last also stands for any outputs after it.
using Types = std::vector<ElementType>;
/// Likewise, or none when not even the ranks can be told yet.
using Shapes = std::vector<Shape>;
using Outputs = std::span<Tensor>;

/// All inputs have one type, which is also the outputs'.
Types same_type(const Call& call);
/// `same_type`, which must be a floating-point one.
Types floating_type(const Call& call);
/// The outputs have the first input's type.
Types first_type(const Call& call);
/// Likewise, where the second input holds indices.
Types indexed_type(const Call& call);
/// The first output has the first input's type, and the others hold indices.
Types values_and_indices(const Call& call);
/// The outputs hold indices or sizes.
Types index_type(const Call& call);
/// The outputs have the first input's shape.
Shapes first_shape(const Call& call);
/// A shape of which only the rank is known, or no shape if `rank` is `free_size`.
Shapes free_shape(std::int64_t rank);

struct Arity {
  std::size_t least = 1;
  std::size_t most = least;
};
inline constexpr std::size_t any_number = std::numeric_limits<std::size_t>::max();

/// What an operator does with the elements of its first input.
enum class DataUse : std::uint8_t {
  Reads,
  /// The output is the same row-major elements under another shape.
  Views,
  /// The output follows from the input's shape alone.
  ShapeOnly,
};

/// Runs the body in that attribute, given its inputs but for the captured ones.
using RunBody = std::function<std::vector<Tensor>(std::string_view, std::vector<Tensor>)>;

/// The meaning of one operator, at every opset.
struct Operator {
  /// With its domain before it, unless that is the standard's.
  std::string_view type;
  Arity inputs;
  Arity outputs;
  /// Called once the inputs' types are known.
  std::function<Types(const Call&)> types = same_type;
  /// Called once the inputs' ranks are known too. It throws for inputs that do not fit, and must
  /// give fixed shapes when theirs are fixed and it knows the `shaping_inputs`.
  std::function<Shapes(const Call&)> shapes = first_shape;
  /// The plain evaluation: simple, accurate and the measure of every tuned kernel. It fills
  /// row-major outputs of the inferred shapes, and is not called when all of them are empty.
  std::function<void(const Call&, Outputs)> evaluate;
  /// The inputs whose values the shape rule reads.
  std::vector<std::size_t> shaping_inputs;
  DataUse data_use = DataUse::Reads;
  /// Multiply-adds for each element of the first output, where those dominate the cost.
  std::function<std::int64_t(const Call&)> multiplies;
  /// Then it is never evaluated ahead of a request.
  bool is_random = false;

  /// A break operator has this in place of `evaluate`, and its `shapes` may leave sizes free. It
  /// may give more tensors than the operation has outputs.
  std::function<std::vector<Tensor>(const Call&, const RunBody&)> produce;
  /// One with bodies, sequences or optionals has this in place of `types` and `shapes`.
  std::function<std::vector<Fact>(const Call&)> facts;
  /// What is known of a body's own inputs, whenever it runs.
  std::function<std::vector<Fact>(const Call&, const Graph& body)> body_inputs;

  /// Calls `evaluate`, unless there is nothing to fill.
  void fill(const Call& call, Outputs results) const;
};

using Operators = std::vector<Operator>;

}  // namespace stagewise
