#pragma once

#include "libpipeline/text/jinja/value.hpp"

namespace stagewise::text::jinja {

/// The progress of a `for`, which its body sees as `loop`. The condition of `for x in xs if ...`
/// is tested as late as Jinja tests it, since the body may change its outcome.
class Loop {
 public:
  using Condition = std::function<bool(const Value&)>;

  /// `source` has items. The condition may be empty.
  Loop(Value source, Condition condition)
      : source_(std::move(source)), condition_(std::move(condition)) {}

  /// Goes to the next item, which at first is the first. False if there is none.
  bool advance();
  Value item() const { return accepted_[index_]; }
  /// Ends the use of the condition, whose variables are about to go.
  void close() { is_closed_ = true; }

  /// Such as `index0` or `last`.
  Value attribute(const Value& key);

 private:
  /// Tests items until one has that index, or none is left.
  bool reaches(std::int64_t index);
  std::int64_t length();

  Value source_;
  Condition condition_;
  Items accepted_;
  std::size_t tested_ = 0;
  std::int64_t index_ = -1;
  bool is_closed_ = false;
};

}  // namespace stagewise::text::jinja
