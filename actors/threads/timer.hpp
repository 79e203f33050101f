#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

namespace stagewise {

/// Calls functions at set times, on a thread that it starts when first needed. Unlike CAF's delayed
/// messages they can be withdrawn, and they do not wait for a busy actor.
class Alarms {
 public:
  using Time = std::chrono::steady_clock::time_point;
  using Key = std::pair<Time, std::uint64_t>;

  Alarms() = default;
  Alarms(const Alarms&) = delete;
  Alarms& operator=(const Alarms&) = delete;
  /// Waits for the one that is ringing, and drops the rest.
  ~Alarms();

  /// Starts the thread unless it runs, or throws. Call it before a `set` that must not fail.
  void prepare();
  /// `ring` must not throw.
  Key set(Time time, std::function<void()> ring);
  void set_now(std::function<void()> ring) { set(Time(), std::move(ring)); }
  /// Never waits, so the alarm may be ringing already.
  void withdraw(const Key& key);

 private:
  void serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<Key, std::function<void()>> alarms_;
  std::uint64_t count_ = 0;
  bool is_closing_ = false;
  std::thread thread_;
};

}  // namespace stagewise
