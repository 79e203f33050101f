// Finds the variables that each scope hides. Every block is a scope, but for those of an `if`.

#include <set>

#include "graph/base/error.hpp"
#include "libpipeline/text/jinja/syntax.hpp"

namespace stagewise::text::jinja {
namespace {

/// The variables that one scope mentions, those of its inner scopes aside.
class Mentions {
 public:
  Mentions(const Mentions* outer, bool is_in_macro) : outer_(outer), is_in_macro_(is_in_macro) {}

  void resolve(Block& block) {
    note_block(block, &block.hidden);
    resolve_inner_scopes(block);
  }

 private:
  bool is_known(std::string_view name) const {
    return names_.contains(name) || (outer_ != nullptr && outer_->is_known(name));
  }

  void note_expression(const Expression& expression) {
    if (expression.form == Expression::Form::Variable) {
      const std::string_view name = expression.name();
      if (is_in_macro_ && is_among(name, "caller kwargs varargs") && !is_known(name)) {
        fail("line {}: {} in a macro is not supported", expression.line, quote(name));
      }
      names_.insert(name);
    }
    for (const Expression& operand : expression.operands) {
      note_expression(operand);
    }
  }

  /// `hidden` is null for an assignment that hides nothing beforehand.
  void note_target(const Expression& target, std::vector<std::string_view>* hidden) {
    if (target.form == Expression::Form::Variable) {
      if (hidden != nullptr && !is_known(target.name())) {
        hidden->push_back(target.name());
      }
      names_.insert(target.name());
    }
    for (const Expression& operand : target.operands) {
      note_target(operand, target.form == Expression::Form::Tuple ? hidden : nullptr);
    }
  }

  void note_block(const Block& block, std::vector<std::string_view>* hidden) {
    for (const Statement& statement : block.statements) {
      if (statement.form == Statement::Form::For) {
        note_expression(statement.expressions[0]);
        continue;
      }
      if (statement.form != Statement::Form::Macro && statement.form != Statement::Form::SetBlock) {
        for (const Expression& expression : statement.expressions) {
          note_expression(expression);
        }
      }
      note_target(statement.target, hidden);
      if (statement.form == Statement::Form::If) {
        for (const Block& branch : statement.blocks) {
          note_block(branch, nullptr);
        }
      }
    }
  }

  void resolve_inner_scopes(Block& block) const {
    for (Statement& statement : block.statements) {
      for (Block& body : statement.blocks) {
        if (statement.form == Statement::Form::If) {
          resolve_inner_scopes(body);
        } else {
          resolve_body(statement, body);
        }
      }
    }
  }

  void resolve_body(const Statement& statement, Block& body) const {
    const bool is_macro = statement.form == Statement::Form::Macro;
    Mentions inner(this, is_in_macro_ || is_macro);
    if (statement.form == Statement::Form::For && &body == statement.blocks.data()) {
      inner.note_target(statement.target, nullptr);
    } else if (is_macro) {
      for (const Value& parameter : statement.parameters) {
        inner.names_.insert(parameter.text().view());
      }
      for (const Expression& otherwise : statement.expressions) {
        inner.note_expression(otherwise);
      }
    }
    inner.resolve(body);
  }

  const Mentions* outer_;
  bool is_in_macro_;
  std::set<std::string_view> names_;
};

}  // namespace

void resolve_scopes(Block& root) {
  Mentions(nullptr, false).resolve(root);
}

}  // namespace stagewise::text::jinja
