#include "actors/cluster/deployer.hpp"

#include <algorithm>
#include <ranges>

#include "graph/base/error.hpp"
#include "graph/base/mapped_file.hpp"

namespace stagewise::cluster {
namespace {

/// Stages that kill each worker that compiles them would otherwise be sent round for ever.
constexpr std::size_t most_broken_off = 12;

void add_blobs(const Programs& programs, std::map<BlobKey, Blob>& blobs) {
  for (const auto& program : programs) {
    if (const PortableProgram* const portable = PortableProgram::of(*program)) {
      const Package& package = portable->package();
      for (std::size_t blob = 0; blob < package.keys.size(); ++blob) {
        blobs.emplace(package.keys[blob], package.payload[blob]);
      }
    }
  }
}

/// Without the names of layers, which are most of it and which only reports need.
Plan for_workers(Plan plan) {
  plan.removed.clear();
  plan.states.clear();
  for (Subgraph& subgraph : plan.subgraphs) {
    subgraph.nodes.clear();
  }
  return plan;
}

/// Adds to a worker's command what it needs to run the programs.
void add_flags_for(const Programs& programs, std::vector<std::string>& command) {
  std::set<std::string> flags;
  for (const auto& program : programs) {
    if (const PortableProgram* const portable = PortableProgram::of(*program)) {
      const Needs& needs = portable->package().needs;
      flags.insert("--backend=" + (needs.backend.empty() ? "cpu" : needs.backend));
      if (!needs.library.empty()) {
        // A library's path is absolute. Anything else is the name of a Python module.
        flags.insert((needs.library.starts_with('/') ? "--load=" : "--import=") + needs.library);
      }
    }
  }
  command.insert(command.end(), flags.begin(), flags.end());
}

}  // namespace

Deployer::Deployer(const ClusterOptions& options, WorkerLinks& links, Coordinator& coordinator)
    : options_(options),
      links_(links),
      coordinator_(coordinator),
      bytes_sent_(links.workers().size()) {}

void Deployer::add(const Version& version, Programs programs) {
  plans_.try_emplace(version.topology.get(), PlanRecord{static_cast<std::uint32_t>(plans_.size())});
  rollouts_[version.number] = {version, std::move(programs)};
}

Placer Deployer::placer(std::uint32_t version, const Hosts& hosts) const {
  const Rollout& rollout = rollouts_.at(version);
  return {*rollout.version.topology, rollout.programs, hosts};
}

void Deployer::check_requested_hosts(std::uint32_t version) const {
  if (assignment_of(rollouts_.at(version).version.topology.get()) == nullptr) {
    placer(version, links_.hosts(options_.threads)).check_requested_hosts();
  }
}

Deployer::Offer Deployer::offer(std::uint32_t version) {
  Rollout& rollout = rollouts_.at(version);
  if (!std::exchange(rollout.has_begun, true)) {
    place(rollout);
  }
  if (rollout.is_hopeless()) {
    return {nullptr, *rollout.obstacle + links_.problems()};
  }
  return {rollout.current};
}

void Deployer::tidy() {
  // A host keeps a program while any deployment has it, so old ones stay until the new are ready.
  const auto is_pending = [](const Rollout& one) {
    return one.has_begun && !one.current && !one.is_hopeless();
  };
  if (std::ranges::any_of(rollouts_ | std::views::values, is_pending)) {
    return;
  }
  const auto release_if_unused = [this](const auto& entry) {
    const std::shared_ptr<const Deployment>& deployment = entry.first;
    if (deployment.use_count() > 1) {
      return false;
    }
    coordinator_.host().uninstall(deployment->number);
    for (const HostIndex host : deployment->assignment.all_hosts()) {
      links_.send(host, Release{deployment->number});
    }
    return true;
  };
  if (std::erase_if(deployments_, release_if_unused) > 0) {
    blobs_.clear();
    for (const auto& [deployment, programs] : deployments_) {
      add_blobs(programs, blobs_);
    }
  }
  if (!precautions_.isolates || !can_isolate_) {
    links_.retire_child();
  }
}

void Deployer::review(HostIndex host) {
  for (auto& [number, rollout] : rollouts_) {
    rollout.refusals.erase(host);
    place(rollout);
  }
}

void Deployer::forget(HostIndex host) {
  bytes_sent_[host] = 0;
  for (auto& [topology, plan] : plans_) {
    if (plan.latest) {
      for (Assignment::Group& group : plan.latest->groups) {
        std::erase(group.hosts, host);
      }
    }
  }
  for (auto& [number, rollout] : rollouts_) {
    rollout.refusals.erase(host);
  }
}

void Deployer::take(Precautions precautions) {
  if (precautions != precautions_) {
    precautions_ = std::move(precautions);
    place_all();
  }
}

void Deployer::give_up_isolating(const std::string& reason) {
  can_isolate_ = false;
  options_.notify("no child process can run the requests that have lost a worker: " + reason);
  place_all();
}

void Deployer::restart() {
  for (auto& [number, rollout] : rollouts_) {
    rollout.broken_off += rollout.next && !rollout.current ? 1 : 0;
    rollout.current.reset();
    rollout.next.reset();
  }
}

Hosts Deployer::hosts_for(const Rollout& rollout, const std::set<HostIndex>& left_out) const {
  Hosts hosts = links_.hosts(options_.threads);
  for (const HostIndex host : hosts.indices()) {
    hosts[host].is_usable =
        hosts[host].is_usable && !rollout.refusals.contains(host) && !left_out.contains(host);
  }
  return hosts;
}

Assignment Deployer::assign(const Rollout& rollout, const std::set<HostIndex>& left_out) const {
  const Hosts hosts = hosts_for(rollout, left_out);
  const Placer chooser = placer(rollout.version.number, hosts);
  return chooser.mended(chooser.ideal(), assignment_of(rollout.version.topology.get()),
                        options_.may_fall_back);
}

bool Deployer::can_do_without(std::uint32_t version, const std::set<HostIndex>& hosts) const {
  try {
    assign(rollouts_.at(version), hosts);
    return true;
  } catch (const Error&) {
    return false;
  }
}

bool Deployer::can_spare(const std::set<HostIndex>& hosts) const {
  return std::ranges::all_of(rollouts_ | std::views::keys,
                             [&](std::uint32_t version) { return can_do_without(version, hosts); });
}

std::optional<std::string> Deployer::obstacle() const {
  for (const auto& [number, rollout] : rollouts_) {
    if (rollout.obstacle) {
      return rollout.obstacle;
    }
  }
  return std::nullopt;
}

void Deployer::place_all() {
  for (auto& [number, rollout] : rollouts_) {
    place(rollout);
  }
}

bool Deployer::has_child() {
  std::vector<std::string> command = options_.child_command;
  for (const auto& [number, rollout] : rollouts_) {
    add_flags_for(rollout.programs, command);
  }
  links_.start_child(command);
  return links_.workers()[links_.child()].state == WorkerLinks::State::Up;
}

void Deployer::place(Rollout& rollout) {
  if (!rollout.has_begun) {
    return;
  }
  const std::set<HostIndex>& avoided = precautions_.avoided;
  const bool avoids = !avoided.empty() && can_do_without(rollout.version.number, avoided);
  Assignment wanted;
  try {
    wanted = assign(rollout, avoids ? avoided : std::set<HostIndex>());
  } catch (const Error& error) {
    obstruct(rollout, error.what());
    return;
  }
  rollout.obstacle.reset();
  const Hosts hosts = hosts_for(rollout, {});
  const std::set<std::size_t> fallen = placer(rollout.version.number, hosts).fallen_back(wanted);
  const bool isolates = !fallen.empty() && precautions_.isolates && can_isolate_;
  if (isolates) {
    try {
      if (!has_child()) {
        rollout.current.reset();
        rollout.next.reset();
        return;
      }
    } catch (const Error& error) {
      give_up_isolating(error.what());
      return;
    }
    for (const std::size_t group : fallen) {
      wanted.groups[group].hosts = {links_.child()};
    }
  }
  if (rollout.broken_off > most_broken_off + 1 + links_.listed().size()) {
    rollout.obstacle = "workers keep being lost while they set the stages up";
    rollout.hopeless_at = Clock::now();
  }
  if (rollout.current && rollout.current->assignment == wanted) {
    rollout.next.reset();
  } else if (!rollout.next || rollout.next->assignment != wanted) {
    prepare(rollout, std::move(wanted), !fallen.empty() && !isolates);
  }
}

void Deployer::obstruct(Rollout& rollout, const std::string& reason) {
  const Table<HostIndex, WorkerLinks::Worker>& workers = links_.workers();
  const auto is_missed = [](const WorkerLinks::Worker& worker) {
    return worker.is_known && worker.state != WorkerLinks::State::Up;
  };
  const auto is_up = [](const WorkerLinks::Worker& worker) {
    return worker.state == WorkerLinks::State::Up;
  };
  // A name may yet lead to new workers, in place of those that are gone.
  const bool may_pass = std::ranges::any_of(workers, is_missed) ||
                        (links_.has_known_any() && std::ranges::none_of(workers, is_up));
  if (!rollout.obstacle || !may_pass) {
    rollout.hopeless_at = Clock::now() + (may_pass ? options_.patience : Network::Duration());
  }
  rollout.obstacle = std::ranges::any_of(workers, is_up) ? reason : "no worker is left";
  // The cause comes first. A fault of the model is the same on every host, and is said once.
  std::map<std::string, HostIndex> causes;
  for (const auto& [host, refusal] : rollout.refusals) {
    causes.emplace(refusal, host);
  }
  std::string refused;
  for (const auto& [refusal, host] : causes) {
    refused +=
        fmt::format("{}{} (on {})", refused.empty() ? "" : "; ", refusal,
                    host == coordinator_host ? "this machine" : workers[host].address.text());
  }
  rollout.obstacle = refused.empty() ? rollout.obstacle : refused;
  rollout.current.reset();
  rollout.next.reset();
}

void Deployer::prepare(Rollout& rollout, Assignment assignment, bool falls_back) {
  const Topology& topology = *rollout.version.topology;
  rollout.next =
      std::make_shared<Deployment>(Deployment{{++last_deployment_, rollout.version.topology},
                                              std::move(assignment),
                                              coordinator_host,
                                              falls_back});
  rollout.awaited = rollout.next->assignment.all_hosts();
  deployments_.emplace_back(rollout.next, rollout.programs);
  add_blobs(rollout.programs, blobs_);

  Prepare message{last_deployment_, plans_.at(&topology).number, for_workers(topology.plan),
                  topology.item_window, rollout.next->assignment};
  for (const HostIndex host : rollout.awaited) {
    const WorkerLinks::Worker& worker = links_.workers()[host];
    if (host == links_.child()) {
      message.peers[host] = {};
    } else if (host != coordinator_host) {
      const Welcome& welcome = worker.welcome;
      message.peers[host] = {
          welcome.advertised.empty() ? worker.address.text() : welcome.advertised, welcome.token};
    }
  }
  for (const HostIndex host : rollout.awaited) {
    if (host == coordinator_host) {
      install_here(*rollout.next, rollout.programs);
      continue;
    }
    message.self = host;
    message.manifests.clear();
    for (const SubgraphIndex stage : rollout.programs.indices()) {
      if (message.assignment.is_at(stage, host)) {
        message.manifests[stage] = PortableProgram::of(*rollout.programs[stage])->package().keys;
      }
    }
    links_.send(host, message);
  }
}

void Deployer::install_here(const Deployment& deployment, Programs programs) {
  for (const SubgraphIndex stage : programs.indices()) {
    programs[stage] =
        deployment.assignment.is_at(stage, coordinator_host) ? programs[stage] : nullptr;
  }
  try {
    coordinator_.host().install(deployment, programs);
  } catch (const Error& error) {
    coordinator_.post([this, ready = Ready{deployment.number, {}, error.what()}] {
      receive(coordinator_host, ready);
    });
    return;
  }
  // The strand is held so that the pipeline's end waits for the compiler.
  compiler_.post([strand = coordinator_.strand(), post = coordinator_.poster(), this,
                  ready = Ready{deployment.number}, programs = std::move(programs)]() mutable {
    for (const SubgraphIndex stage : programs.indices()) {
      try {
        const auto* const portable = dynamic_cast<const PortableProgram*>(programs[stage].get());
        if (portable != nullptr && !ready.refusal) {
          portable->here();
        }
      } catch (...) {
        ready.refusal = stage_context(stage) + current_error_message();
      }
    }
    programs = {};
    post([this, ready] { receive(coordinator_host, ready); });
  });
}

void Deployer::receive(HostIndex host, Ready ready) {
  const auto found = std::ranges::find_if(rollouts_, [&](const auto& entry) {
    return entry.second.next && entry.second.next->number == ready.version;
  });
  if (found == rollouts_.end()) {
    return;
  }
  Rollout& rollout = found->second;
  if (ready.refusal && host == links_.child()) {
    give_up_isolating(printable(*ready.refusal));
    return;
  }
  if (ready.refusal) {
    rollout.refusals[host] = printable(*ready.refusal);
    rollout.next.reset();
    place(rollout);
    return;
  }
  const Programs& programs = rollout.programs;
  for (const SubgraphIndex stage : programs.indices()) {
    const PortableProgram* const portable = PortableProgram::of(*programs[stage]);
    if (auto info = ready.programs.extract(stage); info && portable != nullptr) {
      portable->learn(std::move(info.mapped()));
    }
  }
  rollout.awaited.erase(host);
  if (rollout.awaited.empty()) {
    rollout.current = std::exchange(rollout.next, nullptr);
    rollout.obstacle.reset();
    rollout.broken_off = 0;
    std::optional<Assignment>& latest = plans_.at(rollout.version.topology.get()).latest;
    for (Assignment::Group& group : latest.emplace(rollout.current->assignment).groups) {
      std::ranges::replace(group.hosts, links_.child(), coordinator_host);
    }
    for (const auto& [refuser, refusal] : rollout.refusals) {
      options_.notify(fmt::format("worker {} is left out: {}",
                                  links_.workers()[refuser].address.text(), refusal));
    }
  }
}

void Deployer::serve(HostIndex host, const Want& want) {
  Slice slice;
  const auto found = blobs_.find(want.blob);
  if (found != blobs_.end() && want.offset <= want.blob.size &&
      want.size <= want.blob.size - want.offset) {
    const auto size = static_cast<std::int64_t>(want.size);
    const Blob& blob = found->second;
    // Once it has been sent, nothing that has been read of the blob stays resident.
    const std::span<const std::byte> read = blob.bytes.first(want.offset + want.size);
    const auto let_go = [owner = blob.owner, read](const void*) { MappedFile::evict(read); };
    slice.bytes =
        Tensor::borrow(ElementType::UInt8, {size},
                       const_cast<std::byte*>(read.data()) + want.offset, {read.data(), let_go});
    bytes_sent_[host] += size;
  }
  links_.send(host, slice);
}

bool Deployer::is_offering(HostIndex host) const {
  const auto is_there = [&](const std::shared_ptr<const Deployment>& deployment) {
    return deployment && deployment->assignment.all_hosts().contains(host);
  };
  return std::ranges::any_of(rollouts_, [&](const auto& entry) {
    return is_there(entry.second.current) || is_there(entry.second.next);
  });
}

const Deployer::Rollout* Deployer::latest(std::uint32_t plan_number) const {
  for (const auto& [number, rollout] : rollouts_ | std::views::reverse) {
    if (plans_.at(rollout.version.topology.get()).number == plan_number) {
      return &rollout;
    }
  }
  return nullptr;
}

const Assignment* Deployer::assignment_of(const Topology* topology) const {
  const auto found = plans_.find(topology);
  return found != plans_.end() && found->second.latest ? &*found->second.latest : nullptr;
}

}  // namespace stagewise::cluster
