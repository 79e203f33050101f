#include "actors/admission/entrance.hpp"

namespace stagewise {
namespace {

/// How long a drain waits for a call whose request has been stopped. Most calls notice that in
/// time, and one that does not may never return.
constexpr std::chrono::seconds stop_grace{1};

/// A caller that a result has just woken submits while the lock is still held for that result.
/// It is free again sooner than a second sleep and wake would take.
std::unique_lock<std::mutex> lock_eagerly(std::mutex& mutex) {
  std::unique_lock lock(mutex, std::try_to_lock);
  if (!lock) {
    const Clock::time_point patience = Clock::now() + std::chrono::microseconds(5);
    while (!lock.try_lock() && Clock::now() < patience) {
    }
  }
  return lock ? std::move(lock) : std::unique_lock(mutex);
}

}  // namespace

/// Stops a request at its deadline or on its token. Its receiver holds it, so it goes when that
/// has been told. That happens under the entrance's lock, which its stop callback must never take.
class Entrance::Watch {
 public:
  Watch(Entrance& entrance, const Handle& entry, std::optional<Clock::time_point> deadline,
        const std::stop_token& stop)
      : alarms_(entrance.alarms_) {
    const std::weak_ptr<Request> job = entry->request.job;
    const auto tell = [&entrance, weak = std::weak_ptr(entry)] { entrance.interrupt(weak); };
    if (deadline) {
      if (*deadline <= Clock::now()) {
        entry->request.job->progress.time_out();
      }
      alarm_ = alarms_.set(*deadline, [job, tell] {
        if (const auto alive = job.lock()) {
          alive->progress.time_out();
        }
        tell();
      });
    }
    on_stop_.emplace(stop, [this, held = entry->request.job, tell] {
      held->progress.cancel();
      alarms_.set_now(tell);
    });
  }
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() {
    if (alarm_) {
      alarms_.withdraw(*alarm_);
    }
  }

 private:
  Alarms& alarms_;
  std::optional<Alarms::Key> alarm_;
  std::optional<std::stop_callback<std::function<void()>>> on_stop_;
};

/// Apart from the entrance, which a callback may destroy.
struct Entrance::Escaped {
  void keep_current() {
    const std::lock_guard lock(mutex);
    exception = exception ? exception : std::current_exception();
  }

  std::mutex mutex;
  std::exception_ptr exception;
};

template <typename Change>
void Entrance::update(const Change& change) {
  const auto lock = lock_eagerly(mutex_);
  change();
  admit_all();
  changed_.notify_all();
}

Entrance::Entrance(const MakeExecutor& make_executor, std::shared_ptr<ComputePool> pool,
                   const Bounds& bounds)
    : budget_(std::make_shared<Budget>(bounds.bytes)),
      admission_(bounds.requests, *budget_),
      escaped_(std::make_shared<Escaped>()) {
  const auto end = [this](std::vector<Completion> completions) {
    update([&] {
      for (Completion& completion : completions) {
        admission_.end(std::move(completion));
      }
    });
  };
  const auto break_down = [this](Failure fault) {
    update([&] {
      admission_.end_all(fault_.emplace(std::move(fault)));
      for (auto& [entry, signal] : waiting_) {
        signal.notify_one();
      }
    });
  };
  executor_ = make_executor({std::move(pool), *budget_, bounds.requests, end, break_down});
}

Entrance::~Entrance() {  // NOLINT(bugprone-exception-escape)
  close();
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return waiting_.empty(); });
  budget_->forget(this);
}

void Entrance::require_taken(const Admission::Entry& entry) const {
  if (is_closed_) {
    throw Error("the pipeline is closed", ErrorKind::Closed);
  }
  if (entry.request.when_full == WhenFull::Refuse && !admission_.has_room(entry)) {
    throw Error("the pipeline is full", ErrorKind::Full, Fault::Runtime);
  }
}

