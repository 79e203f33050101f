#include "actors/admission/entrance.hpp"

#include <thread>

#include "actors/threads/one_thread.hpp"

namespace stagewise {
namespace {

constexpr std::chrono::microseconds time_to_wake{25};

/// A longer request gains little by running on its caller's thread, and would take a core beyond
/// those of the pool for that long.
constexpr std::chrono::milliseconds longest_on_caller{1};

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

/// What timers and callbacks hold, since they may outlast the entrance.
struct Entrance::Remnant {
  void keep_current_exception() {
    const std::lock_guard lock(mutex);
    escaped = escaped ? escaped : std::current_exception();
  }

  void if_alive(const std::function<void(Entrance&)>& work) {
    const std::lock_guard lock(mutex);
    if (entrance != nullptr) {
      work(*entrance);
    }
  }

  std::mutex mutex;
  Entrance* entrance = nullptr;
  /// The first exception that has left a callback.
  std::exception_ptr escaped;
};

/// Stops a request at its deadline or on its token. Its receiver holds it, so it goes when that
/// has been told. That happens under the entrance's lock, which its stop callback must never take.
class Entrance::Watch {
 public:
  Watch(const std::shared_ptr<Remnant>& remnant, const Handle& entry,
        std::optional<Clock::time_point> deadline, const std::stop_token& stop) {
    const std::shared_ptr<Request>& request = entry->submission.request;
    const auto tell = [remnant, weak = std::weak_ptr(entry)] {
      remnant->if_alive([&](Entrance& entrance) { entrance.interrupt(weak); });
    };
    if (deadline) {
      if (*deadline <= Clock::now()) {
        request->progress.time_out();
      }
      timer_ = call_at(*deadline, [weak = std::weak_ptr(request), tell] {
        if (const auto alive = weak.lock()) {
          alive->progress.time_out();
        }
        tell();
      });
    }
    on_stop_.emplace(stop, [request, tell] {
      request->progress.cancel();
      call_soon(tell);
    });
  }

 private:
  Timer timer_;
  std::optional<std::stop_callback<std::function<void()>>> on_stop_;
};

template <typename Change>
void Entrance::update(const Change& change) {
  const auto lock = lock_eagerly(mutex_);
  change();
  admit_all();
  changed_.notify_all();
}

Entrance::Entrance(const MakeExecutor& make_executor, std::shared_ptr<ComputePool> pool,
                   std::shared_ptr<Budget> budget)
    : budget_(std::move(budget)), admission_(*budget_), remnant_(std::make_shared<Remnant>()) {
  remnant_->entrance = this;
  const auto end = [this](std::vector<Completion> completions) {
    update([&] {
      for (Completion& completion : completions) {
        admission_.end(std::move(completion));
      }
    });
    ++ends_;
  };
  const auto break_down = [this](Failure fault) {
    update([&] {
      admission_.end_all(fault_.emplace(std::move(fault)));
      for (auto& [entry, signal] : waiting_) {
        signal.notify_one();
      }
    });
  };
  executor_ = make_executor({std::move(pool), budget_, end, break_down});
}

Entrance::~Entrance() {  // NOLINT(bugprone-exception-escape)
  close();
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return waiting_.empty(); });
  lock.unlock();
  remnant_->if_alive([this](Entrance&) { remnant_->entrance = nullptr; });
}

void Entrance::set_limit(std::size_t requests) {
  update([&] { admission_.set_limit(requests); });
}

void Entrance::require_taken(const Admission::Entry& entry) {
  if (is_closed_) {
    admission_.note_refusal(ErrorKind::Closed);
    throw Error("the pipeline is closed", ErrorKind::Closed);
  }
  if (entry.submission.when_full == WhenFull::Refuse && !admission_.has_room(entry)) {
    admission_.note_refusal(ErrorKind::Full);
    throw Error("the pipeline is full", ErrorKind::Full, Fault::Runtime);
  }
}

Executor& Entrance::executor_for(const Admission::Entry& entry) const {
  const Submission& submission = entry.submission;
  const Clock::duration last = admission_.last_latency();
  const bool may_be_short = last < longest_on_caller || last == Clock::duration::max();
  const bool is_short_and_alone = submission.is_blocking &&
                                  submission.when_full == WhenFull::Wait &&
                                  admission_.open() == 0 && may_be_short;
  const bool suits_caller =
      is_short_and_alone || (submission.is_brief && admission_.has_room(entry));
  Executor* const shortcut = suits_caller && submission.request->version
                                 ? executor_->shortcut_for(*submission.request)
                                 : nullptr;
  return shortcut != nullptr ? *shortcut : *executor_;
}

