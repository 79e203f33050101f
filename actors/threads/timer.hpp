#pragma once

#include <chrono>
#include <functional>
#include <memory>

/// The process's timers, which share one thread. Unlike CAF's delayed messages they can be
/// withdrawn, and they do not wait for a busy actor. A timer's function must only pass word on, and
/// must not throw.
namespace stagewise {

using Clock = std::chrono::steady_clock;

/// Dropping its last copy withdraws the call. That never waits, so the call may be under way.
using Timer = std::shared_ptr<void>;

/// Starts the thread unless it runs, or throws. After that, the other two cannot fail.
void start_timers();

[[nodiscard]] Timer call_at(Clock::time_point time, std::function<void()> function);
/// For a caller that holds a lock which `function` needs.
void call_soon(std::function<void()> function);

}  // namespace stagewise
