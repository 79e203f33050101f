#include "libpipeline/text/jinja/expression_parser.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "graph/base/error.hpp"
#include "graph/base/text.hpp"

namespace stagewise::text::jinja {

using Form = Expression::Form;

const Token& ExpressionParser::peek(std::size_t ahead) const {
  return tokens_[std::min(place_ + ahead, tokens_.size() - 1)];
}

const Token& ExpressionParser::next() {
  return tokens_[std::min(place_++, tokens_.size() - 1)];
}

bool ExpressionParser::sees(std::string_view word, std::size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.kind == TokenKind::Name || token.kind == TokenKind::Symbol) && token.text == word;
}

bool ExpressionParser::accept(std::string_view word) {
  const bool is_there = sees(word);
  place_ += is_there ? 1 : 0;
  return is_there;
}

void ExpressionParser::expect(std::string_view word) {
  if (!accept(word)) {
    refuse_token(quote(word));
  }
}

Value ExpressionParser::expect_name() {
  if (peek().kind != TokenKind::Name) {
    refuse_token("a name");
  }
  return Value(next().text);
}

void ExpressionParser::refuse_token(std::string_view expected) const {
  if (sees("**") || sees("*")) {
    fail("{} is not supported here", quote(peek().text));
  }
  fail("expected {}, but found \"{}\"", expected, abridged(peek().text, 40));
}

Expression ExpressionParser::node(Form form, Value value) const {
  return {.form = form, .line = peek().line, .value = std::move(value)};
}

void ExpressionParser::add_operand(Expression& parent, Expression operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  if (parent.height > most_recursion) {
    fail("operations nest deeper than the limit of {} levels", most_recursion);
  }
  parent.operands.push_back(std::move(operand));
}

Expression ExpressionParser::wrap(Form form, Expression operand, Value value) const {
  Expression result = node(form, std::move(value));
  add_operand(result, std::move(operand));
  return result;
}

Expression ExpressionParser::tuple(bool allows_conditional) {
  Expression result = node(Form::Tuple);
  do {
    if (!result.operands.empty() && (sees("}}") || sees("%}") || sees(")"))) {
      return result;
    }
    add_operand(result, allows_conditional ? expression() : logical(true));
  } while (accept(","));
  return result.operands.size() == 1 ? std::move(result.operands[0]) : std::move(result);
}

Expression ExpressionParser::expression() {
  const Level level(depth_, most_nesting, "expressions");
  Expression result = logical(true);
  while (accept("if")) {
    Expression choice = wrap(Form::Conditional, logical(true));
    add_operand(choice, std::move(result));
    add_operand(choice, accept("else") ? expression() : node(Form::Constant));
    result = std::move(choice);
  }
  return result;
}

Expression ExpressionParser::logical(bool is_or) {
  Expression result = is_or ? logical(false) : negation();
  while (accept(is_or ? "or" : "and")) {
    result = wrap(is_or ? Form::Or : Form::And, std::move(result));
    add_operand(result, is_or ? logical(false) : negation());
  }
  return result;
}

Expression ExpressionParser::negation() {
  if (!accept("not")) {
    return comparison();
  }
  const Level level(depth_, most_nesting, "expressions");
  return wrap(Form::Not, negation());
}

Expression ExpressionParser::comparison() {
  Expression result = wrap(Form::Comparison, arithmetic(0));
  while (true) {
    if (sees("not") && sees("in", 1)) {
      place_ += 2;
      result.labels.emplace_back("not in");
    } else if (peek().kind != TokenKind::String && is_among(peek().text, "== != < <= > >= in")) {
      result.labels.emplace_back(next().text);
    } else {
      return result.labels.empty() ? std::move(result.operands[0]) : std::move(result);
    }
    add_operand(result, arithmetic(0));
  }
}

Expression ExpressionParser::arithmetic(std::size_t precedence) {
  static constexpr std::array symbols{"+ -", "~", "* / // %"};
  const auto operand = [&] {
    return precedence + 1 < symbols.size() ? arithmetic(precedence + 1) : unary(true);
  };
  Expression result = operand();
  while (peek().kind == TokenKind::Symbol && is_among(peek().text, symbols.at(precedence))) {
    result = wrap(Form::Arithmetic, std::move(result), Value(next().text));
    add_operand(result, operand());
  }
  return result;
}

