#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "graph/base/non_copyable.hpp"

/// Bounds on what a template may cost, since templates come from strangers. Every part of the
/// interpreter reports its work here.
namespace stagewise::text::jinja {

// docs/chat-templates.md lists the same figures.
inline constexpr std::size_t most_source_bytes = std::size_t{1} << 20;
inline constexpr std::size_t most_text_bytes = std::size_t{16} << 20;
inline constexpr std::int64_t most_memory_bytes = std::int64_t{256} << 20;
inline constexpr std::int64_t most_steps = 20'000'000;
/// Jinja's sandbox has the same bound.
inline constexpr std::int64_t most_range_items = 100'000;
/// Blocks and brackets in the source, and lists and dicts in a value.
inline constexpr int most_nesting = 64;
/// Blocks and operations in progress at once, through all calls of macros.
inline constexpr int most_recursion = 400;

/// Limits the steps and the memory that this thread takes for templates, while it exists.
class Budget : NonCopyable {
 public:
  explicit Budget(std::int64_t steps = most_steps);
  ~Budget();

 private:
  friend void spend(std::size_t steps);
  friend void hold_memory(std::size_t bytes);
  friend void release_memory(std::size_t bytes);

  Budget* outer_;
  std::int64_t steps_allowed_;
  std::int64_t steps_ = 0;
  std::int64_t bytes_ = 0;
};

/// Each of these counts against the thread's `Budget`, if it has one, and throws past the limit.
void spend(std::size_t steps = 1);
void hold_memory(std::size_t bytes);
void release_memory(std::size_t bytes);

/// For one pass over a string.
inline void spend_on_bytes(std::size_t bytes) {
  spend(1 + bytes / 32);
}

/// An allocator whose memory counts against the budget.
template <typename T>
struct Counted {
  using value_type = T;

  Counted() = default;
  template <typename Other>
  // NOLINTNEXTLINE(google-explicit-constructor): containers convert allocators implicitly.
  Counted(const Counted<Other>& /*other*/) {}

  T* allocate(std::size_t count) {
    hold_memory(count * sizeof(T));
    return std::allocator<T>().allocate(count);
  }
  void deallocate(T* memory, std::size_t count) {
    release_memory(count * sizeof(T));
    std::allocator<T>().deallocate(memory, count);
  }
  bool operator==(const Counted&) const = default;
};

template <typename T>
using CountedVector = std::vector<T, Counted<T>>;

/// One level of a recursion, which `depth` counts. Past `most` it throws, and names `what` nests.
class Level : NonCopyable {
 public:
  Level(int& depth, int most, const char* what);
  ~Level() { --depth_; }

 private:
  int& depth_;
};

}  // namespace stagewise::text::jinja
