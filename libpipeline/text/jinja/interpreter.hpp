#pragma once

#include "libpipeline/text/jinja/builtins.hpp"
#include "libpipeline/text/jinja/syntax.hpp"

namespace stagewise::text::jinja {

/// Renders a parsed template once. evaluate.cpp has its expressions, and execute.cpp its
/// statements.
class Interpreter : NonCopyable {
 public:
  /// The variables must outlive the interpreter.
  explicit Interpreter(const Entries& variables) : variables_(variables) {}

  /// Errors name the line.
  Text render(const Block& root);

 private:
  /// The variables of a template, a macro's call or one turn of a loop. Macros hold theirs weakly.
  struct Scope : std::enable_shared_from_this<Scope> {
    const Scope* outer = nullptr;
    std::map<std::string_view, Value, std::less<>,
             Counted<std::pair<const std::string_view, Value>>>
        variables;
    /// The block's output, for its filters.
    Value captured;
  };

  /// How a block has ended.
  enum class Flow : std::uint8_t { Next, Break, Continue };

  static std::shared_ptr<Scope> open_scope(const Scope* outer, const Block& block);
  static void assign(const Expression& target, const Value& value, Scope& scope);

  Flow execute(const Block& block, Scope& scope, Text& out);
  Flow execute(const Statement& statement, Scope& scope, Text& out);
  Flow execute_if(const Statement& statement, Scope& scope, Text& out);
  Flow execute_for(const Statement& statement, Scope& scope, Text& out);
  Flow execute_captured(const Statement& statement, Scope& scope, Text& out);
  void execute_set(const Expression& target, const Value& value, Scope& scope);
  void define_macro(const Statement& macro, Scope& scope);
  Value call_macro(const Statement& macro, const Scope& home, const Arguments& arguments);

  Value evaluate(const Expression& expression, const Scope& scope);
  Value evaluate_form(const Expression& expression, const Scope& scope);
  Value evaluate_operation(const Expression& expression, const Scope& scope);
  Value evaluate_call(const Expression& expression, const Scope& scope);
  Value evaluate_comparison(const Expression& expression, const Scope& scope);
  Value look_up(const Value& name, const Scope& scope);

  const Entries& variables_;
  Namespaces namespaces_;
  int depth_ = 0;
  /// That of the innermost node in progress. An error leaves it as it is.
  int line_ = 1;
};

}  // namespace stagewise::text::jinja
