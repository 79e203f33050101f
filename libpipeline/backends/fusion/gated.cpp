#include "libpipeline/backends/fusion/gated.hpp"

#include <algorithm>
#include <array>
#include <numbers>
#include <set>

namespace stagewise {
namespace {

/// No spelling of these functions takes more.
constexpr std::size_t most_operations = 16;

/// The coefficients of 1, x, x^2 and x^3.
using Cubic = std::array<double, 4>;

/// `factor(x) * (offset + gate(argument(x)))`, or `factor(x)` alone if there is no gate.
struct Term {
  Cubic factor{};
  std::string_view gate;
  Cubic argument{};
  double offset = 0;
};

bool is_near(const Cubic& one, const Cubic& other) {
  return std::ranges::equal(
      one, other, [](double a, double b) { return std::abs(a - b) <= 1e-5 * std::abs(b); });
}

/// A model in float16 has GELU's constants rounded. Such a number stands for the true one.
double unrounded(float number) {
  for (const double meant : {std::numbers::sqrt2, 1 / std::numbers::sqrt2, 0.79788456, 0.044715}) {
    if (number == convert_number<float>(convert_number<Float16>(meant))) {
      return meant;
    }
  }
  return number;
}

bool is_constant(const Term& term) {
  return term.gate.empty() && term.factor == Cubic{term.factor[0]};
}

std::optional<Term> multiply(Term one, const Term& other) {
  if (!other.gate.empty()) {
    return one.gate.empty() ? multiply(other, one) : std::nullopt;
  }
  Cubic product{};
  for (std::size_t i = 0; i < product.size(); ++i) {
    for (std::size_t j = 0; j < product.size(); ++j) {
      const double coefficient = one.factor[i] * other.factor[j];
      if (i + j < product.size()) {
        product[i + j] += coefficient;
      } else if (coefficient != 0) {
        return std::nullopt;
      }
    }
  }
  one.factor = product;
  return one;
}

std::optional<Term> add(Term one, const Term& other) {
  if (!other.gate.empty()) {
    return one.gate.empty() ? add(other, one) : std::nullopt;
  }
  if (one.gate.empty()) {
    std::ranges::transform(one.factor, other.factor, one.factor.begin(), std::plus<>());
    return one;
  }
  if (!is_constant(other) || !is_constant({one.factor}) || one.factor[0] == 0) {
    return std::nullopt;
  }
  one.offset += other.factor[0] / one.factor[0];
  return one;
}

std::optional<Term> apply(const Operation& operation, const std::vector<Term>& inputs) {
  if (operation.is("Mul")) {
    return multiply(inputs[0], inputs[1]);
  }
  if (operation.is("Add")) {
    return add(inputs[0], inputs[1]);
  }
  if (operation.is("Div") && is_constant(inputs[1])) {
    return multiply(inputs[0], {{1 / inputs[1].factor[0]}});
  }
  if (operation.is("Pow") && is_constant(inputs[1]) && inputs[1].factor[0] == 3) {
    const auto square = multiply(inputs[0], inputs[0]);
    return square ? multiply(*square, inputs[0]) : square;
  }
  if (!inputs[0].gate.empty()) {
    return std::nullopt;
  }
  if (operation.is("HardSigmoid") && inputs[0].factor == Cubic{0, 1}) {
    const Attributes& attributes = operation.attributes;
    return Term{{1}, "Unit", {attributes.number("beta", 0.5F), attributes.number("alpha", 0.2F)}};
  }
  if (operation.is("Erf") || operation.is("Tanh") || operation.is("Sigmoid")) {
    return Term{{1}, operation.type, inputs[0].factor};
  }
  return std::nullopt;
}

std::optional<Activation> recognise(const Term& term) {
  const auto slope = static_cast<float>(term.argument[1]);
  if (is_near(term.factor, {0, 0.5}) && term.offset == 1) {
    if (term.gate == "Erf" && is_near(term.argument, {0, 0.70710678})) {
      return Activation{Activation::Kind::Gelu};
    }
    if (term.gate == "Tanh" && is_near(term.argument, {0, 0.79788456, 0, 0.035677408})) {
      return Activation{Activation::Kind::GeluTanh};
    }
  }
  if (term.factor == Cubic{0, 1} && term.offset == 0) {
    if (term.gate == "Sigmoid" && term.argument == Cubic{0, term.argument[1]}) {
      return Activation{.kind = Activation::Kind::Swish, .alpha = slope};
    }
    if (term.gate == "Unit") {
      const auto intercept = static_cast<float>(term.argument[0]);
      return Activation{.kind = Activation::Kind::HardSwish, .alpha = slope, .beta = intercept};
    }
  }
  return std::nullopt;
}

/// What each operand after the input is, as a function of it.
class Expansion {
 public:
  Expansion(const GraphView& view, OperandIndex input) : view_(view), input_(input) {
    learn(input, {.term = {{0, 1}}});
  }

  std::optional<ActivationMatch> search() {
    for (std::size_t tried = 0; tried < most_operations && !pending_.empty(); ++tried) {
      const OperationIndex index = pending_.extract(pending_.begin()).value();
      const std::optional<Known> result = view_.is_float(index) ? evaluate(index) : std::nullopt;
      if (!result) {
        continue;
      }
      if (const auto activation = recognise(result->term)) {
        const ActivationMatch match{*activation, {result->needs.begin(), result->needs.end()}};
        return is_closed(match.operations) ? std::optional(match) : std::nullopt;
      }
      learn(view_.operation(index).outputs[0], *result);
    }
    return std::nullopt;
  }

 private:
  struct Known {
    Term term;
    std::set<OperationIndex> needs;
  };

  void learn(OperandIndex operand, Known known) {
    known_.emplace(operand, std::move(known));
    const std::vector<OperationIndex>& readers = view_.consumers(operand);
    if (readers.size() <= most_operations) {
      pending_.insert(readers.begin(), readers.end());
    }
  }

  std::optional<Known> evaluate(OperationIndex index) const {
    std::vector<Term> inputs;
    std::set<OperationIndex> needs{index};
    for (const OperandIndex operand : view_.operation(index).inputs) {
      if (const auto found = known_.find(operand); found != known_.end()) {
        inputs.push_back(found->second.term);
        needs.insert(found->second.needs.begin(), found->second.needs.end());
      } else if (const auto number = view_.scalar(operand, input_)) {
        inputs.push_back({{unrounded(*number)}});
      } else {
        return std::nullopt;
      }
    }
    const std::optional<Term> term = stagewise::apply(view_.operation(index), inputs);
    return term ? std::optional(Known{*term, std::move(needs)}) : std::nullopt;
  }

  bool is_closed(const std::vector<OperationIndex>& operations) const {
    return std::all_of(operations.begin(), operations.end() - 1, [&](OperationIndex index) {
      return view_.stays_within(view_.operation(index).outputs[0], operations);
    });
  }

  const GraphView& view_;
  OperandIndex input_;
  std::map<OperandIndex, Known> known_;
  std::set<OperationIndex> pending_;
};

}  // namespace

std::optional<ActivationMatch> match_gated(const GraphView& view, OperandIndex input) {
  // The input is both a factor and the gate's argument.
  return view.consumers(input).size() < 2 ? std::nullopt : Expansion(view, input).search();
}

}  // namespace stagewise
