#pragma once

#include "actors/net/link_router.hpp"
#include "actors/runtime/stage_host.hpp"
#include "actors/worker/loader.hpp"
#include "actors/worker/peers.hpp"
#include "actors/worker/request_table.hpp"
#include "actors/worker/stage_totals.hpp"
#include "actors/worker/worker_options.hpp"

namespace stagewise::cluster {

/// The actor of one pipeline on a worker, for as long as the link to its coordinator lasts. It
/// turns what comes over the links into calls of a stage host.
class Session : public Actor {
 public:
  /// What it has from the worker, which outlives it.
  struct Resources {
    const WorkerOptions& options;
    Network& network;
    const WeightCache& cache;
    /// Asks the worker to destroy the session, for that reason.
    std::function<void(const std::string&)> evict;
  };

  /// `name` is for the log, and `hello` is the coordinator's.
  Session(Resources resources, std::string name, LinkId coordinator, const Hello& hello);
  /// Stops its requests.
  ~Session() override { requests_.clear(); }

  const std::string& name() const { return name_; }
  const StageTotals& totals() const { return totals_; }

  /// From the coordinator or a peer. Any thread may call it.
  void take(LinkId link, Message message);

 private:
  struct Order {
    std::shared_ptr<const Prepare> prepare;
    /// Null until its stages have their programs.
    std::shared_ptr<const Deployment> deployment;
  };

  void receive(Delivery&& delivery) override { host_.router().send(std::move(delivery)); }
  void settle() override;
  void on_fault(const std::string& fault) override;

  void handle(LinkId link, Message message);
  void on_begin(const Begin& begin);
  void on_prepare(Prepare prepare);
  void on_loaded(Loader::Result result);
  void install(Order& order, const Programs& programs);
  void on_release(const Release& release);
  std::shared_ptr<Request> request_for(const RequestValues& values);
  void on_audit();
  LinkId link_to(const Deployment& deployment, HostIndex host);
  void tell(const Message& message, Urgency urgency = Urgency::Usual) const;

  Resources resources_;
  std::string name_;
  LinkId coordinator_;
  std::shared_ptr<Budget> budget_;
  StageHost host_;
  Peers peers_;
  LinkRouter link_router_;
  RequestTable requests_;
  /// By the plans' numbers.
  std::map<std::uint32_t, std::shared_ptr<const Topology>> topologies_;
  StageTotals totals_;
  /// By version.
  std::map<std::uint32_t, Order> orders_;
  /// They wait until it is known which peers can be reached.
  std::vector<Ready> answers_;
  /// Whether stages have let go of programs since the last audit.
  bool has_released_ = false;
  bool has_failed_ = false;
  Loader loader_;
};

}  // namespace stagewise::cluster
