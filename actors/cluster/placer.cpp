#include "actors/cluster/placer.hpp"

#include <algorithm>

#include "actors/net/address.hpp"
#include "graph/base/error.hpp"
#include "graph/hosts/search.hpp"

namespace stagewise::cluster {
namespace {

/// A function's cost is unknown.
constexpr double function_seconds = 1e-3;

double speed_of(const Host& host) {
  return host.threads * host.speeds[0];
}

void give(const std::vector<SubgraphIndex>& stages, std::vector<HostIndex> hosts,
          Assignment& assignment) {
  for (const SubgraphIndex stage : stages) {
    assignment.group_of[stage.position()] = assignment.groups.size();
  }
  assignment.groups.push_back({std::move(hosts)});
}

/// The search leaves out hosts that it expects no gain from. Its figures are estimates, and
/// requests go to whichever replica is free, so each joins the stage whose period it shortens most.
void add_idle_hosts(const MeasuredRow& row, const std::vector<Host>& hosts,
                    std::vector<HostedStage>& parts) {
  for (std::size_t host = 0; host < hosts.size(); ++host) {
    HostedStage* best = nullptr;
    double most = 0;
    bool is_idle = true;
    for (HostedStage& part : parts) {
      is_idle = is_idle && std::ranges::count(part.hosts, host) == 0;
      const double period = cost_of(row, hosts, part).period();
      const StageCost alone = cost_of(row, hosts, {part.first, part.end, 0, {host}});
      if (const double gain = period * period / (period + alone.period());
          alone.is_possible && gain > most) {
        best = &part;
        most = gain;
      }
    }
    if (is_idle && best != nullptr) {
      best->hosts.push_back(host);
    }
  }
}

}  // namespace

void level_memory(std::vector<Host>& hosts, double weight_bytes) {
  constexpr double for_values = 1 << 30;
  for (Host& host : hosts) {
    host.memory = host.memory > 2 * weight_bytes + for_values ? unlimited : host.memory;
  }
}

Placer::Placer(const Topology& topology, const Programs& programs, const Hosts& hosts)
    : topology_(topology), plan_(topology.plan), hosts_(hosts) {
  for (const auto& program : programs) {
    const PortableProgram* const portable = PortableProgram::of(*program);
    needs_.add(portable != nullptr ? portable->package().needs : Needs());
  }
}

std::vector<HostIndex> Placer::hosts_called(const std::string& name) const {
  const bool is_address = name.find(':') != std::string::npos;
  const std::string spelled = is_address ? Address::parse(name).text() : name;
  std::vector<HostIndex> found;
  for (const HostIndex host : hosts_.indices()) {
    const std::optional<ListEntry>& entry = hosts_[host].entry;
    if (entry ? hosts_[host].name == spelled || entry->name == spelled ||
                    std::to_string(entry->number) == name
              : host == coordinator_host && hosts_[host].name == name) {
      found.push_back(host);
    }
  }
  return found;
}

std::vector<HostIndex> Placer::requested_for(SubgraphIndex stage) const {
  std::set<HostIndex> requested;
  for (const std::string& name : plan_.subgraphs[stage].scheduling.hosts) {
    const std::vector<HostIndex> found = hosts_called(name);
    requested.insert(found.begin(), found.end());
  }
  return {requested.begin(), requested.end()};
}

bool Placer::can_run(HostIndex host, SubgraphIndex stage) const {
  const Needs& needs = needs_[stage];
  return host == coordinator_host ||
         (needs.is_portable && hosts_[host].is_known &&
          (needs.module.empty() || hosts_[host].modules.contains(needs.module)) &&
          (needs.backend.empty() || hosts_[host].backends.contains(needs.backend)));
}

void Placer::require_listed(SubgraphIndex stage) const {
  std::size_t last_number = 0;
  for (const HostProfile& host : hosts_) {
    last_number = std::max(last_number, host.entry ? host.entry->number : 0);
  }
  for (const std::string& name : plan_.subgraphs[stage].scheduling.hosts) {
    if (hosts_called(name).empty()) {
      fail("{} is not {}, a listed worker's address, or its number from 0 to {}", quote(name),
           quote(coordinator_name), last_number);
    }
  }
}

void Placer::check_requested_hosts() const {
  for (const SubgraphIndex stage : plan_.subgraphs.indices()) {
    const auto check = [&] {
      require_listed(stage);
      for (const HostIndex host : requested_for(stage)) {
        if (host != coordinator_host && !needs_[stage].is_portable) {
          fail(
              "it cannot run on a worker: it is a function in the program's own code, or has a "
              "path among its settings");
        }
        if (hosts_[host].is_known && !can_run(host, stage) && !needs_[stage].backend.empty()) {
          fail("worker {} does not offer the backend {}", hosts_[host].name,
               quote(needs_[stage].backend));
        }
        if (hosts_[host].is_known && !can_run(host, stage)) {
          fail("worker {} does not have {}; start it with --load and that library",
               hosts_[host].name, quote(needs_[stage].module));
        }
      }
    };
    const std::vector<std::string>& nodes = plan_.subgraphs[stage].nodes;
    with_context(
        [&] { return stage_context(stage) + (nodes.empty() ? "" : quote(nodes[0]) + ": "); },
        check);
  }
}

std::vector<HostIndex> Placer::candidates_for(SubgraphIndex stage) const {
  std::vector<HostIndex> candidates = requested_for(stage);
  const bool names_hosts = !candidates.empty();
  for (std::size_t worker = 1; !names_hosts && worker < hosts_.size(); ++worker) {
    candidates.emplace_back(worker);
  }
  std::erase_if(candidates, [&](HostIndex host) { return !can_run(host, stage); });
  const bool is_function = !needs_[stage].is_portable || !needs_[stage].module.empty();
  return candidates.empty() && is_function && !names_hosts ? std::vector{coordinator_host}
                                                           : candidates;
}

double Placer::seconds_of(SubgraphIndex stage) const {
  const Subgraph& subgraph = plan_.subgraphs[stage];
  return subgraph.estimated_seconds > 0 || subgraph.role == Role::Gather
             ? subgraph.estimated_seconds
             : function_seconds;
}

double Placer::weights_on(HostIndex host, const Assignment& assignment) const {
  return sum_of<double>(plan_.subgraphs.indices(), [&](SubgraphIndex stage) {
    return assignment.is_at(stage, host) ? needs_[stage].weight_bytes : 0;
  });
}

MeasuredRow Placer::row_of(const Stages& stages) const {
  MeasuredRow row{.input_bytes = needs_[stages[0]].input_bytes};
  for (const SubgraphIndex stage : stages) {
    const Needs& needs = needs_[stage];
    row.units.push_back(
        {{seconds_of(stage)}, needs.weight_bytes, needs.live_bytes, needs.output_bytes});
  }
  return row;
}

Assignment Placer::ideal() const {
  std::map<std::vector<HostIndex>, Stages> by_candidates;
  for (const SubgraphIndex stage : topology_.order) {
    by_candidates[candidates_for(stage)].push_back(stage);
  }
  // All start in a group without hosts.
  Assignment assignment{{{}}, std::vector<std::uint32_t>(plan_.subgraphs.size())};
  for (const auto& [candidates, stages] : by_candidates) {
    if (!candidates.empty()) {
      spread(stages, candidates, assignment);
    }
  }
  pin_unreplicable(assignment);
  return finished(assignment);
}

void Placer::spread(const Stages& stages, const std::vector<HostIndex>& candidates,
                    Assignment& assignment) const {
  std::vector<Host> figures;
  for (const HostIndex host : candidates) {
    figures.emplace_back(hosts_[host].figures).memory -= weights_on(host, assignment);
  }
  double weight_bytes = 0;
  std::size_t wanted = 0;
  for (const SubgraphIndex stage : stages) {
    weight_bytes += needs_[stage].weight_bytes;
    wanted = std::max(wanted, plan_.subgraphs[stage].spread);
  }
  level_memory(figures, weight_bytes);
  const MeasuredRow row = row_of(stages);
  wanted = std::min({wanted, stages.size(), candidates.size()});
  std::vector<HostedStage> parts = search(row, figures, {.stages = wanted}).stages;
  if (parts.empty() && wanted > 0) {
    parts = search(row, figures, {}).stages;
  }
  add_idle_hosts(row, figures, parts);
  for (const HostedStage& part : parts) {
    auto replicas = mapped(part.hosts, [&](std::size_t host) { return candidates[host]; });
    const std::span<const SubgraphIndex> own(&stages[part.first], part.end - part.first);
    give({own.begin(), own.end()}, std::move(replicas), assignment);
  }
}

// A bound on concurrency holds for the whole pipeline, unless the user has listed the replicas.
void Placer::pin_unreplicable(Assignment& assignment) const {
  Table<HostIndex, std::size_t> pinned(hosts_.size());
  for (const SubgraphIndex stage : topology_.order) {
    const Scheduling& scheduling = plan_.subgraphs[stage].scheduling;
    const std::vector<HostIndex>& replicas = assignment.group_at(stage).hosts;
    if (replicas.size() > 1 &&
        (scheduling.in_order || (scheduling.concurrency > 0 && scheduling.hosts.empty()))) {
      const HostIndex host =
          *std::ranges::min_element(replicas, {}, [&](HostIndex other) { return pinned[other]; });
      ++pinned[host];
      give({stage}, {host}, assignment);
    }
  }
}

Assignment Placer::mended(Assignment ideal, const Assignment* before, bool may_fall_back) const {
  for (Assignment::Group& group : ideal.groups) {
    std::erase_if(group.hosts, [&](HostIndex host) { return !hosts_[host].is_usable; });
  }
  for (const SubgraphIndex stage : plan_.subgraphs.indices()) {
    if (before != nullptr && plan_.subgraphs[stage].scheduling.in_order &&
        needs_[stage].backend.empty() && !before->group_at(stage).hosts.empty()) {
      const HostIndex host = before->group_at(stage).hosts[0];
      if (hosts_[host].is_usable && can_run(host, stage) && !ideal.is_at(stage, host)) {
        give({stage}, {host}, ideal);
      }
    }
  }
  for (std::size_t group = 0; group < ideal.groups.size(); ++group) {
    if (const Stages stages = members(ideal, group);
        ideal.groups[group].hosts.empty() && !stages.empty()) {
      rehouse(stages, may_fall_back, ideal);
    }
  }
  return finished(ideal);
}

std::set<std::size_t> Placer::fallen_back(const Assignment& assignment) const {
  std::set<std::size_t> groups;
  for (const SubgraphIndex stage : plan_.subgraphs.indices()) {
    if (assignment.is_at(stage, coordinator_host) &&
        std::ranges::count(candidates_for(stage), coordinator_host) == 0) {
      groups.insert(assignment.group_of[stage.position()]);
    }
  }
  return groups;
}

Reserve Placer::reserve_after(HostIndex lost) const {
  Reserve reserve;
  for (const SubgraphIndex stage : plan_.subgraphs.indices()) {
    int able = 0;
    int left = 0;
    for (const HostIndex host : hosts_.indices()) {
      if (host != coordinator_host && can_run(host, stage)) {
        ++able;
        left += hosts_[host].is_usable ? 1 : 0;
      }
    }
    if (can_run(lost, stage)) {
      reserve.is_low = reserve.is_low || left <= 2;
      reserve.is_last = reserve.is_last || (left == 1 && able >= 3);
    }
  }
  return reserve;
}

HostIndex Placer::least_loaded(const Stages& stages, const Assignment& assignment) const {
  HostIndex best;
  double least = unlimited;
  for (std::size_t worker = 1; worker < hosts_.size(); ++worker) {
    const HostIndex host(worker);
    const Host& figures = hosts_[host].figures;
    bool is_able = hosts_[host].is_usable;
    double weights = weights_on(host, assignment);
    double live = 0;
    double seconds = hop_seconds;
    for (const SubgraphIndex stage : stages) {
      is_able = is_able && can_run(host, stage);
      weights += needs_[stage].weight_bytes;
      live = std::max(live, needs_[stage].live_bytes);
      seconds += seconds_of(stage);
    }
    for (const SubgraphIndex stage : plan_.subgraphs.indices()) {
      const auto replicas = static_cast<double>(assignment.group_at(stage).hosts.size());
      seconds += assignment.is_at(stage, host) ? seconds_of(stage) / replicas : 0;
    }
    if (is_able && memory_on(figures, weights, live) <= figures.memory &&
        seconds / speed_of(figures) < least) {
      best = host;
      least = seconds / speed_of(figures);
    }
  }
  return best;
}

void Placer::rehouse(const Stages& stages, bool may_fall_back, Assignment& assignment) const {
  if (const HostIndex host = least_loaded(stages, assignment)) {
    give(stages, {host}, assignment);
    return;
  }
  for (const SubgraphIndex stage : stages) {
    HostIndex host = least_loaded({stage}, assignment);
    const bool is_welcome =
        may_fall_back || std::ranges::count(candidates_for(stage), coordinator_host) > 0;
    if (!host && is_welcome && hosts_[coordinator_host].is_usable) {
      host = coordinator_host;
    }
    if (!host) {
      const Needs& needs = needs_[stage];
      if (!needs.backend.empty() && candidates_for(stage).empty()) {
        fail("no worker offers the backend {}, which stage {} needs", quote(needs.backend),
             stage.position());
      }
      fail("no worker can run stage {}, which needs {}", stage.position(),
           needs.module.empty()
               ? fmt::format("{:.1f} MiB", (needs.weight_bytes + needs.live_bytes) / (1 << 20))
               : quote(needs.module));
    }
    give({stage}, {host}, assignment);
  }
}

Placer::Stages Placer::members(const Assignment& assignment, std::size_t group) const {
  Stages stages = topology_.order;
  std::erase_if(
      stages, [&](SubgraphIndex stage) { return assignment.group_of[stage.position()] != group; });
  return stages;
}

Assignment Placer::finished(const Assignment& assignment) const {
  const auto is_fan_out = [](const Subgraph& subgraph) { return subgraph.role == Role::FanOut; };
  const bool has_items = std::ranges::any_of(plan_.subgraphs, is_fan_out);
  Assignment result{{}, assignment.group_of};
  for (std::size_t old = 0; old < assignment.groups.size(); ++old) {
    const Stages stages = members(assignment, old);
    if (stages.empty()) {
      continue;
    }
    give(stages, assignment.groups[old].hosts, result);
    Assignment::Group& group = result.groups.back();
    const MeasuredRow row = row_of(stages);
    for (const HostIndex host : group.hosts) {
      group.periods.push_back(
          cost_of(row, {hosts_[host].figures}, {0, stages.size(), 0, {0}}).period());
    }
    group.spreads_items = has_items && std::ranges::none_of(stages, [&](SubgraphIndex stage) {
                            return is_fan_out(plan_.subgraphs[stage]);
                          });
  }
  return result;
}

}  // namespace stagewise::cluster
