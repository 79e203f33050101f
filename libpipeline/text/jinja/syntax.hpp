#pragma once

#include "libpipeline/text/jinja/value.hpp"

/// A parsed template, which the parser makes and the interpreter runs.
namespace stagewise::text::jinja {

struct Expression {
  /// The comments list the operands.
  enum class Form : std::uint8_t {
    Constant,
    Variable,
    List,
    Tuple,
    Dict,       ///< Keys and values in turn.
    Attribute,  ///< The object.
    Item,       ///< The object and the key.
    Slice,      ///< The object, start, stop and step.
    Call,       ///< The function, and its arguments.
    Filter,     ///< The subject, and the arguments.
    Test,       ///< Likewise.
    Captured,   ///< None. It is the output of a block, as the subject of that block's filters.
    Not,
    Sign,
    And,
    Or,
    Arithmetic,
    Comparison,   ///< Two or more, as in `a < b <= c`.
    Conditional,  ///< The condition, the value if it is true, and the value if not.
  };

  Form form = Form::Constant;
  int line = 0;
  /// The levels of operands below this one. It is bounded, so that walks may recurse.
  int height = 0;
  /// A constant's value; or the name of the variable, attribute, filter, test or operator.
  Value value;
  std::vector<Expression> operands;
  /// The names of the last arguments of a call, or the operators of a comparison.
  std::vector<Value> labels;

  std::string_view name() const { return value.text().view(); }
};

struct Statement;

struct Block {
  std::vector<Statement> statements;
  /// Variables that are undefined at the start of the block. See `resolve_scopes`.
  std::vector<std::string_view> hidden;
};

struct Statement {
  /// The comments list the expressions, and after a semicolon the blocks.
  enum class Form : std::uint8_t {
    Output,    ///< The value.
    If,        ///< The conditions; a block for each, and perhaps one for `else`.
    For,       ///< The sequence and perhaps a condition; the body, and perhaps one for `else`.
    Set,       ///< The value.
    SetBlock,  ///< The filters; the body.
    Filter,    ///< The filters; the body. `generation` is one without filters.
    Macro,     ///< The defaults of the last parameters; the body.
    Break,
    Continue,
  };

  Form form = Form::Output;
  int line = 0;
  /// What is assigned to: a variable, a tuple of targets, or an attribute of a namespace.
  Expression target;
  std::vector<Expression> expressions;
  std::vector<Block> blocks;
  std::vector<Value> parameters;
};

/// Errors name the line.
Block parse(std::string_view source);

/// Fills in `Block::hidden`. Where a scope's first mention of a variable is an unconditional
/// assignment, and no scope around it mentions that variable, Jinja hides the caller's value from
/// the start. Inner scopes that run before the assignment see the difference.
void resolve_scopes(Block& root);

}  // namespace stagewise::text::jinja
