#pragma once

#include "libpipeline/python/native/bindings.hpp"

/// Pipelines and requests as the Python package holds them.
namespace stagewise::python {

/// Stops one request, on its own or with all of its pipeline's.
class Stop {
 public:
  explicit Stop(const std::stop_token& of_pipeline) : link_(of_pipeline, [this] { request(); }) {}

  void request() { source_.request_stop(); }
  std::stop_token token() const { return source_.get_token(); }

 private:
  std::stop_source source_;
  std::stop_callback<std::function<void()>> link_;
};

/// A request that has been taken.
struct Ticket {
  /// The request is cancelled if a signal ends the wait.
  Tensors result();
  bool is_ready() const;

  std::shared_ptr<Stop> stop;
  /// Not valid for a request with a callback.
  std::future<Tensors> future;
};

/// A pipeline as Python holds it. It ends on a thread of its own, since that waits for stages which
/// may need the interpreter's lock, may be the very code that lets go of it, or may never return.
class Handle {
 public:
  explicit Handle(Pipeline pipeline);

  /// Throws once it has been released.
  std::shared_ptr<Pipeline> pipeline() const;

  /// `callback` gets the outputs and an exception, one of which is None. Without it, the ticket
  /// does. Unless it `may_block`, a request that must wait for room does so without its caller.
  Ticket submit(const Tensors& inputs, const nb::dict& options, Stream* stream, nb::handle callback,
                bool may_block);

  /// For a call that may wait for long. If a signal ends the wait, it goes on in the background.
  void call_interruptibly(std::function<void(Pipeline&)> work) const;
  /// Takes no more requests, and waits for those under way.
  void close();
  /// Those under way, and any later ones.
  void cancel_all() { stop_.request_stop(); }
  void release() { pipeline_.reset(); }
  bool is_released() const { return !pipeline_; }
  /// Releases it without ending it, in a child process that lacks its threads.
  void leak() { new std::shared_ptr<Pipeline>(std::move(pipeline_)); }
  /// After `release`: whether all is freed within that time.
  bool wait_until_freed(double seconds) const;

 private:
  std::stop_source stop_;
  std::shared_future<void> freed_;
  std::shared_ptr<Pipeline> pipeline_;
};

}  // namespace stagewise::python
