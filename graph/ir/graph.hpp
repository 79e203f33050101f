#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/base/index.hpp"
#include "graph/base/mapped.hpp"
#include "graph/ir/attributes.hpp"

/// A model in memory: its operations, its operands, and what is known of each.
namespace stagewise {

/// What is known of an operand before it is computed. Each part may be unknown.
struct Fact {
  static Fact of(Tensor value);

  bool is_container() const { return is_sequence || is_optional; }

  /// Of a sequence, that of its items.
  ElementType type = ElementType::Undefined;
  /// Absent when even the rank is unknown, and for a sequence. Single sizes may be `free_size`.
  std::optional<Shape> shape;
  Tensor value;
  bool is_sequence = false;
  bool is_optional = false;
  /// Its value follows from constants and from tensors' shapes, whatever their elements.
  bool follows_shapes = false;
};

using Facts = Table<OperandIndex, Fact>;

/// The version of each domain's operators.
using Opsets = std::map<std::string, int>;

/// A node of the model, with everything that is needed to write it back.
struct Operation {
  std::string name;
  /// Empty for the standard operators.
  std::string domain;
  std::string type;
  int opset = 0;
  Attributes attributes;
  /// An optional input that is left out has an absent index.
  std::vector<OperandIndex> inputs;
  /// An optional output that is left out, before one that is not, is an operand without a name.
  std::vector<OperandIndex> outputs;
  /// The operands that the graphs among its attributes, its bodies, read from outside. They are
  /// the last inputs of each body, under the same names.
  std::vector<OperandIndex> captures;
  /// The shapes of its outputs are known only once it has run, or they are no plain tensors.
  bool is_break = false;
  /// Why our own rules cannot take it, as a whole message; or empty. If set, the operation counts
  /// as one whose operator we lack, and only a backend with rules of its own can run it.
  std::string refusal;

  /// An operator outside the standard's domain is named in full, as in "ai.onnx.ml.Scaler".
  bool is(std::string_view full_name) const {
    return refusal.empty() && (domain.empty() ? type == full_name : full_type() == full_name);
  }
  std::string full_type() const { return domain.empty() ? type : domain + '.' + type; }

  /// The input at `position`; absent if it is left out.
  OperandIndex input(std::size_t position) const {
    return position < inputs.size() ? inputs[position] : OperandIndex();
  }

  /// Every operand that must exist before it can run.
  std::vector<OperandIndex> reads() const;

  /// By attribute.
  std::vector<std::pair<std::string, const Graph*>> bodies() const;
  const Graph& body(std::string_view attribute) const;

  /// `Conv "layer3.conv1"`, for messages.
  std::string label() const;
};

/// The domain of an operation that stands for the nodes of its one body. It has no inputs but what
/// that body captures, and is written to a file as the call of a local function.
inline constexpr std::string_view group_domain = "stagewise.group";

/// An operation of the model that does not run.
struct RemovedOperation {
  enum class Reason : std::uint8_t {
    /// No wanted output needs it.
    Unused,
    /// It was evaluated when the model was loaded.
    Constant,
    /// It is evaluated once for each set of input shapes.
    ShapeOnly,
    /// It is a call of a function, whose operations stand in its place.
    Inlined,
  };

  std::string name;
  std::string type;
  Reason reason = Reason::Unused;
};

/// A dataflow graph. Once it has been simplified, its operations are in topological order.
struct Graph {
  Table<OperandIndex, std::string> names;
  /// An operand whose fact has a value is a constant.
  Facts facts;
  Table<OperationIndex, Operation> operations;
  std::vector<OperandIndex> inputs;
  std::vector<OperandIndex> outputs;
  /// What reading and the passes have taken out. Each body that is left has its own list.
  std::vector<RemovedOperation> removed;

  OperandIndex add_operand(std::string name, Fact fact = {});

  /// Adds the operation to `removed`, with all that is inside it.
  void note_removed(const Operation& operation, RemovedOperation::Reason reason);
  void note_removed(const Graph& body, RemovedOperation::Reason reason);

  /// The operand's value if it is present and constant, or else null.
  const Tensor* constant(OperandIndex operand) const {
    return operand && facts[operand].value ? &facts[operand].value : nullptr;
  }

  std::vector<std::string> names_of(const std::vector<OperandIndex>& operands) const;
  /// What those operations, which are in topological order, read from outside; constants aside.
  std::vector<OperandIndex> inputs_of(const std::vector<OperationIndex>& group) const;
};

/// Who makes and who reads each operand. Valid until the graph changes.
struct Links {
  explicit Links(const Graph& graph);

  /// Absent for inputs and constants.
  Table<OperandIndex, OperationIndex> producer;
  /// In the graph's order; an operation that reads an operand twice is listed twice.
  Table<OperandIndex, std::vector<OperationIndex>> consumers;
  Table<OperandIndex, bool> is_output;
};

/// A graph of its own with the given operations and ports, and the constants that they read.
Graph extract(const Graph& graph, const std::vector<OperationIndex>& operations,
              const std::vector<OperandIndex>& inputs, const std::vector<OperandIndex>& outputs);
/// Likewise, for operations that are not, or no longer, in `graph`.
Graph extract(const Graph& graph, std::vector<Operation> operations,
              const std::vector<OperandIndex>& inputs, const std::vector<OperandIndex>& outputs);

}  // namespace stagewise