void Entrance::submit(Submission request, std::optional<Clock::time_point> deadline,
                      const std::stop_token& stop) {
  if (executor_->runs_on_caller()) {
    request.order = Order::Completion;
    request.when_full = request.when_full == WhenFull::Refuse ? WhenFull::Refuse : WhenFull::Wait;
  }
  const auto entry = std::make_shared<Admission::Entry>(
      Admission::Entry{std::move(request), callbacks_.includes_this_thread()});
  Submission& submission = entry->submission;

  std::unique_lock lock = lock_eagerly(mutex_);
  require_taken(*entry);
  Executor& executor = executor_for(*entry);
  entry->runs_on_caller = executor.runs_on_caller();
  if (deadline || stop.stop_possible()) {
    submission.receiver = [receiver = std::move(submission.receiver),
                           watch = std::make_shared<Watch>(remnant_, entry, deadline, stop)](
                              Outcome&& outcome) { receiver(std::move(outcome)); };
  }
  const bool is_stopped = submission.request->progress.is_stopped();
  if (submission.when_full == WhenFull::DropOldest && !is_stopped && !admission_.has_room(*entry) &&
      admission_.drop_oldest(submission.priority)) {
    executor_->sweep();
  }
  submitted_by_callbacks_ += entry->is_excused ? 1 : 0;
  admission_.arrive(entry);
  if (is_stopped) {
    admission_.interrupt(*entry);
  }
  admit_all();
  changed_.notify_all();
  const bool may_wait = entry->runs_on_caller || submission.when_full == WhenFull::Wait ||
                        submission.when_full == WhenFull::Refuse;
  if (may_wait && !entry->number) {
    waiting_[entry.get()].wait(lock, [&] { return entry->number || !submission.receiver; });
    waiting_.erase(entry.get());
    changed_.notify_all();
  }
  if (auto start = handed_over_.extract(entry.get())) {
    const OneThread scope(submission.is_brief);
    lock.unlock();
    executor.start(std::move(start.mapped()));
  } else if (admission_.open() == 1 && admission_.last_latency() < time_to_wake) {
    // A lone request will likely have ended before its caller could sleep and be woken.
    const std::uint64_t before = ends_;
    lock.unlock();
    while (ends_ == before && Clock::now() < entry->submitted + time_to_wake) {
      std::this_thread::yield();
    }
  }
}

void Entrance::admit_all() {
  for (bool is_watching = false;; is_watching = true) {
    while (const Handle entry = admission_.admit_next()) {
      wake_caller(*entry);
      if (std::optional<Delivery> start = prepare(*entry); start && entry->runs_on_caller) {
        handed_over_.emplace(entry.get(), std::move(*start));
      } else if (start) {
        executor_->start(std::move(*start));
      }
    }
    if (is_watching || !admission_.waits_for_bytes()) {
      return;
    }
    // Bytes are given back under all sorts of locks, so another thread acts on it.
    budget_->watch(this, [remnant = remnant_] {
      call_soon(
          [remnant] { remnant->if_alive([](Entrance& entrance) { entrance.update([] {}); }); });
    });
  }
}

std::optional<Delivery> Entrance::prepare(Admission::Entry& entry) {
  Submission& submission = entry.submission;
  if (const auto* const failure = fault_ ? &*fault_ : std::get_if<Failure>(&submission.inputs)) {
    Progress& progress = submission.request->progress;
    admission_.end({*entry.number, progress.conclude() ? *failure : progress.reason()});
    return std::nullopt;
  }
  Tensors inputs = std::get<Tensors>(std::move(submission.inputs));
  const Charge charge = budget_->charge(bytes_in(inputs), submission.priority);
  Delivery delivery{.ticket = {.number = *entry.number,
                               .request = submission.request,
                               .priority = submission.priority},
                    .kind = Delivery::Kind::Inputs};
  for (const std::string& name : submission.request->topology().inputs) {
    delivery.values.push_back({delivery.values.size(), std::move(inputs.at(name)), charge});
  }
  return delivery;
}

void Entrance::interrupt(const std::weak_ptr<Admission::Entry>& entry) {
  update([&] {
    if (const Handle alive = entry.lock()) {
      last_stop_ = Clock::now();
      admission_.interrupt(*alive);
      wake_caller(*alive);
      if (alive->number) {  // The executor knows nothing of those at the door.
        executor_->sweep();
      }
    }
  });
}

void Entrance::wake_caller(const Admission::Entry& entry) {
  if (const auto found = waiting_.find(&entry); found != waiting_.end()) {
    found->second.notify_one();
  }
}

Receiver Entrance::calling(std::function<void(Outcome)> callback, int priority) {
  return [this, priority, callback = std::move(callback)](Outcome ended) mutable {
    const auto* const outputs = std::get_if<Tensors>(&ended);
    Charge unread = budget_->charge_unread(outputs != nullptr ? *outputs : Tensors(), priority);
    auto call = [remnant = remnant_, callback = std::move(callback), outcome = std::move(ended),
                 charge = std::move(unread)]() mutable {
      charge.reset();
      try {
        callback(std::move(outcome));
      } catch (const Error& error) {
        // Being closed is how a chain of callbacks that submit comes to its end.
        if (error.kind() != ErrorKind::Closed) {
          remnant->keep_current_exception();
        }
      } catch (...) {
        remnant->keep_current_exception();
      }
    };
    callbacks_.post(std::move(call), priority);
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
  const std::lock_guard lock(remnant_->mutex);
  if (const std::exception_ptr exception = std::exchange(remnant_->escaped, nullptr)) {
    std::rethrow_exception(exception);
  }
}

std::size_t Entrance::in_flight() const {
  const std::lock_guard lock(mutex_);
  return admission_.open();
}

Metrics Entrance::metrics() const {
  const std::lock_guard lock(mutex_);
  return admission_.metrics();
}

}  // namespace stagewise
