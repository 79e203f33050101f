#include "actors/cluster/replay_log.hpp"

#include <algorithm>
#include <ranges>

#include "graph/base/error.hpp"

namespace stagewise::cluster {
namespace {

bool moves_order(const Deployment& from, const Deployment& to) {
  const Plan& plan = to.topology->plan;
  if (&from == &to || from.topology != to.topology) {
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
  return !entry.progress().is_stopped();
}

std::shared_ptr<Request> copy_of(const Request& request, std::shared_ptr<const Version> version) {
  auto copy = std::make_shared<Request>(std::move(version), request.selection, OutputBinding(),
                                        request.lane, request.stream, request.state);
  copy->recorder = request.recorder;
  copy->recorded_as = request.recorded_as;
  copy->label = request.label;
  return copy;
}

}  // namespace

const ReplayLog::Entry* ReplayLog::find(std::uint64_t request, std::uint32_t attempt) const {
  const auto found = running_.find(request);
  return found != running_.end() && attempt == attempt_ ? &found->second : nullptr;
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

void ReplayLog::add(Delivery inputs) {
  const std::uint64_t number = inputs.ticket.number;
  waiting_.emplace_hint(waiting_.end(), number, Entry{std::move(inputs)});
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

bool ReplayLog::may_start_on(const Deployment& deployment) const {
  return running_.empty() ||
         !moves_order(Deployment::of(*running_.rbegin()->second.running), deployment);
}

std::optional<Delivery> ReplayLog::start_next(std::shared_ptr<const Deployment> deployment) {
  // From here on it is not dropped for a newer request.
  if (Progress& progress = waiting_.begin()->second.progress(); !progress.begin()) {
    fail_next(progress.reason());
    return std::nullopt;
  }
  Entry& entry = running_.insert(running_.end(), waiting_.extract(waiting_.begin()))->second;
  entry.running = copy_of(*entry.inputs.ticket.request, std::move(deployment));
  replays_ += std::exchange(entry.has_run, true) ? 1 : 0;
  choose_hosts(entry);
  const Ticket& first = entry.inputs.ticket;
  return Delivery{{first.number, entry.running, attempt_, {}, first.priority}, entry.inputs.values};
}

void ReplayLog::choose_hosts(Entry& entry) {
  entry.hosts.clear();
  for (const Assignment::Group& group : Deployment::of(*entry.running).assignment.groups) {
    // The replica that would be done first; and of equals, the one that has rested longest.
    const auto cost = [&](std::size_t replica) {
      const Use& use = uses_[group.hosts[replica]];
      return std::pair(static_cast<double>(use.requests + 1) * group.periods[replica], use.last);
    };
    std::size_t best = 0;
    for (std::size_t replica = 1; replica < group.hosts.size(); ++replica) {
      best = cost(replica) < cost(best) ? replica : best;
    }
    entry.running->replicas.push_back(static_cast<std::uint16_t>(best));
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
  Progress& progress = waiting->second.progress();
  completions_.push_back({waiting->first, progress.conclude() ? failure : progress.reason()});
  return waiting_.erase(waiting);
}

void ReplayLog::forget(std::uint64_t request) {
  const auto entry = running_.extract(request);
  for (const HostIndex host : entry.mapped().hosts) {
    --uses_[host].requests;
  }
}

bool ReplayLog::note_failure(std::uint64_t request, HostIndex host) {
  return running_.at(request).failed_on.insert(host).second;
}

std::vector<std::uint64_t> ReplayLog::sweep() {
  for (auto entry = waiting_.begin(); entry != waiting_.end();) {
    const Progress& progress = entry->second.progress();
    entry = progress.is_stopped() ? fail(entry, progress.reason()) : std::next(entry);
  }
  std::vector<std::uint64_t> stopped;
  for (auto& [number, entry] : running_) {
    if (!is_wanted(entry) && entry.running->progress.cancel()) {
      stopped.push_back(number);
    }
  }
  return stopped;
}

void ReplayLog::restart() {
  ++attempt_;
  for (auto& [number, entry] : running_) {
    std::exchange(entry.running, nullptr)->progress.cancel();
  }
  waiting_.merge(running_);
  uses_.clear();
}

void ReplayLog::blame(HostIndex host, const std::string& name,
                      const std::function<Reserve(std::uint32_t version)>& reserve_of) {
  for (auto position = waiting_.begin(); position != waiting_.end();) {
    Entry& entry = position->second;
    if (std::ranges::count(entry.hosts, host) == 0) {
      ++position;
      continue;
    }
    entry.hosts.clear();
    ++entry.losses;
    const Reserve reserve = reserve_of(entry.version());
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

}  // namespace stagewise::cluster
