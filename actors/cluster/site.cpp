#include "actors/cluster/site.hpp"

#include <caf/actor_system.hpp>
#include <caf/send.hpp>

#include "actors/net/actor_thread.hpp"
#include "actors/runtime/stage.hpp"
#include "graph/base/error.hpp"

namespace stagewise::cluster {
namespace {

constexpr std::chrono::milliseconds tick_interval{100};

/// Outlives the site, in those who may still post to it.
struct Slot {
  std::mutex mutex;
  caf::actor actor;
};

struct Seat {
  ComputePool* pool = nullptr;
  caf::actor stage;
  Mail mail;
};

}  // namespace

struct Site::Parts {
  caf::behavior serve(caf::event_based_actor* actor) {
    self = actor;
    directory->coordinator = caf::actor_cast<caf::actor>(self);
    directory->is_routed = true;
    self->set_error_handler([](caf::error&) {});
    return {
        [this](const Chore& chore) { handle(chore.work); },
        [this](Mail& mail) {
          handle([&] {
            for (Delivery& delivery : mail.deliveries) {
              owner.route(std::move(delivery));
            }
          });
        },
        [this](Tick) {
          self->delayed_anon_send(self, tick_interval, Tick());
          handle(owner.tick);
        },
        [this](Stop) {
          reset();
          directory.reset();
          self->quit();
        },
    };
  }

  template <typename Work>
  void handle(const Work& work) {
    try {
      work();
      owner.settle();
    } catch (...) {
      owner.fault(current_error_message());
    }
    flush();
  }

  void flush() {
    for (Seat* const seat : std::exchange(with_mail, {})) {
      self->send(seat->stage, std::exchange(seat->mail, {}));
    }
  }

  template <typename Message>
  void tell_stages(Message message) {
    flush();
    for (const auto& [place, seat] : seats) {
      if (seat.stage) {
        self->send(seat.stage, message);
      }
    }
  }

  void reset() {
    tell_stages(Stop());
    for (auto& [place, seat] : seats) {
      seat.stage = nullptr;
    }
  }

  Owner owner;
  std::shared_ptr<Slot> slot = std::make_shared<Slot>();
  caf::event_based_actor* self = nullptr;
  std::unique_ptr<Surroundings> surroundings;
  std::shared_ptr<Directory> directory = std::make_shared<Directory>();
  std::map<std::pair<const Plan*, SubgraphIndex>, Seat> seats;
  std::vector<Seat*> with_mail;
  bool has_begun_ticking = false;
  std::optional<ActorThread> thread;
};

Site::Site(Owner owner) : parts_(new Parts{std::move(owner)}) {
  Parts* const parts = parts_.get();
  parts->thread.emplace(
      nullptr,
      [parts](caf::actor_system& system) {
        // CAF mishandles a function that has no argument to pass.
        parts->slot->actor = system.spawn(
            [](caf::event_based_actor* self, Parts* own) { return own->serve(self); }, parts);
      },
      [parts] {
        if (parts->surroundings) {
          parts->surroundings->tasks.wait_until_empty();
        }
      });
  post_ = [slot = parts->slot, parts](std::function<void()> work) {
    const std::lock_guard lock(slot->mutex);
    if (slot->actor) {
      caf::anon_send(slot->actor, Chore{std::move(work)});
      // Not before the first chore, since until then the owner may be incomplete.
      if (!std::exchange(parts->has_begun_ticking, true)) {
        caf::anon_send(slot->actor, Tick());
      }
    }
  };
}

Site::~Site() {
  stop();
}

void Site::stop() {
  {
    const std::lock_guard lock(parts_->slot->mutex);
    if (parts_->slot->actor) {
      caf::anon_send(std::exchange(parts_->slot->actor, nullptr), Stop());
    }
  }
  parts_->thread.reset();
}

void Site::equip(Executor::Services services) {
  if (!parts_->surroundings) {
    parts_->surroundings = std::make_unique<Surroundings>(std::move(services));
  }
}

void Site::deliver(Delivery delivery) {
  const std::shared_ptr<const Plan>& plan = delivery.errand.job->deployment->shared_plan();
  Surroundings& surroundings = *parts_->surroundings;
  Seat& seat = parts_->seats[{plan.get(), delivery.to}];
  if (seat.pool == nullptr) {
    surroundings.plans.push_back(plan);
    surroundings.pools.push_back(
        ComputePool::of(plan->subgraphs[delivery.to].scheduling, surroundings.services.pool));
    seat.pool = surroundings.pools.back().get();
  }
  if (!seat.stage) {
    seat.stage = spawn_stage(parts_->self->system(), surroundings, *plan, delivery.to, *seat.pool,
                             parts_->directory);
  }
  if (seat.mail.deliveries.empty()) {
    parts_->with_mail.push_back(&seat);
  }
  seat.mail.deliveries.push_back(std::move(delivery));
}

void Site::sweep() {
  parts_->tell_stages(Sweep());
}

void Site::reset() {
  parts_->reset();
}

}  // namespace stagewise::cluster
