#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "actors/request/priority.hpp"
#include "graph/backend/value.hpp"

/// The bound on the bytes of values that are under way.
namespace stagewise {

/// Bytes count against a budget for as long as a copy of their charge exists.
using Charge = std::shared_ptr<const void>;

std::int64_t bytes_in(const Tensor& tensor);
std::int64_t bytes_in(const Value& value);
std::int64_t bytes_in(const std::vector<Value>& values);
std::int64_t bytes_in(const Tensors& tensors);

/// The bytes that a pipeline holds, and what may start in view of them. Any thread may use it, and
/// a `shared_ptr` must own it.
///
/// When it is spent, only the `Oldest` requests may grow, so a full pipeline always moves. Even
/// those wait while unread results alone fill it, unless someone waits who cannot read them. The
/// bytes of lower priorities do not count against a request, as far as `Holdings` says.
///
/// Several budgets may draw on one limit. Each then still lets one request in and through, so that
/// no pipeline can stall another.
class Budget : public std::enable_shared_from_this<Budget> {
 public:
  /// The numbers of two requests under way, which may be the same.
  struct Oldest {
    /// Any other request may have to wait for it, in a stream.
    std::uint64_t of_all = 0;
    std::uint64_t of_highest_priority = 0;
  };

  /// Those of this process that have the same `name` share the limit of the first, unless the name
  /// is empty.
  explicit Budget(std::int64_t limit, const std::string& name = "");

  /// What keeping a result counts as. It is never 0, which bounds the number of tiny ones too.
  static std::int64_t cost_of(const Tensors& outputs);

  Charge charge(std::int64_t bytes, int priority);
  /// For a result that only waits for its reader.
  Charge charge_unread(const Tensors& outputs, int priority);

  std::int64_t limit() const { return shared_->limit; }
  /// By this budget alone.
  std::int64_t used() const { return used_; }

  /// Whether a request with inputs of that size may enter. `is_alone` if none that counts against
  /// it is under way, and `is_excused` if unread results must not hold it up.
  bool admits(std::int64_t bytes, int priority, bool is_alone, bool is_excused) const;

  /// Whether a run that gives more bytes than it takes may start.
  bool lets_grow(const Rank& request) const;
  /// Whether unread results hold up even the oldest request of that priority.
  bool waits_for_reader(int priority) const;
  void set_oldest(const Oldest& oldest, bool is_excused);

  /// Calls `wake` once, at the next change that may allow more. It is called under a lock, and must
  /// only pass word on. To miss nothing, ask again after this call.
  void watch(const void* watcher, std::function<void()> wake);

 private:
  class Held;

  struct Shared {
    std::int64_t limit = 0;
    Holdings used;
    std::atomic<bool> is_watched = false;
    std::mutex mutex;
    std::map<const void*, std::function<void()>> watchers;
  };

  void wake_watchers();

  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  std::atomic<std::int64_t> used_ = 0;
  /// A part of `used_`.
  Holdings unread_;
  std::atomic<std::uint64_t> oldest_ = 0;
  std::atomic<std::uint64_t> oldest_of_highest_ = 0;
  std::atomic<bool> oldest_is_excused_ = false;
};

}  // namespace stagewise
