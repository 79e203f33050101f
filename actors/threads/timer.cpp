#include "actors/threads/timer.hpp"

#include <utility>  // Asio 1.74 needs it first.

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include "actors/threads/threads.hpp"

namespace stagewise {
namespace {

boost::asio::io_context& timer_loop() {
  // Never destroyed, since a static pipeline may still be draining when statics are.
  static auto* const loop = [] {
    auto context = std::make_unique<boost::asio::io_context>();
    const boost::asio::steady_timer first(*context);  // It opens the descriptors, which may fail.
    context->get_executor().on_work_started();
    start_thread([running = context.get()] { running->run(); }).detach();
    return context.release();
  }();
  return *loop;
}

}  // namespace

void start_timers() {
  timer_loop();
}

Timer call_at(Clock::time_point time, std::function<void()> function) {
  auto timer = std::make_shared<boost::asio::steady_timer>(timer_loop(), time);
  timer->async_wait([function = std::move(function)](const boost::system::error_code& withdrawn) {
    if (!withdrawn) {
      function();
    }
  });
  return timer;
}

void call_soon(std::function<void()> function) {
  boost::asio::post(timer_loop(), std::move(function));
}

}  // namespace stagewise
