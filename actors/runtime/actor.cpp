#include "actors/runtime/actor.hpp"

#include <future>
#include <thread>

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/event_based_actor.hpp>

#include "actors/threads/threads.hpp"
#include "graph/base/error.hpp"

namespace stagewise {

/// One message. Under load, what a strand's actors have for one receiver shares its cost.
struct Deliveries {
  Delivery first;
  std::vector<Delivery> others;
};

}  // namespace stagewise

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(stagewise::Deliveries)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(std::function<void()>)

namespace stagewise {
namespace {

constexpr std::size_t messages_a_turn = 64;
/// After so many turns a strand lets other pipelines have the thread, or gives a lent one back.
constexpr std::size_t turns_on_own_thread = 256;
constexpr std::size_t turns_on_lent_thread = 8;

/// About what it takes to wake a caller, who then sends the next request.
constexpr std::chrono::microseconds time_for_answer{50};

/// The strand whose turns this thread is giving.
thread_local const Strand* running = nullptr;

/// Never destroyed: that would hang once any other thread has spawned an actor.
caf::actor_system& actor_system() {
  static auto* const system = [] {
    const auto room = make_room_for_threads(3);  // CAF's scheduler, clock and printer.
    auto* const config = new caf::actor_system_config;
    // Strands run the actors, so CAF's scheduler only has to sleep. Its default would poll.
    config->set("scheduler.policy", caf::atom("sharing"));
    config->set("scheduler.max-threads", 1);
    return new caf::actor_system(*config);
  }();
  return *system;
}

}  // namespace

class Strand : public caf::execution_unit, public std::enable_shared_from_this<Strand> {
 public:
  Strand() : execution_unit(&actor_system()) {}

  /// CAF calls this, on the sender's thread, for an actor whose mailbox was empty.
  void exec_later(caf::resumable* actor) override {
    std::unique_lock lock(mutex_);
    due_.push_back(actor);
    if (!std::exchange(has_thread_, true)) {
      lock.unlock();
      continue_in_pool();
    }
  }

  /// True if the caller is now the strand's thread, and must call `run`.
  bool borrow_caller() {
    const std::lock_guard lock(mutex_);
    return takes_lent_threads && !std::exchange(has_thread_, true);
  }

  bool has_thread() {
    const std::lock_guard lock(mutex_);
    return has_thread_;
  }

  void run(std::size_t turns) {
    std::unique_lock lock(mutex_);
    const Strand* const outer = std::exchange(running, this);
    const bool is_lent = turns == turns_on_lent_thread;
    for (; turns > 0 && (!due_.empty() || (!is_lent && await_answer(lock))); --turns) {
      caf::resumable* const actor = due_.front();
      due_.pop_front();
      lock.unlock();
      const bool has_more = actor->resume(this, messages_a_turn) == caf::resumable::resume_later;
      has_more ? exec_later(actor) : intrusive_ptr_release(actor);
      lock.lock();
    }
    running = outer;
    has_thread_ = !due_.empty();
    if (has_thread_) {
      continue_in_pool();
    }
  }

  /// Its future is ready when the strand is destroyed.
  std::promise<void> life;
  std::atomic<bool> takes_lent_threads = true;
  bool expects_answer = false;

 private:
  bool await_answer(std::unique_lock<std::mutex>& lock) {
    if (!std::exchange(expects_answer, false)) {
      return false;
    }
    const Clock::time_point end = Clock::now() + time_for_answer;
    while (due_.empty() && Clock::now() < end) {
      lock.unlock();
      std::this_thread::yield();
      lock.lock();
    }
    return !due_.empty();
  }

  void continue_in_pool() {
    pool_.post([self = shared_from_this()] { self->run(turns_on_own_thread); });
  }

  ThreadPool& pool_ = ThreadPool::for_actors();
  std::mutex mutex_;
  std::deque<caf::resumable*> due_;
  bool has_thread_ = false;
};

std::shared_ptr<Strand> make_strand() {
  return std::make_shared<Strand>();
}

bool is_idle(Strand& strand) {
  return !strand.has_thread();
}

/// Holds the strand for its mailbox. As the first base it goes last, after any message.
struct OnStrand {
  std::shared_ptr<Strand> strand;
};

class Actor::Mailbox : public OnStrand, public caf::event_based_actor {
 public:
  Mailbox(caf::actor_config& config, std::shared_ptr<Strand> own, Actor* actor)
      : OnStrand{std::move(own)}, event_based_actor(config), owner(actor) {}

