#pragma once

#include "actors/fan_out.hpp"

namespace stagewise {

/// The protocol of one stage, without threads: what it waits for, when it may run, and where its
/// outputs go. A stage actor drives one, and so does the linear executor.
class StageFlow {
 public:
  struct Run {
    Errand errand;
    std::vector<Value> inputs;
  };

  /// `item_window` is how many items of one fan-out run may be under way at once.
  StageFlow(const Plan& plan, SubgraphIndex stage, std::size_t item_window, Send send);

  void receive(Delivery delivery);

  /// The oldest run that has all its inputs, if the stage may start another.
  std::optional<Run> next_run();
  void finish(const Errand& errand, std::vector<Value> outputs);

 private:
  Send send_;
  std::size_t concurrency_;
  Join join_;
  Routes routes_;
  std::optional<ItemWindow> fan_out_;
  std::optional<ItemCollector> gather_;
  std::map<Ticket, Run> ready_;
  std::size_t running_ = 0;
};

}  // namespace stagewise