Expression ExpressionParser::unary(bool allows_filters) {
  Expression result;
  if (sees("-") || sees("+")) {
    const Level level(depth_, most_nesting, "expressions");
    result = node(Form::Sign, Value(next().text));
    add_operand(result, unary(false));
  } else {
    result = postfix(primary());
  }
  while (allows_filters && (sees("|") || sees("is"))) {
    result = next().text == "|" ? filter(std::move(result)) : test(std::move(result));
  }
  return result;
}

Expression ExpressionParser::filter(Expression subject) {
  Expression result = wrap(Form::Filter, std::move(subject));
  result.value = expect_name();
  if (accept("(")) {
    arguments(result);
  }
  return result;
}

Expression ExpressionParser::test(Expression subject) {
  const bool is_negated = accept("not");
  Expression result = wrap(Form::Test, std::move(subject));
  result.value = expect_name();
  const bool starts_value = peek().kind != TokenKind::Symbol || sees("[") || sees("{");
  if (accept("(")) {
    arguments(result);
  } else if (starts_value && !sees("else") && !sees("or") && !sees("and")) {
    add_operand(result, postfix(primary()));
  }
  return is_negated ? wrap(Form::Not, std::move(result)) : std::move(result);
}

void ExpressionParser::arguments(Expression& call) {
  while (!accept(")")) {
    if (peek().kind == TokenKind::Name && sees("=", 1)) {
      call.labels.push_back(expect_name());
      next();
    } else if (!call.labels.empty()) {
      refuse_token("a named argument");
    }
    add_operand(call, expression());
    if (!sees(")")) {
      expect(",");
    }
  }
}

Expression ExpressionParser::postfix(Expression object) {
  while (true) {
    if (accept("[")) {
      object = subscript(std::move(object));
    } else if (accept("(")) {
      object = wrap(Form::Call, std::move(object));
      arguments(object);
    } else if (!accept(".")) {
      return object;
    } else if (peek().kind == TokenKind::Integer) {
      object = wrap(Form::Item, std::move(object));
      add_operand(object, number());
    } else {
      object = wrap(Form::Attribute, std::move(object), expect_name());
    }
  }
}

Expression ExpressionParser::subscript(Expression object) {
  Expression result = wrap(Form::Item, std::move(object));
  const Expression left_out = node(Form::Constant, Value::none());
  add_operand(result, sees(":") ? left_out : expression());
  if (accept(":")) {
    result.form = Form::Slice;
    add_operand(result, sees(":") || sees("]") ? left_out : expression());
    add_operand(result, accept(":") && !sees("]") ? expression() : left_out);
  }
  expect("]");
  return result;
}

Expression ExpressionParser::primary() {
  const Token& token = peek();
  if (token.kind == TokenKind::Name) {
    const Value name = expect_name();
    if (is_among(token.text, "true True false False")) {
      return node(Form::Constant, Value::of_bool(token.text.ends_with("rue")));
    }
    return is_among(token.text, "none None") ? node(Form::Constant, Value::none())
                                             : node(Form::Variable, name);
  }
  if (token.kind == TokenKind::String) {
    Text text;
    while (peek().kind == TokenKind::String) {
      text.append(next().text);
    }
    return node(Form::Constant, Value(std::move(text)));
  }
  if (accept("(")) {
    Expression inner = sees(")") ? node(Form::Tuple) : tuple();
    expect(")");
    return inner;
  }
  if (accept("[")) {
    return collection(Form::List, "]");
  }
  return accept("{") ? collection(Form::Dict, "}") : number();
}

Expression ExpressionParser::number() {
  const bool is_float = peek().kind == TokenKind::Float;
  if (!is_float && peek().kind != TokenKind::Integer) {
    refuse_token("an expression");
  }
  const std::string& digits = next().text;
  const char* const end = digits.data() + digits.size();
  double real = 0;
  std::int64_t integer = 0;
  const auto outcome = is_float ? std::from_chars(digits.data(), end, real)
                                : std::from_chars(digits.data(), end, integer);
  if (outcome.ec != std::errc()) {
    fail("the number {} does not fit into 64 bits", abridged(digits, 40));
  }
  return node(Form::Constant, is_float ? Value::of_float(real) : Value::of_integer(integer));
}

Expression ExpressionParser::collection(Form form, std::string_view closing) {
  Expression result = node(form);
  while (!accept(closing)) {
    add_operand(result, expression());
    if (form == Form::Dict) {
      expect(":");
      add_operand(result, expression());
    }
    if (!sees(closing)) {
      expect(",");
    }
  }
  return result;
}

}  // namespace stagewise::text::jinja
