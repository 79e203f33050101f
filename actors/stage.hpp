#pragma once

#include "actors/messages.hpp"

namespace stagewise {

/// The mailboxes and threads of one plan. It is filled before the first delivery, and not changed
/// afterwards.
struct Directory {
  const caf::actor& find(SubgraphIndex stage) const { return stage ? stages[stage] : coordinator; }

  Table<SubgraphIndex, caf::actor> stages;
  caf::actor coordinator;
  /// The surroundings keep them alive.
  Table<SubgraphIndex, ComputePool*> pools;
};

/// Collects what a handler sends, until its end.
class Outbox {
 public:
  /// For as long as this stays in its place.
  Send sender() {
    return [this](SubgraphIndex stage, Delivery delivery) {
      mail_[stage].deliveries.push_back(std::move(delivery));
    };
  }

  void flush(caf::event_based_actor& from, const Directory& directory) {
    for (auto& [stage, mail] : mail_) {
      if (!mail.deliveries.empty()) {
        from.send(directory.find(stage), std::exchange(mail, {}));
      }
    }
  }

 private:
  std::map<SubgraphIndex, Mail> mail_;
};

/// Starts the actor for one subgraph. It runs each request's program in the pool once its inputs
/// are there, and sends the outputs straight to their consumers.
caf::actor spawn_stage(caf::actor_system& system, Surroundings& surroundings, const Plan& plan,
                       SubgraphIndex stage, std::shared_ptr<const Directory> directory);

}  // namespace stagewise
