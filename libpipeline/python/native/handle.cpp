#include "libpipeline/python/native/handle.hpp"

#include "actors/threads/thread_pool.hpp"
#include "libpipeline/python/native/options.hpp"

namespace stagewise::python {
namespace {

/// Not the pool for calls: at the limit on threads, ending a pipeline must not wait behind the very
/// calls that it waits for.
ThreadPool& background() {
  static auto* const pool = new ThreadPool({});
  return *pool;
}

std::future<void> in_background(std::function<void()> work) {
  const auto task = std::make_shared<std::packaged_task<void()>>(std::move(work));
  std::future<void> end = task->get_future();
  background().post([task] { (*task)(); });
  return end;
}

Callback calling(Held callback, std::shared_ptr<Stop> stop) {
  return [callback = std::move(callback), stop = std::move(stop)](const Result& result) {
    const Locked locked;
    call(callback, result.error ? nb::make_tuple(nb::none(), exception_for(*result.error))
                                : nb::make_tuple(result.outputs, nb::none()));
  };
}

/// Only the main thread handles signals. Where it has to wait for room, another does so for it.
template <typename Submit>
void submit_interruptibly(const Submit& submit, RequestOptions options, Stop& stop) {
  const WhenFull asked = options.when_full;
  try {
    options.when_full = asked == WhenFull::Wait ? WhenFull::Refuse : asked;
    const Unlocked unlocked;
    return submit(options);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Full || asked != WhenFull::Wait) {
      throw;
    }
  }
  options.when_full = WhenFull::Wait;
  if (!is_main_thread()) {
    const Unlocked unlocked;
    return submit(options);
  }
  std::future<void> taken = in_background([&] { submit(options); });
  try {
    wait_for(taken);
  } catch (const nb::python_error&) {
    const Unlocked unlocked;
    stop.request();
    taken.wait();
    throw;
  }
  taken.get();
}

}  // namespace

Tensors Ticket::result() {
  try {
    wait_for(future);
  } catch (const nb::python_error&) {
    stop->request();
    throw;
  }
  release_dropped();
  return future.get();
}

bool Ticket::is_ready() const {
  return future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

Handle::Handle(Pipeline pipeline) {
  background();  // Its first thread starts now, while that may still fail.
  const auto freed = std::make_shared<std::promise<void>>();
  freed_ = freed->get_future();
  pipeline_ =
      std::shared_ptr<Pipeline>(new Pipeline(std::move(pipeline)), [freed](const Pipeline* last) {
        in_background([last, freed] {
          delete last;
          freed->set_value();
        });
      });
}

std::shared_ptr<Pipeline> Handle::pipeline() const {
  if (!pipeline_) {
    throw Error("the pipeline is closed", ErrorKind::Closed);
  }
  return pipeline_;
}

Ticket Handle::submit(const Tensors& inputs, const nb::dict& options, Stream* stream,
                      nb::handle callback, bool may_block) {
  release_dropped();
  Ticket ticket{std::make_shared<Stop>(stop_.get_token())};
  RequestOptions asked = request_options(options);
  asked.stop = ticket.stop->token();
  asked.stream = stream;
  if (!may_block && asked.when_full == WhenFull::Wait) {
    asked.when_full = WhenFull::Enqueue;
  }
  const Callback report = callback.is_none() ? Callback() : calling(hold(callback), ticket.stop);
  const auto submit = [&, target = pipeline()](const RequestOptions& how) {
    if (report) {
      target->submit(inputs, report, how);
    } else {
      ticket.future = target->submit(inputs, how);
    }
  };
  submit_interruptibly(submit, std::move(asked), *ticket.stop);
  return ticket;
}

void Handle::call_interruptibly(std::function<void(Pipeline&)> work) const {
  std::future<void> end = in_background([held = pipeline(), work = std::move(work)]() mutable {
    work(*std::exchange(held, nullptr));
  });
  wait_for(end);
  end.get();
}

void Handle::close() {
  // The task outlasts its run, and must not keep the pipeline for that long.
  wait_for(in_background([held = pipeline()]() mutable { std::exchange(held, nullptr)->close(); }));
}

bool Handle::wait_until_freed(double seconds) const {
  std::future_status status{};
  {
    const Unlocked unlocked;
    status = freed_.wait_for(std::chrono::duration<double>(seconds));
  }
  release_dropped();
  return status == std::future_status::ready;
}

}  // namespace stagewise::python
