// Parses the tags of a template.

#include "graph/base/error.hpp"
#include "libpipeline/text/jinja/expression_parser.hpp"

namespace stagewise::text::jinja {
namespace {

class StatementParser {
 public:
  explicit StatementParser(std::string_view source) : tokens_(tokenize(source)) {}

  int line() const { return tokens_.peek().line; }

  /// Reads up to a tag whose name is among `ends`, and leaves that name as the next token.
  Block block(std::string_view ends) {
    const Level level(depth_, most_nesting, "blocks");
    Block result;
    while (tokens_.peek().kind != TokenKind::End) {
      Statement statement{.line = line()};
      if (tokens_.accept("{{")) {
        statement.expressions.push_back(tokens_.tuple());
        tokens_.expect("}}");
      } else if (!tokens_.accept("{%")) {
        statement.expressions.push_back(tokens_.node(Expression::Form::Constant));
        statement.expressions[0].value = Value(tokens_.next().text);
      } else if (tokens_.peek().kind == TokenKind::Name && is_among(tokens_.peek().text, ends)) {
        return result;
      } else {
        read_tag(statement);
        tokens_.expect("%}");
      }
      result.statements.push_back(std::move(statement));
    }
    if (!ends.empty()) {
      fail("the template ends before {}", quote(ends.substr(ends.rfind(' ') + 1)));
    }
    return result;
  }

 private:
  /// Ends the current tag, and adds the block after it. Returns the name of the tag that ends that.
  std::string read_body(Statement& statement, std::string_view ends) {
    tokens_.accept(":");
    tokens_.expect("%}");
    statement.blocks.push_back(block(ends));
    return tokens_.next().text;
  }

  /// For a body that Jinja runs as a function, from which no loop outside can be left.
  void read_function_body(Statement& statement, std::string_view end) {
    const bool was_in_loop = std::exchange(is_in_loop_, false);
    read_body(statement, end);
    is_in_loop_ = was_in_loop;
  }

  void read_tag(Statement& statement) {
    const std::string tag(tokens_.expect_name().text().view());
    if (tag == "if") {
      read_if(statement);
    } else if (tag == "for") {
      read_for(statement);
    } else if (tag == "set") {
      read_set(statement);
    } else if (tag == "macro") {
      read_macro(statement);
    } else if (tag == "filter") {
      statement.form = Statement::Form::Filter;
      statement.expressions.push_back(filters(tokens_.filter(captured())));
      read_body(statement, "endfilter");
    } else if (tag == "generation") {
      statement.form = Statement::Form::Filter;
      statement.expressions.push_back(captured());
      read_function_body(statement, "endgeneration");
    } else if (is_among(tag, "break continue") && is_in_loop_) {
      statement.form = tag == "break" ? Statement::Form::Break : Statement::Form::Continue;
    } else if (is_among(tag, "break continue elif else") || tag.starts_with("end")) {
      fail("the tag {} is out of place", quote(tag));
    } else {
      fail("the tag {} is not supported", quote(tag));
    }
  }

  void read_if(Statement& statement) {
    statement.form = Statement::Form::If;
    std::string end;
    do {
      statement.expressions.push_back(tokens_.tuple(false));
      end = read_body(statement, "elif else endif");
    } while (end == "elif");
    if (end == "else") {
      read_body(statement, "endif");
    }
  }

  void read_for(Statement& statement) {
    statement.form = Statement::Form::For;
    statement.target = targets();
    tokens_.expect("in");
    statement.expressions.push_back(tokens_.tuple(false));
    if (tokens_.accept("if")) {
      statement.expressions.push_back(tokens_.expression());
    }
    if (tokens_.sees("recursive")) {
      fail("a recursive loop is not supported");
    }
    const bool was_in_loop = std::exchange(is_in_loop_, true);
    const std::string end = read_body(statement, "else endfor");
    is_in_loop_ = was_in_loop;
    if (end == "else") {
      read_body(statement, "endfor");
    }
  }

  void read_set(Statement& statement) {
    if (tokens_.sees(".", 1)) {
      statement.target = tokens_.node(Expression::Form::Attribute);
      ExpressionParser::add_operand(statement.target, variable());
      tokens_.next();
      statement.target.value = tokens_.expect_name();
    } else {
      statement.target = targets();
    }
    if (tokens_.accept("=")) {
      statement.form = Statement::Form::Set;
      statement.expressions.push_back(tokens_.tuple());
    } else {
      statement.form = Statement::Form::SetBlock;
      statement.expressions.push_back(filters(captured()));
      read_body(statement, "endset");
    }
  }

  void read_macro(Statement& statement) {
    statement.form = Statement::Form::Macro;
    statement.target = variable();
    tokens_.expect("(");
    while (!tokens_.accept(")")) {
      if (!statement.parameters.empty()) {
        tokens_.expect(",");
      }
      statement.parameters.push_back(tokens_.expect_name());
      if (tokens_.sees("=") || !statement.expressions.empty()) {
        tokens_.expect("=");
        statement.expressions.push_back(tokens_.expression());
      }
    }
    read_function_body(statement, "endmacro");
  }

  Expression variable() { return tokens_.node(Expression::Form::Variable, tokens_.expect_name()); }
  Expression captured() const { return tokens_.node(Expression::Form::Captured); }

  Expression filters(Expression subject) {
    while (tokens_.accept("|")) {
      subject = tokens_.filter(std::move(subject));
    }
    return subject;
  }

  /// Such as `name` or `index, (key, value)`.
  Expression targets() {
    const Level level(depth_, most_nesting, "blocks");
    Expression all = tokens_.node(Expression::Form::Tuple);
    do {
      if (tokens_.accept("(")) {
        ExpressionParser::add_operand(all, targets());
        tokens_.expect(")");
      } else {
        ExpressionParser::add_operand(all, variable());
      }
    } while (tokens_.accept(","));
    return all.operands.size() == 1 ? std::move(all.operands[0]) : std::move(all);
  }

  ExpressionParser tokens_;
  int depth_ = 0;
  bool is_in_loop_ = false;
};

}  // namespace

Block parse(std::string_view source) {
  StatementParser parser(source);
  Block root = with_context([&] { return fmt::format("line {}: ", parser.line()); },
                            [&] { return parser.block(""); });
  resolve_scopes(root);
  return root;
}

}  // namespace stagewise::text::jinja
