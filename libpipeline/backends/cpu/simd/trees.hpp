#pragma once

#include <array>
#include <cstdint>
#include <span>

/// The vector routine that takes many rows down one small decision tree.
namespace stagewise::cpu {

/// Is added to a node's number wherever that stands for a leaf.
inline constexpr std::uint32_t leaf_mark = 1U << 31;

/// Every test as `low <= x && x <= high`. A leaf has in the bits of those two where its weights
/// start and how many they are.
struct FlatNode {
  float low;
  float high;
  std::uint32_t feature : 31;
  /// Whether NaN counts as within the range.
  std::uint32_t holds_missing : 1;
  /// Outside the range, and within it.
  std::array<std::uint32_t, 2> next;
};

struct TreeRoutines {
  std::int64_t lanes;
  /// How many rows `find_leaves` takes.
  std::int64_t rows;
  /// Makes each of `tests` for all rows, whether they get there or not. A parent comes before its
  /// children in that list. `columns` has the rows' values of one feature after another.
  void (*find_leaves)(const FlatNode* nodes, std::uint32_t root,
                      std::span<const std::uint32_t> tests, const float* columns,
                      std::int32_t* leaves);
};

TreeRoutines tree_routines();

}  // namespace stagewise::cpu