void Entrance::submit(Submission request, std::optional<Clock::time_point> deadline,
                      const std::stop_token& stop) {
  if (executor_->runs_on_caller()) {
    request.order = Order::Completion;
    request.when_full = request.when_full == WhenFull::Refuse ? WhenFull::Refuse : WhenFull::Wait;
  }
  const auto entry = std::make_shared<Admission::Entry>(
      Admission::Entry{std::move(request), callbacks_.includes_this_thread()});
  Submission& entered = entry->request;

  std::unique_lock lock = lock_eagerly(mutex_);
  require_taken(*entry);
  // Alarms are set where nothing may throw: on a stop, and when bytes are given back.
  if (deadline || stop.stop_possible() || !admission_.has_room(*entry)) {
    alarms_.prepare();
  }
  if (deadline || stop.stop_possible()) {
    entered.receiver = [receiver = std::move(entered.receiver),
                        watch = std::make_shared<Watch>(*this, entry, deadline, stop)](
                           Outcome outcome) { receiver(std::move(outcome)); };
  }
  const bool is_stopped = entered.job->progress.is_stopped();
  if (entered.when_full == WhenFull::DropOldest && !is_stopped && !admission_.has_room(*entry) &&
      admission_.drop_oldest()) {
    executor_->sweep();
  }
  submitted_by_callbacks_ += entry->is_excused ? 1 : 0;
  admission_.arrive(entry);
  if (is_stopped) {
    admission_.interrupt(*entry);
  }
  admit_all();
  changed_.notify_all();
  const bool may_wait =
      entered.when_full == WhenFull::Wait || entered.when_full == WhenFull::Refuse;
  if (may_wait && !entry->number) {
    waiting_[entry.get()].wait(lock, [&] { return entry->number || !entered.receiver; });
    waiting_.erase(entry.get());
    changed_.notify_all();
  }
  if (auto start = handed_over_.extract(entry.get())) {
    lock.unlock();
    executor_->start(std::move(start.mapped()));
  }
}

void Entrance::admit_all() {
  for (bool is_watching = false;; is_watching = true) {
    while (const Handle entry = admission_.admit_next()) {
      wake_caller(*entry);
      if (std::optional<Start> start = prepare(*entry); start && executor_->runs_on_caller()) {
        handed_over_.emplace(entry.get(), std::move(*start));
      } else if (start) {
        executor_->start(std::move(*start));
      }
    }
    if (is_watching || !admission_.waits_for_bytes()) {
      return;
    }
    // Bytes are given back under all sorts of locks, so another thread acts on it.
    budget_->watch(this, [this] { alarms_.set_now([this] { update([] {}); }); });
  }
}

std::optional<Start> Entrance::prepare(Admission::Entry& entry) {
  Submission& request = entry.request;
  if (const auto* const failure = fault_ ? &*fault_ : std::get_if<Failure>(&request.inputs)) {
    Progress& progress = request.job->progress;
    admission_.end({*entry.number, progress.conclude() ? *failure : progress.reason()});
    return std::nullopt;
  }
  auto& inputs = std::get<Tensors>(request.inputs);
  Charge charge = budget_->charge(bytes_in(inputs));
  return Start{
      {{*entry.number}, request.job}, std::move(inputs), std::move(charge), request.stream};
}

void Entrance::interrupt(const std::weak_ptr<Admission::Entry>& entry) {
  update([&] {
    if (const Handle alive = entry.lock()) {
      last_stop_ = Clock::now();
      admission_.interrupt(*alive);
      wake_caller(*alive);
      executor_->sweep();
    }
  });
}

void Entrance::wake_caller(const Admission::Entry& entry) {
  if (const auto found = waiting_.find(&entry); found != waiting_.end()) {
    found->second.notify_one();
  }
}

Receiver Entrance::calling(std::function<void(Outcome)> callback) {
  callbacks_.prepare();  // The receiver is called under a lock, and must not throw.
  return [this, callback = std::move(callback)](Outcome ended) mutable {
    const auto* const outputs = std::get_if<Tensors>(&ended);
    Charge unread = budget_->charge_unread(outputs != nullptr ? *outputs : Tensors());
    callbacks_.post([budget = budget_, escaped = escaped_, callback = std::move(callback),
                     outcome = std::move(ended), charge = std::move(unread)]() mutable {
      charge.reset();
      try {
        callback(std::move(outcome));
      } catch (const Error& error) {
        // Being closed is how a chain of callbacks that submit comes to its end.
        if (error.kind() != ErrorKind::Closed) {
          escaped->keep_current();
        }
      } catch (...) {
        escaped->keep_current();
      }
    });
  };
}

void Entrance::drain() {
  update([this] { admission_.excuse_all(); });
  for (bool may_be_more = true; may_be_more;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return admission_.awaited() == 0; });
    changed_.wait_until(lock, last_stop_ + stop_grace,
                        [this] { return admission_.excused() == 0; });
    const std::uint64_t before = submitted_by_callbacks_;
    lock.unlock();
    callbacks_.wait_for_posted();
    lock.lock();
    may_be_more = submitted_by_callbacks_ != before;
  }
}

void Entrance::close() {
  update([this] { is_closed_ = true; });
  drain();
}

void Entrance::rethrow_from_callbacks() {
  const std::lock_guard lock(escaped_->mutex);
  if (const std::exception_ptr exception = std::exchange(escaped_->exception, nullptr)) {
    std::rethrow_exception(exception);
  }
}

std::size_t Entrance::in_flight() const {
  const std::lock_guard lock(mutex_);
  return admission_.open();
}

}  // namespace stagewise
