// The interpreter's expressions.

#include "graph/base/error.hpp"
#include "libpipeline/text/jinja/access.hpp"
#include "libpipeline/text/jinja/interpreter.hpp"
#include "libpipeline/text/jinja/operators.hpp"

namespace stagewise::text::jinja {
namespace {

Value dict_of(const Items& keys_and_values) {
  Entries entries;
  for (std::size_t index = 0; index < keys_and_values.size(); index += 2) {
    set_entry(entries, keys_and_values[index], keys_and_values[index + 1]);
  }
  return Value(std::move(entries));
}

Value with_sign(std::string_view sign, const Value& number) {
  if (!number.is_number()) {
    fail("cannot apply {} to {}", quote(sign), number.description());
  }
  return calculate("*", number, Value::of_integer(sign == "-" ? -1 : 1));
}

/// For the forms that need nothing but the values of all their operands.
Value combine(const Expression& expression, Items operands) {
  switch (expression.form) {
    case Expression::Form::List:
      return Value(std::move(operands));
    case Expression::Form::Tuple:
      return Value(std::move(operands), Kind::Tuple);
    case Expression::Form::Dict:
      return dict_of(operands);
    case Expression::Form::Attribute:
      return get_attribute(operands[0], expression.value);
    case Expression::Form::Item:
      return get_item(operands[0], operands[1]);
    case Expression::Form::Slice:
      return get_slice(operands[0], operands[1], operands[2], operands[3]);
    case Expression::Form::Not:
      return Value::of_bool(!operands[0].is_true());
    case Expression::Form::Sign:
      return with_sign(expression.name(), operands[0]);
    default:
      return calculate(expression.name(), operands[0], operands[1]);
  }
}

}  // namespace

Value Interpreter::evaluate(const Expression& expression, const Scope& scope) {
  const int outer_line = std::exchange(line_, expression.line);
  const Level level(depth_, most_recursion, "macros, blocks and operations");
  spend();
  Value result = evaluate_form(expression, scope);
  line_ = outer_line;
  return result;
}

Value Interpreter::evaluate_form(const Expression& expression, const Scope& scope) {
  const std::vector<Expression>& operands = expression.operands;
  switch (expression.form) {
    case Expression::Form::Constant:
      return expression.value;
    case Expression::Form::Variable:
      return look_up(expression.value, scope);
    case Expression::Form::Captured:
      return scope.captured;
    case Expression::Form::And:
    case Expression::Form::Or: {
      const Value left = evaluate(operands[0], scope);
      const bool decides = left.is_true() == (expression.form == Expression::Form::Or);
      return decides ? left : evaluate(operands[1], scope);
    }
    case Expression::Form::Conditional:
      return evaluate(operands[evaluate(operands[0], scope).is_true() ? 1 : 2], scope);
    case Expression::Form::Comparison:
      return evaluate_comparison(expression, scope);
    case Expression::Form::Call:
    case Expression::Form::Filter:
    case Expression::Form::Test:
      return evaluate_call(expression, scope);
    default:
      return evaluate_operation(expression, scope);
  }
}

Value Interpreter::evaluate_operation(const Expression& expression, const Scope& scope) {
  Items operands;
  operands.reserve(expression.operands.size());
  for (const Expression& operand : expression.operands) {
    operands.push_back(evaluate(operand, scope));
  }
  return combine(expression, std::move(operands));
}

Value Interpreter::evaluate_call(const Expression& expression, const Scope& scope) {
  const Value subject = evaluate(expression.operands[0], scope);
  const std::size_t first_named = expression.operands.size() - expression.labels.size();
  Arguments arguments;
  for (std::size_t index = 1; index < expression.operands.size(); ++index) {
    Value argument = evaluate(expression.operands[index], scope);
    if (index < first_named) {
      arguments.positional.push_back(std::move(argument));
    } else {
      arguments.named.emplace_back(expression.labels[index - first_named], std::move(argument));
    }
  }
  if (expression.form == Expression::Form::Filter) {
    return apply_filter(expression.name(), subject, arguments);
  }
  if (expression.form == Expression::Form::Test) {
    return Value::of_bool(apply_test(expression.name(), subject, arguments));
  }
  return subject.function()(arguments);
}

Value Interpreter::evaluate_comparison(const Expression& expression, const Scope& scope) {
  Value left = evaluate(expression.operands[0], scope);
  for (std::size_t index = 0; index < expression.labels.size(); ++index) {
    Value right = evaluate(expression.operands[index + 1], scope);
    if (!compare(expression.labels[index].text().view(), left, right)) {
      return Value::of_bool(false);
    }
    left = std::move(right);
  }
  return Value::of_bool(true);
}

Value Interpreter::look_up(const Value& name, const Scope& scope) {
  for (const Scope* owner = &scope; owner != nullptr; owner = owner->outer) {
    spend();
    const auto found = owner->variables.find(name.text().view());
    if (found != owner->variables.end()) {
      return found->second;
    }
  }
  const Value* const given = find_entry(variables_, name);
  return given != nullptr ? *given : find_global(name, namespaces_);
}

}  // namespace stagewise::text::jinja
