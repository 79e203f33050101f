#include "libpipeline/backends/fusion/attention.hpp"

#include <algorithm>

namespace stagewise {
namespace {

/// The constant that the operation multiplies `input` by, if that is what it does. It is moderate,
/// so that applying it elsewhere cannot overflow.
std::optional<float> factor_of(const GraphView& view, const Operation& operation,
                               OperandIndex input) {
  const bool divides = operation.is("Div") && operation.inputs[0] == input;
  const auto number = operation.is("Mul") || divides
                          ? view.scalar(other_input(operation, input), input)
                          : std::nullopt;
  const bool is_moderate = number && std::abs(*number) > 1e-4F && std::abs(*number) < 1e4F;
  if (!is_moderate) {
    return std::nullopt;
  }
  return divides ? 1 / *number : *number;
}

class Matcher {
 public:
  explicit Matcher(const GraphView& view) : view_(view) {}

  std::optional<SpelledAttention> from(OperationIndex product) {
    found_.queries = before_scaling(view_.operation(product).inputs[0], product);
    found_.keys = before_scaling(view_.operation(product).inputs[1], product);
    take(product);
    while (take_copy() || take_scaling() || take_masking()) {
    }
    if (!is_next_softmax()) {
      return std::nullopt;
    }
    take(view_.sole_reader(value_));
    while (take_copy() || take_nan_guard()) {
    }
    const Operation* const last = next("MatMul");
    if (last == nullptr || last->inputs[0] != value_) {
      return std::nullopt;
    }
    found_.values = last->inputs[1];
    take(view_.sole_reader(value_));
    std::ranges::sort(found_.operations);
    // Constant factors are better packed once.
    const bool has_weights = view_.graph().constant(found_.keys) != nullptr ||
                             view_.graph().constant(found_.values) != nullptr;
    return has_weights ? std::nullopt : std::optional(found_);
  }

 private:
  void take(OperationIndex index) {
    found_.operations.push_back(index);
    value_ = view_.operation(index).outputs[0];
  }

  /// The one reader of the value so far, if it is of that type.
  const Operation* next(std::string_view type) const {
    const OperationIndex reader = view_.sole_reader(value_);
    const bool fits =
        reader && view_.operation(reader).is(type) && (type == "Where" || view_.is_float(reader));
    return fits ? &view_.operation(reader) : nullptr;
  }

  OperandIndex before_scaling(OperandIndex factor, OperationIndex product) {
    const OperationIndex maker = view_.producer(factor);
    if (maker && view_.is_float(maker) && view_.sole_reader(factor) == product) {
      for (const OperandIndex input : view_.operation(maker).inputs) {
        if (const auto number = factor_of(view_, view_.operation(maker), input)) {
          found_.scale *= *number;
          take(maker);
          return input;
        }
      }
    }
    return factor;
  }

  bool take_copy() {
    const bool is_copy = next("Cast") != nullptr || next("Identity") != nullptr;
    if (is_copy) {
      take(view_.sole_reader(value_));
    }
    return is_copy;
  }

  bool take_scaling() {
    const OperationIndex reader = view_.sole_consumer(value_);
    const auto number = reader && found_.maskings.empty()
                            ? factor_of(view_, view_.operation(reader), value_)
                            : std::nullopt;
    if (number) {
      found_.scale *= *number;
      take(reader);
    }
    return number.has_value();
  }

  std::optional<Masking> next_masking() const {
    for (const auto& [type, kind] :
         {std::pair("Add", BinaryKind::Add), std::pair("Mul", BinaryKind::Mul),
          std::pair("Div", BinaryKind::Div)}) {
      const Operation* const operation = next(type);
      if (operation != nullptr && (kind != BinaryKind::Div || operation->inputs[0] == value_)) {
        return Masking{other_input(*operation, value_), kind};
      }
    }
    if (const Operation* const where = next("Where")) {
      const bool hides_where = where->inputs[2] == value_;
      if (const auto filler = view_.scalar(where->inputs[hides_where ? 1 : 2], value_)) {
        return Masking{where->inputs[0], std::nullopt, hides_where, *filler};
      }
    }
    return std::nullopt;
  }

  bool take_masking() {
    const std::optional<Masking> masking = next_masking();
    if (masking) {
      found_.maskings.push_back(*masking);
      take(view_.sole_reader(value_));
    }
    return masking.has_value();
  }

  bool is_next_softmax() const {
    const Operation* const softmax = next("Softmax");
    if (softmax == nullptr) {
      return false;
    }
    const std::int64_t axis = softmax->attributes.integer("axis", softmax->opset < 13 ? 1 : -1);
    return axis == -1 || (axis >= 0 && axis == view_.rank(value_) - 1);
  }

  /// Where(IsNaN(weights), 0, weights)
  bool take_nan_guard() {
    const std::vector<OperationIndex> readers = view_.consumers(value_);
    if (readers.size() != 2 || !view_.stays_within(value_, readers) || !view_.is_free(readers[0])) {
      return false;
    }
    const Operation& test = view_.operation(readers[0]);
    const Operation& where = view_.operation(readers[1]);
    if (!test.is("IsNaN") || !where.is("Where") ||
        view_.sole_reader(test.outputs[0]) != readers[1] ||
        view_.scalar(where.inputs[1], value_) != 0.0F) {
      return false;
    }
    found_.clears_nan = true;
    take(readers[0]);
    take(readers[1]);
    return true;
  }

  const GraphView& view_;
  SpelledAttention found_;
  OperandIndex value_;
};

}  // namespace

std::optional<SpelledAttention> match_spelled_attention(const GraphView& view,
                                                        OperationIndex head) {
  if (!view.is_float(head)) {
    return std::nullopt;
  }
  const OperationIndex product = view.operation(head).is("MatMul")
                                     ? head
                                     : view.sole_consumer(view.operation(head).outputs[0]);
  if (!product || !view.operation(product).is("MatMul")) {
    return std::nullopt;
  }
  const std::optional<SpelledAttention> found = Matcher(view).from(product);
  return found && found->operations.front() == head ? found : std::nullopt;
}

}  // namespace stagewise
