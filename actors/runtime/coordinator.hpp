#pragma once

#include "actors/admission/executor.hpp"
#include "actors/protocol/request_flow.hpp"
#include "actors/runtime/stage_host.hpp"

/// The actor at both ends of every request, with or without workers.
namespace stagewise {

/// The part that a coordinator with workers uses to place its stages, and to replay requests after
/// a loss. The coordinator calls it, on its strand.
class Supervision {
 public:
  virtual ~Supervision() = default;

  /// In place of installing the programs here.
  virtual void install(const Version& version, Programs programs) = 0;
  virtual void uninstall(std::uint32_t version) = 0;
  /// Takes a new request, and has the coordinator `launch` it once for each attempt.
  virtual void add(Delivery inputs) = 0;
  /// Whether these results count. If so, they now name the caller's request, not the attempt's.
  virtual bool accept(Delivery& results) = 0;
  /// The request has all its results.
  virtual void forget(std::uint64_t request) = 0;
  virtual void sweep() = 0;
  virtual void settle() = 0;
  virtual void break_down(const std::string& message) = 0;
};

/// Sends each global input to the stages that the plan names for it, gathers the results, and keeps
/// the streams' state. Its own functions are for its strand.
class Coordinator : public Actor {
 public:
  using Supervise = std::function<std::unique_ptr<Supervision>(Coordinator&)>;

  /// `supervise` is empty without workers.
  Coordinator(Executor::Services services, const Supervise& supervise);

  StageHost& host() { return host_; }
  const std::shared_ptr<Budget>& budget() const { return services_.budget; }

  void install(const Version& version, Programs programs);
  void uninstall(std::uint32_t version);
  void launch(Delivery inputs);
  void end(Completion completion) { completions_.push_back(std::move(completion)); }
  void sweep();
  /// Forgets all that was launched. The streams keep what they have committed.
  void restart(std::uint32_t attempt);

 private:
  void receive(Delivery&& delivery) override;
  void settle() override;
  void on_fault(const std::string& fault) override;
  RequestFlow& flow_of(const Delivery& delivery);

  Executor::Services services_;
  StageHost host_;
  std::map<const Topology*, RequestFlow> flows_;
  std::vector<Completion> completions_;
  std::unique_ptr<Supervision> supervision_;
};

}  // namespace stagewise