  static Mailbox* of(const caf::strong_actor_ptr& handle) {
    return handle ? static_cast<Mailbox*>(handle->get()) : nullptr;
  }

  void put(std::function<void()> call) {
    if (running == strand.get()) {
      open_ = nullptr;  // Later deliveries must not pass it.
    }
    enqueue(element_of(std::move(call)), strand.get());
  }

  void put(Delivery&& delivery) {
    const bool is_on_strand = running == strand.get();
    if (is_on_strand && open_ != nullptr) {
      open_->others.push_back(std::move(delivery));
      return;
    }
    caf::mailbox_element_ptr element = element_of(Deliveries{std::move(delivery)});
    if (is_on_strand) {
      open_ = &element->content().get_mutable_as<Deliveries>(0);
    }
    enqueue(std::move(element), strand.get());
  }

  caf::behavior make_behavior() override {
    return {
        [this](Deliveries& all) {
          open_ = open_ == &all ? nullptr : open_;
          guard([&] { owner->receive(std::move(all.first)); });
          for (Delivery& delivery : all.others) {
            guard([&] { owner->receive(std::move(delivery)); });
          }
        },
        [this](const std::function<void()>& call) { guard(call); },
    };
  }

  resume_result resume(caf::execution_unit* unit, std::size_t messages) override {
    const resume_result result = event_based_actor::resume(unit, messages);
    guard([this] { owner->settle(); });
    return result;
  }

  /// Null once it has been destroyed.
  Actor* owner;

 private:
  template <typename Message>
  static caf::mailbox_element_ptr element_of(Message message) {
    return caf::make_mailbox_element(nullptr, caf::make_message_id(), {}, std::move(message));
  }

  /// CAF would print an exception, drop its text and end the actor.
  template <typename Work>
  void guard(const Work& work) try {
    owner != nullptr ? work() : void();
  } catch (...) {
    owner->on_fault(current_error_message());
  }

  /// The last message from this strand, if it waits in the mailbox and more may join it.
  Deliveries* open_ = nullptr;
};

void Actor::Retire::operator()(Actor* actor) const {
  const std::future<void> end = actor->strand()->life.get_future();
  actor->poster()([actor] { delete actor; });
  end.wait();
}

Actor::Actor(std::shared_ptr<Strand> strand) {
  caf::actor_config config(strand.get());
  const auto handle = caf::actor_cast<caf::strong_actor_ptr>(
      actor_system().spawn_class<Mailbox, caf::hidden + caf::lazy_init>(config, std::move(strand),
                                                                        this));
  mailbox_ = Mailbox::of(handle);
  intrusive_ptr_add_ref(mailbox_->ctrl());
}

Actor::~Actor() {
  mailbox_->owner = nullptr;
  intrusive_ptr_release(mailbox_->ctrl());
}

const std::shared_ptr<Strand>& Actor::strand() const {
  return mailbox_->strand;
}

void Actor::send(Delivery&& delivery) const {
  mailbox_->put(std::move(delivery));
}

void Actor::post(std::function<void()> call) const {
  mailbox_->put(std::move(call));
}

Post Actor::poster() const {
  return [weak = caf::weak_actor_ptr(mailbox_->ctrl())](std::function<void()> call) {
    if (const caf::strong_actor_ptr handle = weak.lock()) {
      Mailbox::of(handle)->put(std::move(call));
    }
  };
}

Post Actor::lending_poster() const {
  return [post = poster(), weak = std::weak_ptr(strand())](std::function<void()> call) {
    const std::shared_ptr<Strand> own = weak.lock();
    const bool is_borrowed = own && own->borrow_caller();
    post(std::move(call));
    if (is_borrowed) {
      own->run(turns_on_lent_thread);
    }
  };
}

void Actor::expect_answer() const {
  strand()->expects_answer = true;
}

void Actor::refuse_lent_threads() const {
  strand()->takes_lent_threads = false;
}

}  // namespace stagewise
