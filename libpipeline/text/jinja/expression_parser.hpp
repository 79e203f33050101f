#pragma once

#include "libpipeline/text/jinja/lexer.hpp"
#include "libpipeline/text/jinja/syntax.hpp"

namespace stagewise::text::jinja {

/// Parses expressions by recursive descent. The parser of statements reads its tokens through it.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  const Token& peek(std::size_t ahead = 0) const;
  const Token& next();
  /// Whether that token is this name or symbol.
  bool sees(std::string_view word, std::size_t ahead = 0) const;
  /// Takes the next token if it is this name or symbol.
  bool accept(std::string_view word);
  void expect(std::string_view word);
  Value expect_name();
  [[noreturn]] void refuse_token(std::string_view expected) const;

  Expression expression();
  /// One expression, or a tuple without brackets. In a `for` and an `if`, Jinja allows no
  /// conditional expression.
  Expression tuple(bool allows_conditional = true);
  /// The filter that follows a `|`.
  Expression filter(Expression subject);

  /// A node at the current line.
  Expression node(Expression::Form form, Value value = {}) const;
  static void add_operand(Expression& parent, Expression operand);

 private:
  Expression logical(bool is_or);
  Expression negation();
  Expression comparison();
  Expression arithmetic(std::size_t precedence);
  Expression unary(bool allows_filters);
  Expression test(Expression subject);
  Expression postfix(Expression object);
  Expression subscript(Expression object);
  Expression primary();
  Expression number();
  Expression collection(Expression::Form form, std::string_view closing);
  /// Those after an opening bracket, up to its closing one.
  void arguments(Expression& call);
  Expression wrap(Expression::Form form, Expression operand, Value value = {}) const;

  std::vector<Token> tokens_;
  std::size_t place_ = 0;
  int depth_ = 0;
};

}  // namespace stagewise::text::jinja
