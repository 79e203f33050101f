#include "actors/cluster/metrics_collector.hpp"

#include <algorithm>

namespace stagewise::cluster {
namespace {

bool fits(const Account::OfPlan& account, const Plan& plan) {
  const auto exists = [&](SubgraphIndex stage) { return stage.position() < plan.subgraphs.size(); };
  return std::ranges::all_of(account.metrics,
                             [&](const auto& entry) { return exists(entry.first); }) &&
         std::ranges::all_of(account.excerpt.stages, exists, &Recording::Excerpt::Stage::index) &&
         std::ranges::all_of(account.excerpt.runs, exists, &Recording::RunSpan::stage);
}

}  // namespace

MetricsCollector::MetricsCollector(WorkerLinks& links, const Deployer& deployer)
    : links_(links), deployer_(deployer) {}

void MetricsCollector::follow(const std::shared_ptr<Recorder>& recorder) {
  if (recorder && (!recorder_ || recorder->serial() > recorder_->serial())) {
    recorder_ = recorder;
  }
}

void MetricsCollector::audit(std::function<void()> done) {
  const Share share = done ? Share(nullptr, [call = std::move(done)](void*) { call(); }) : nullptr;
  asked_at_ = Clock::now();
  for (const HostIndex host : links_.workers().indices()) {
    if (links_.workers()[host].is_connected()) {
      links_.send(host, Audit(), Urgency::Urgent);
      owed_[host].push_back(share);
    }
  }
}

void MetricsCollector::tick() {
  if (Clock::now() - asked_at_ >= std::chrono::seconds(1)) {
    audit();
  }
}

void MetricsCollector::receive(HostIndex host, const Account& account) {
  for (const auto& [number, done] : account.plans) {
    const Deployer::Rollout* const latest = deployer_.latest(number);
    if (latest == nullptr || !fits(done, latest->version.topology->plan)) {
      continue;
    }
    for (const auto& [stage, metrics] : done.metrics) {
      latest->version.topology->meters[stage].add_remote(host.position(), metrics);
    }
    if (recorder_ && recorder_->serial() == account.recorder && done.excerpt.all_runs > 0) {
      // The child's serial number is that of this machine.
      const WorkerLinks::Worker& worker = links_.workers()[host];
      recorder_->describe(latest->version, latest->programs);
      recorder_->add_excerpt(latest->version, done.excerpt, worker.serial, worker.lead);
    }
  }
  if (!owed_[host].empty()) {
    owed_[host].pop_front();
  }
}

bool MetricsCollector::has_settled(HostIndex host) {
  if (settling_.insert(host).second) {
    audit();
  }
  return owed_[host].empty();
}

void MetricsCollector::forget(HostIndex host) {
  settling_.erase(host);
  owed_.erase(host);
  // Nothing waits at a worker that is gone.
  for (std::uint32_t plan = 0; const Deployer::Rollout* const latest = deployer_.latest(plan);
       ++plan) {
    for (StageMeter& meter : latest->version.topology->meters) {
      meter.add_remote(host.position(), {});
    }
  }
}

void MetricsCollector::erase(HostIndex host) {
  for (std::uint32_t plan = 0; const Deployer::Rollout* const latest = deployer_.latest(plan);
       ++plan) {
    for (StageMeter& meter : latest->version.topology->meters) {
      meter.forget_remote(host.position());
    }
  }
}

void MetricsCollector::forget_serial(std::uint32_t serial) {
  if (recorder_) {
    recorder_->forget_host(serial);
  }
}

}  // namespace stagewise::cluster
