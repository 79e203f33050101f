// The interpreter's statements.

#include "graph/base/at_exit.hpp"
#include "graph/base/error.hpp"
#include "libpipeline/text/jinja/interpreter.hpp"
#include "libpipeline/text/jinja/loop.hpp"
#include "libpipeline/text/jinja/operators.hpp"
#include "libpipeline/text/jinja/printing.hpp"

namespace stagewise::text::jinja {

Text Interpreter::render(const Block& root) {
  Text out;
  with_context([&] { return fmt::format("line {}: ", line_); },
               [&] { execute(root, *open_scope(nullptr, root), out); });
  return out;
}

std::shared_ptr<Interpreter::Scope> Interpreter::open_scope(const Scope* outer,
                                                            const Block& block) {
  auto scope = std::allocate_shared<Scope>(Counted<Scope>());
  scope->outer = outer;
  for (const std::string_view name : block.hidden) {
    scope->variables[name] = Value::undefined(Value(name));
  }
  return scope;
}

void Interpreter::assign(const Expression& target, const Value& value, Scope& scope) {
  spend();
  if (target.form == Expression::Form::Variable) {
    scope.variables[target.name()] = value;
    return;
  }
  const Value parts = value.iterated();
  if (parts.items().size() != target.operands.size()) {
    fail("cannot unpack {} values into {} variables", parts.items().size(), target.operands.size());
  }
  for (std::size_t index = 0; index < target.operands.size(); ++index) {
    assign(target.operands[index], parts.items()[index], scope);
  }
}

Interpreter::Flow Interpreter::execute(const Block& block, Scope& scope, Text& out) {
  const Level level(depth_, most_recursion, "macros, blocks and operations");
  const int outer_line = line_;
  Flow flow = Flow::Next;
  for (auto next = block.statements.begin(); next != block.statements.end() && flow == Flow::Next;
       ++next) {
    line_ = next->line;
    spend();
    flow = execute(*next, scope, out);
  }
  line_ = outer_line;
  return flow;
}

Interpreter::Flow Interpreter::execute(const Statement& statement, Scope& scope, Text& out) {
  switch (statement.form) {
    case Statement::Form::Output:
      out.append(to_string(evaluate(statement.expressions[0], scope)).text());
      break;
    case Statement::Form::Set:
      execute_set(statement.target, evaluate(statement.expressions[0], scope), scope);
      break;
    case Statement::Form::Macro:
      define_macro(statement, scope);
      break;
    case Statement::Form::If:
      return execute_if(statement, scope, out);
    case Statement::Form::For:
      return execute_for(statement, scope, out);
    case Statement::Form::SetBlock:
    case Statement::Form::Filter:
      return execute_captured(statement, scope, out);
    case Statement::Form::Break:
      return Flow::Break;
    case Statement::Form::Continue:
      return Flow::Continue;
  }
  return Flow::Next;
}

Interpreter::Flow Interpreter::execute_if(const Statement& statement, Scope& scope, Text& out) {
  for (std::size_t index = 0; index < statement.blocks.size(); ++index) {
    if (index == statement.expressions.size() ||
        evaluate(statement.expressions[index], scope).is_true()) {
      return execute(statement.blocks[index], scope, out);
    }
  }
  return Flow::Next;
}

Interpreter::Flow Interpreter::execute_for(const Statement& statement, Scope& scope, Text& out) {
  const Value source = evaluate(statement.expressions[0], scope).iterated();
  Loop::Condition condition;
  if (statement.expressions.size() > 1) {
    condition = [&](const Value& item) {
      const auto inner = open_scope(&scope, {});
      assign(statement.target, item, *inner);
      return evaluate(statement.expressions[1], *inner).is_true();
    };
  }
  const auto loop = std::allocate_shared<Loop>(Counted<Loop>(), source, std::move(condition));
  const AtExit closing([&] { loop->close(); });
  const Value loop_variable = Value::of_loop(loop, source);

  // Jinja runs the `else` block unless some turn has reached the end of the body.
  bool has_finished_turn = false;
  for (Flow flow = Flow::Next; flow != Flow::Break && loop->advance();) {
    const auto inner = open_scope(&scope, statement.blocks[0]);
    inner->variables["loop"] = loop_variable;
    assign(statement.target, loop->item(), *inner);
    flow = execute(statement.blocks[0], *inner, out);
    has_finished_turn |= flow == Flow::Next;
  }
  if (has_finished_turn || statement.blocks.size() == 1) {
    return Flow::Next;
  }
  return execute(statement.blocks[1], *open_scope(&scope, statement.blocks[1]), out);
}

Interpreter::Flow Interpreter::execute_captured(const Statement& statement, Scope& scope,
                                                Text& out) {
  const auto inner = open_scope(&scope, statement.blocks[0]);
  Text captured;
  if (const Flow flow = execute(statement.blocks[0], *inner, captured); flow != Flow::Next) {
    return flow;
  }
  inner->captured = Value(std::move(captured));
  const Value filtered = evaluate(statement.expressions[0], *inner);
  if (statement.form == Statement::Form::SetBlock) {
    execute_set(statement.target, filtered, scope);
  } else {
    out.append(filtered.text());
  }
  return Flow::Next;
}

void Interpreter::execute_set(const Expression& target, const Value& value, Scope& scope) {
  if (target.form == Expression::Form::Attribute) {
    set_entry(evaluate(target.operands[0], scope).namespace_entries(), target.value, value);
  } else {
    assign(target, value, scope);
  }
}

void Interpreter::define_macro(const Statement& macro, Scope& scope) {
  const auto call = [this, &macro, home = scope.weak_from_this()](const Arguments& arguments) {
    if (home.expired()) {
      fail("calling the macro {} after the end of its block is not supported",
           quote(macro.target.name()));
    }
    return call_macro(macro, *home.lock(), arguments);
  };
  assign(macro.target, Value::of_function(call), scope);
}

Value Interpreter::call_macro(const Statement& macro, const Scope& home,
                              const Arguments& arguments) {
  const auto names = mapped(macro.parameters, [](const Value& name) { return name.text().view(); });
  const auto given = within("macro", macro.target.name(), [&] { return arguments.bind(names); });
  const auto scope = open_scope(&home, macro.blocks[0]);
  for (std::size_t index = 0; index < names.size(); ++index) {
    scope->variables[names[index]] =
        given[index].value_or(Value::undefined(macro.parameters[index]));
  }
  const std::size_t first_default = names.size() - macro.expressions.size();
  for (std::size_t index = first_default; index < names.size(); ++index) {
    if (!given[index]) {
      scope->variables[names[index]] = evaluate(macro.expressions[index - first_default], *scope);
    }
  }
  Text out;
  execute(macro.blocks[0], *scope, out);
  return Value(std::move(out));
}

}  // namespace stagewise::text::jinja
