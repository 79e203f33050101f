#pragma once

#include "actors/net/link_router.hpp"
#include "actors/worker/loader.hpp"
#include "actors/worker/peers.hpp"
#include "actors/worker/request_table.hpp"
#include "actors/worker/worker_options.hpp"

namespace stagewise::cluster {

/// One pipeline on a worker, for as long as the link to its coordinator lasts.
class Session {
 public:
  /// What it has from the worker, which outlives it.
  struct Premises {
    const WorkerOptions& options;
    Network& network;
    const WeightCache& cache;
    /// Asks the worker to destroy it, for that reason.
    std::function<void(const std::string&)> evict;
  };

  /// `name` is for the log.
  Session(Premises premises, std::string name, LinkId coordinator, Network::Duration silence);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  /// Stops its requests, and waits for the runs under way.
  ~Session();

  const std::string& name() const { return name_; }
  /// From the coordinator or a peer. Any thread may call it.
  void receive(Message message);

 private:
  struct Deployment {
    std::shared_ptr<const Prepare> order;
    /// Null until it has been loaded.
    std::shared_ptr<const Topology> deployment;
  };

  void handle(Message message);
  void on_begin(const Begin& begin);
  void on_prepare(Prepare prepare);
  void on_loaded(Loader::Result result);
  void on_release(const Release& release);
  void on_values(Values values);
  void on_audit();
  void route(Delivery delivery);
  void settle();
  void end();
  void tell(const Message& message, Urgency urgency = Urgency::Usual) const;

  Premises premises_;
  std::string name_;
  LinkId coordinator_;
  /// The coordinator bounds the requests, and with them what is here.
  Budget budget_{std::numeric_limits<std::int64_t>::max()};
  Site site_;
  Peers peers_;
  Courier courier_;
  Jobs jobs_;
  /// Without programs, by number. They hold the plans and the counts.
  std::map<std::uint32_t, Topology> plans_;
  std::map<std::uint32_t, Deployment> setups_;
  /// They wait until it is known which peers can be reached.
  std::vector<Ready> answers_;
  std::optional<std::uint32_t> attempt_;
  bool has_ended_ = false;
  Loader loader_;
};

}  // namespace stagewise::cluster
