#pragma once

#include "actors/runtime/messages.hpp"

namespace stagewise {

/// The mailboxes of one plan. It is filled before the first delivery, and not changed afterwards.
struct Directory {
  const caf::actor& find(SubgraphIndex stage) const { return stage ? stages[stage] : coordinator; }

  Table<SubgraphIndex, caf::actor> stages;
  caf::actor coordinator;
  /// Then there are no `stages`: all mail goes to `coordinator`, which knows who hosts each.
  bool is_routed = false;
};

/// Collects what a handler sends, until its end.
class Outbox {
 public:
  explicit Outbox(bool is_routed = false) : is_routed_(is_routed) {}

  /// For as long as this stays in its place.
  Send sender() {
    return [this](SubgraphIndex stage, Delivery delivery) {
      delivery.to = stage;
      mail_[is_routed_ ? SubgraphIndex() : stage].deliveries.push_back(std::move(delivery));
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
  bool is_routed_;
  std::map<SubgraphIndex, Mail> mail_;
};

/// Starts the actor for one subgraph. It runs each request's program in the pool once its inputs
/// are there, and sends the outputs straight to their consumers. The surroundings must keep the
/// plan and the pool.
caf::actor spawn_stage(caf::actor_system& system, Surroundings& surroundings, const Plan& plan,
                       SubgraphIndex stage, ComputePool& pool,
                       std::shared_ptr<const Directory> directory);

}  // namespace stagewise
