#pragma once

#include <functional>
#include <optional>

#include "libpipeline/text/jinja/text.hpp"

/// The values that a template computes with. They behave as Python's do.
namespace stagewise::text::jinja {

enum class Kind : std::uint8_t {
  Undefined,
  None,
  Bool,
  Integer,
  Float,
  String,
  /// What the filters `safe` and `escape` return. `+` escapes the string that it adds to one.
  Markup,
  List,
  Tuple,
  Range,
  /// A dict's keys, values or items.
  View,
  /// What filters such as `map` return. It is always true, has no length, and can be read once.
  Generator,
  Dict,
  Namespace,
  Loop,
  /// A macro, a global function, or a method with its object.
  Function,
};

class Value;
class Loop;
struct Arguments;

using Items = CountedVector<Value>;
/// Keys and values, in the order of their insertion.
using Entries = CountedVector<std::pair<Value, Value>>;
using Function = std::function<Value(const Arguments&)>;

/// Cheap to copy. Only a namespace's entries and a loop's position ever change.
class Value {
 public:
  Value() = default;
  explicit Value(Text text, Kind kind = Kind::String);
  explicit Value(std::string_view text) : Value(Text(text)) {}
  explicit Value(Items items, Kind kind = Kind::List);
  explicit Value(Entries entries);

  /// Errors will name `key`, which is what was looked up in vain.
  static Value undefined(const Value& key);
  static Value none() { return {Kind::None, 0}; }
  static Value of_bool(bool truth) { return {Kind::Bool, truth ? 1 : 0}; }
  static Value of_integer(std::int64_t number) { return {Kind::Integer, number}; }
  static Value of_float(double number);
  /// The caller keeps the entries alive, so namespaces that hold each other do not leak.
  static Value of_namespace(Entries& entries);
  /// `held` is the value that the object keeps alive, and counts towards its nesting.
  static Value of_loop(std::shared_ptr<Loop> loop, const Value& held);
  static Value of_function(Function function, const Value& held);
  static Value of_function(Function function) { return of_function(std::move(function), {}); }

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_string() const { return is(Kind::String) || is(Kind::Markup); }
  bool is_integral() const { return is(Kind::Bool) || is(Kind::Integer); }
  bool is_number() const { return is_integral() || is(Kind::Float); }
  /// A list, a tuple or a range.
  bool is_indexed() const { return kind_ >= Kind::List && kind_ <= Kind::Range; }
  bool has_items() const { return kind_ >= Kind::List && kind_ <= Kind::Generator; }
  bool is_true() const;
  /// Such as `a list` or `undefined "name"`.
  std::string description() const;

  // Each of these throws for a value of another kind.
  std::int64_t integer() const;
  double number() const;
  const Text& text() const;
  /// Refuses markup, on which Python's operations have rules of their own.
  const Text& plain_text() const;
  const Items& items() const;
  /// A dict's or a namespace's.
  const Entries& entries() const;
  Entries& namespace_entries() const;
  Loop& loop() const;
  const Function& function() const;

  /// What a `for` goes through: items, keys or characters. This uses up a generator.
  Value iterated() const;
  std::int64_t length() const;

 private:
  Value(Kind kind, std::int64_t integer) : kind_(kind), integer_(integer) {}

  void require(bool is_right, std::string_view expected) const;
  void nest(const Value& inner);

  Kind kind_ = Kind::Undefined;
  /// Bounded, so that printing, comparing and destroying a value may recurse.
  int nesting_ = 0;
  /// For a float, its bits.
  std::int64_t integer_ = 0;
  std::shared_ptr<void> object_;
};

/// The arguments of one call.
struct Arguments {
  Items positional;
  Entries named;

  /// Matches them to the parameters, of which the first `required` must be given.
  std::vector<std::optional<Value>> bind(const std::vector<std::string_view>& parameters,
                                         std::size_t required = 0) const;
};

/// For an optional argument: whether it is there and not `none`, and whether it is there and true.
inline bool is_given(const std::optional<Value>& argument) {
  return argument && !argument->is(Kind::None);
}
inline bool is_set(const std::optional<Value>& argument) {
  return argument && argument->is_true();
}

}  // namespace stagewise::text::jinja
