#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <optional>
#include <thread>

#include "graph/base/non_copyable.hpp"

namespace caf {
class actor_system;         // NOLINT(readability-identifier-naming)
class actor_system_config;  // NOLINT(readability-identifier-naming)
}  // namespace caf

/// The thread that owns a network's CAF actor system.
namespace stagewise {

/// An actor system on a thread of its own. It hangs in its destructor unless the thread that made
/// it, and that alone, spawns on it and destroys it. Other threads only ever call `anon_send`.
class ActorThread : NonCopyable {
 public:
  using Configure = std::function<void(caf::actor_system_config&)>;

  /// Both are called on that thread, and `configure` is kept for as long as the system. This waits
  /// for `start`, which must not throw once it has spawned.
  ActorThread(Configure configure, const std::function<void(caf::actor_system&)>& start);
  /// Waits for the actors, which must have been told to end, and whose handles must be gone.
  ~ActorThread();

  /// Makes the destructor wait only that long, and then leave the thread to end by itself.
  void abandon_after(std::chrono::milliseconds patience) { patience_ = patience; }

 private:
  std::promise<void> stop_;
  std::future<void> has_ended_;
  std::optional<std::chrono::milliseconds> patience_;
  std::thread thread_;
};

}  // namespace stagewise
