#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

/// Typed indices, and the tables that they index.
namespace stagewise {

/// A position in one kind of table. It converts neither from an integer nor from another kind.
template <typename Kind>
class Index {
 public:
  /// An absent index, such as an optional input that was left out.
  constexpr Index() = default;
  constexpr explicit Index(std::size_t position) : value_(static_cast<std::uint32_t>(position)) {}

  constexpr explicit operator bool() const { return value_ != absent; }
  constexpr std::size_t position() const { return value_; }
  friend constexpr auto operator<=>(Index, Index) = default;

 private:
  static constexpr std::uint32_t absent = std::numeric_limits<std::uint32_t>::max();
  std::uint32_t value_ = absent;
};

using OperandIndex = Index<struct OperandKind>;
using OperationIndex = Index<struct OperationKind>;
using SubgraphIndex = Index<struct SubgraphKind>;

/// The indices from 0 up to a count, for range-based loops.
template <typename IndexType>
struct IndexRange {
  struct Iterator {
    std::size_t position;
    IndexType operator*() const { return IndexType(position); }
    void operator++() { ++position; }
    bool operator==(const Iterator&) const = default;
  };

  Iterator begin() const { return {0}; }
  Iterator end() const { return {count}; }

  std::size_t count;
};

/// A vector that only its own kind of index can address.
template <typename IndexType, typename T>
class Table {
 public:
  Table() = default;
  explicit Table(std::size_t size) : rows_(size) {}
  Table(std::size_t size, const T& value) : rows_(size, value) {}

  IndexType add(T row) {
    rows_.push_back(std::move(row));
    return IndexType(rows_.size() - 1);
  }

  void reserve(std::size_t size) { rows_.reserve(size); }

  decltype(auto) operator[](IndexType index) { return rows_[index.position()]; }
  decltype(auto) operator[](IndexType index) const { return rows_[index.position()]; }

  /// For serialising.
  std::vector<T>& rows() { return rows_; }
  std::size_t size() const { return rows_.size(); }
  IndexRange<IndexType> indices() const { return {rows_.size()}; }
  auto begin() { return rows_.begin(); }
  auto end() { return rows_.end(); }
  auto begin() const { return rows_.begin(); }
  auto end() const { return rows_.end(); }

 private:
  std::vector<T> rows_;
};

}  // namespace stagewise
