#include "actors/cluster/replay_log.hpp"

#include <algorithm>
#include <ranges>

#include "graph/base/error.hpp"

namespace stagewise::cluster {
namespace {

bool moves_order(const Deployment& from, const Deployment& to) {
  const Plan& plan = to.deployment->plan();
  if (&from == &to || &from.deployment->plan() != &plan) {
    return false;
  }
  bool moves = false;
  for (const SubgraphIndex stage : plan.subgraphs.indices()) {
    moves = moves || (plan.subgraphs[stage].scheduling.in_order &&
                      from.assignment.group_at(stage).hosts != to.assignment.group_at(stage).hosts);
  }
  return moves;
}

bool is_wanted(const ReplayLog::Entry& entry) {
  return !entry.request.errand.job->progress.is_stopped();
}

std::shared_ptr<Request> copy_of(const Request& job) {
  auto copy = std::make_shared<Request>();
  copy->deployment = job.deployment;
  copy->selection = job.selection;
  copy->lane = job.lane;
  copy->stream = job.stream;
  copy->recorder = job.recorder;
  copy->recorded_as = job.recorded_as;
  return copy;
}

}  // namespace

ReplayLog::ReplayLog(const Limits& limits, std::function<void(Delivery)> send)
    : limits_(limits), send_(std::move(send)) {}

const ReplayLog::Entry* ReplayLog::find(std::uint64_t request, std::uint32_t attempt) const {
  const auto found = running_.find(request);
  return found != running_.end() && attempt == attempt_ ? &found->second : nullptr;
}

bool ReplayLog::is_open_on(const Topology& deployment) const {
  const auto is_on = [&](const Entries::value_type& entry) {
    return entry.second.request.errand.job->deployment.get() == &deployment;
  };
  return std::ranges::any_of(running_, is_on) || std::ranges::any_of(waiting_, is_on);
}

bool ReplayLog::is_running_on(HostIndex host) const {
  return uses_.contains(host) && uses_.at(host).requests > 0;
}

bool ReplayLog::is_wanted_on(HostIndex host) const {
  return std::ranges::any_of(running_ | std::views::values, [&](const Entry& entry) {
    return is_wanted(entry) && std::ranges::count(entry.hosts, host) > 0;
  });
}

bool ReplayLog::has_suspects() const {
  return std::ranges::any_of(running_ | std::views::values, &Entry::is_suspect) ||
         std::ranges::any_of(waiting_ | std::views::values, &Entry::is_suspect);
}

void ReplayLog::add(Start request) {
  const std::uint64_t number = request.errand.ticket.request;
  waiting_.emplace_hint(waiting_.end(), number, Entry{std::move(request)});
}

const ReplayLog::Entry* ReplayLog::next() const {
  if (waiting_.empty()) {
    return nullptr;
  }
  const Entry& first = waiting_.begin()->second;
  if (running_.empty()) {
    return &first;
  }
  // A stopped request holds up no other, since its call may never return.
  const Entry& latest = running_.rbegin()->second;
  const bool must_wait = first.is_suspect
                             ? std::ranges::any_of(running_ | std::views::values, is_wanted)
                             : latest.is_suspect && is_wanted(latest);
  return must_wait ? nullptr : &first;
}

bool ReplayLog::start_next(const std::shared_ptr<const Deployment>& setup) {
  if (!running_.empty() && moves_order(*running_.rbegin()->second.setup, *setup)) {
    return false;
  }
  // From here on it is not dropped for a newer request.
  if (Progress& progress = waiting_.begin()->second.request.errand.job->progress;
      !progress.begin()) {
    fail_next(progress.reason());
    return true;
  }
  Entry& entry = running_.insert(running_.end(), waiting_.extract(waiting_.begin()))->second;
  entry.setup = setup;
  entry.job = copy_of(*entry.request.errand.job);
  choose_hosts(entry);
  entry.request.errand.ticket.attempt = attempt_;
  flow_of(*setup->deployment).start(entry.request);
  return true;
}

void ReplayLog::choose_hosts(Entry& entry) {
  Itinerary& itinerary = entry.job->itinerary;
  itinerary.setup = entry.setup->number;
  entry.hosts.clear();
  for (const Assignment::Group& group : entry.setup->assignment.groups) {
    // The replica that would be done first; and of equals, the one that has rested longest.
    const auto cost = [&](std::size_t replica) {
      const Use& use = uses_[group.hosts[replica]];
      return std::pair(static_cast<double>(use.requests + 1) * group.periods[replica], use.last);
    };
    std::size_t best = 0;
    for (std::size_t replica = 1; replica < group.hosts.size(); ++replica) {
      best = cost(replica) < cost(best) ? replica : best;
    }
    itinerary.replicas.push_back(static_cast<std::uint16_t>(best));
    if (group.hosts.size() > 1) {
      uses_[group.hosts[best]].last = ++choices_;
    }
    for (const HostIndex host : group.hosts) {
      if (group.spreads_items || host == group.hosts[best]) {
        entry.hosts.push_back(host);
      }
    }
  }
  std::ranges::sort(entry.hosts);
  entry.hosts.erase(std::unique(entry.hosts.begin(), entry.hosts.end()), entry.hosts.end());
  for (const HostIndex host : entry.hosts) {
    ++uses_[host].requests;
  }
}

void ReplayLog::fail_next(const Failure& failure) {
  fail(waiting_.begin(), failure);
}

ReplayLog::Entries::iterator ReplayLog::fail(Entries::iterator waiting, const Failure& failure) {
  Progress& progress = waiting->second.request.errand.job->progress;
  completions_.push_back({waiting->first, progress.conclude() ? failure : progress.reason()});
  return waiting_.erase(waiting);
}

void ReplayLog::collect(Delivery delivery) {
  const auto entry = running_.find(delivery.errand.ticket.request);
  delivery.errand.job = entry->second.request.errand.job;
  RequestFlow& flow = flow_of(*entry->second.setup->deployment);
  if (std::optional<Completion> ending = flow.receive(std::move(delivery))) {
    completions_.push_back(std::move(*ending));
    for (const HostIndex host : entry->second.hosts) {
      --uses_[host].requests;
    }
    running_.erase(entry);
  }
}

bool ReplayLog::note_failure(std::uint64_t request, HostIndex host) {
  return running_.at(request).failed_on.insert(host).second;
}

std::vector<std::uint64_t> ReplayLog::sweep() {
  for (auto entry = waiting_.begin(); entry != waiting_.end();) {
    const Progress& progress = entry->second.request.errand.job->progress;
    entry = progress.is_stopped() ? fail(entry, progress.reason()) : std::next(entry);
  }
  std::vector<std::uint64_t> stopped;
  for (auto& [number, entry] : running_) {
    if (entry.request.errand.job->progress.is_stopped() && entry.job->progress.cancel()) {
      stopped.push_back(number);
    }
  }
  for (auto& [plan, flow] : flows_) {
    flow.sweep();
  }
  return stopped;
}

void ReplayLog::restart() {
  ++attempt_;
  for (auto& [number, entry] : running_) {
    std::exchange(entry.job, nullptr)->progress.cancel();
    entry.setup.reset();
    // What its stream has committed stays, and the turns are taken again.
    if (entry.request.stream) {
      entry.request.stream->turns.clear();
    }
  }
  waiting_.merge(running_);
  flows_.clear();
  uses_.clear();
}

void ReplayLog::blame(HostIndex host, const std::string& name,
                      const std::function<Reserve(const Topology&)>& reserve_of) {
  for (auto position = waiting_.begin(); position != waiting_.end();) {
    Entry& entry = position->second;
    if (std::ranges::count(entry.hosts, host) == 0) {
      ++position;
      continue;
    }
    entry.hosts.clear();
    ++entry.losses;
    const Reserve reserve = reserve_of(*entry.request.errand.job->deployment);
    if (entry.losses >= limits_.until_failed || (entry.is_suspect && reserve.is_last)) {
      has_convicted_ = true;
      position = fail(position,
                      runtime_failure(fmt::format("a worker was lost in each of the request's {} "
                                                  "tries, the last being {}; it may be the cause",
                                                  entry.losses, name)));
    } else {
      entry.is_suspect = entry.is_suspect || reserve.is_low || entry.losses >= limits_.until_alone;
      ++position;
    }
  }
}

RequestFlow& ReplayLog::flow_of(const Topology& deployment) {
  const auto send = [this](SubgraphIndex stage, Delivery delivery) {
    delivery.to = stage;
    delivery.errand.job = running_.at(delivery.errand.ticket.request).job;
    send_(std::move(delivery));
  };
  const Plan& plan = deployment.plan();
  const auto found = flows_.find(&plan);
  return found != flows_.end() ? found->second
                               : flows_.try_emplace(&plan, plan, send).first->second;
}

}  // namespace stagewise::cluster
