#pragma once

#include <functional>
#include <mutex>
#include <thread>

/// Starting threads in a process that may have no room for them.
namespace stagewise {

/// Throws an `Error` that names the likely limits if the thread cannot start.
std::thread start_thread(std::function<void()> work);

/// CAF and TBB abort or hang when one of their threads cannot start. So this starts `count` threads
/// and one to spare, ends them again, and throws as `start_thread` does. Hold the lock while the
/// library starts its own, so that no other pipeline takes the room.
[[nodiscard]] std::unique_lock<std::mutex> make_room_for_threads(int count);

}  // namespace stagewise
