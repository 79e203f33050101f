#include "actors/cluster/deployer.hpp"

#include <algorithm>

#include "graph/base/error.hpp"

namespace stagewise::cluster {
namespace {

/// Stages that kill each worker that compiles them would otherwise be sent round for ever.
constexpr std::size_t most_broken_off = 12;

void add_blobs(const Topology& deployment, std::map<BlobKey, Blob>& blobs) {
  for (const auto& program : deployment.programs()) {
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

/// Adds to a worker's command what it needs to run the deployment's stages.
void add_flags_for(const Topology& deployment, std::vector<std::string>& command) {
  std::set<std::string> flags;
  for (const auto& program : deployment.programs()) {
    if (const PortableProgram* const portable = PortableProgram::of(*program)) {
      const Needs& needs = portable->package().needs;
      flags.insert("--backend=" + (needs.backend.empty() ? "cpu" : needs.backend));
      if (!needs.library.empty()) {
        flags.insert("--load=" + needs.library);
      }
    }
  }
  command.insert(command.end(), flags.begin(), flags.end());
}

}  // namespace

Deployer::Deployer(const ClusterOptions& options, WorkerLinks& links, Site::Post post)
    : options_(options),
      links_(links),
      post_(std::move(post)),
      bytes_sent_(links.workers().size()) {}

Deployer::Offer Deployer::offer(const std::shared_ptr<const Topology>& deployment) {
  const auto [entry, is_new] = versions_.try_emplace(deployment.get(), Version{deployment});
  Version& version = entry->second;
  if (is_new) {
    const auto number = static_cast<std::uint32_t>(plans_.size());
    plans_.try_emplace(&deployment->plan(), PlanRecord{number, deployment});
    place(version);
  }
  if (version.is_hopeless()) {
    return {nullptr, *version.obstacle + links_.problems()};
  }
  return {version.current};
}

void Deployer::keep(const std::shared_ptr<const Topology>& deployment) {
  plans_.at(&deployment->plan()).kept = deployment;
}

void Deployer::tidy(const std::function<bool(const Topology&)>& is_needed) {
  std::erase_if(versions_, [&](const auto& entry) {
    const Topology& deployment = *entry.first;
    return plans_.at(&deployment.plan()).kept.get() != &deployment && !is_needed(deployment);
  });
  // A host keeps a program while any setup has it, so the old ones stay until the new are ready.
  for (const auto& [plan, record] : plans_) {
    if (const Version& version = versions_.at(record.kept.get());
        !version.current && !version.is_hopeless()) {
      return;
    }
  }
  const auto released =
      std::erase_if(setups_, [this](const std::shared_ptr<const Deployment>& setup) {
        if (setup.use_count() > 1) {
          return false;
        }
        for (const HostIndex host : setup->assignment.all_hosts()) {
          links_.send(host, Release{setup->number});
        }
        return true;
      });
  if (released > 0) {
    blobs_.clear();
    for (const auto& setup : setups_) {
      add_blobs(*setup->deployment, blobs_);
    }
  }
  if (!precautions_.isolates || !can_isolate_) {
    links_.retire_child();
  }
}

void Deployer::review(HostIndex host) {
  for (auto& [deployment, version] : versions_) {
    version.refusals.erase(host);
    place(version);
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
  for (auto& [deployment, version] : versions_) {
    version.broken_off += version.next && !version.current ? 1 : 0;
    version.current.reset();
    version.next.reset();
  }
}

Hosts Deployer::hosts_for(const Version& version, const std::set<HostIndex>& left_out) const {
  Hosts hosts = links_.hosts(options_.threads);
  for (const HostIndex host : hosts.indices()) {
    hosts[host].is_usable =
        hosts[host].is_usable && !version.refusals.contains(host) && !left_out.contains(host);
  }
  return hosts;
}

Assignment Deployer::assign(const Version& version, const std::set<HostIndex>& left_out) const {
  const Hosts hosts = hosts_for(version, left_out);
  const std::optional<Assignment>& latest = plans_.at(&version.deployment->plan()).latest;
  const Placer placer(*version.deployment, hosts);
  return placer.mended(placer.ideal(), latest ? &*latest : nullptr, options_.may_fall_back);
}

bool Deployer::can_do_without(const Topology& deployment, const std::set<HostIndex>& hosts) const {
  try {
    assign(versions_.at(&deployment), hosts);
    return true;
  } catch (const Error&) {
    return false;
  }
}

void Deployer::place_all() {
  for (auto& [deployment, version] : versions_) {
    place(version);
  }
}

bool Deployer::has_child() {
  std::vector<std::string> command = options_.child_command;
  for (const auto& [plan, record] : plans_) {
    add_flags_for(*record.kept, command);
  }
  links_.start_child(command);
  return links_.workers()[links_.child()].state == WorkerLinks::State::Up;
}

void Deployer::place(Version& version) {
  const std::set<HostIndex>& avoided = precautions_.avoided;
  const bool avoids = !avoided.empty() && can_do_without(*version.deployment, avoided);
  Assignment wanted;
  try {
    wanted = assign(version, avoids ? avoided : std::set<HostIndex>());
  } catch (const Error& error) {
    obstruct(version, error.what());
    return;
  }
  version.obstacle.reset();
  const Hosts hosts = hosts_for(version, {});
  const std::set<std::size_t> fallen = Placer(*version.deployment, hosts).fallen_back(wanted);
  const bool isolates = !fallen.empty() && precautions_.isolates && can_isolate_;
  if (isolates) {
    try {
      if (!has_child()) {
        version.current.reset();
        version.next.reset();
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
  if (version.broken_off > most_broken_off + hosts.size()) {
    version.obstacle = "workers keep being lost while they set the stages up";
    version.hopeless_at = Clock::now();
  }
  if (version.current && version.current->assignment == wanted) {
    version.next.reset();
  } else if (!version.next || version.next->assignment != wanted) {
    prepare(version, std::move(wanted), !fallen.empty() && !isolates);
  }
}

void Deployer::obstruct(Version& version, const std::string& reason) {
  const Table<HostIndex, WorkerLinks::Worker>& workers = links_.workers();
  const auto is_missed = [](const WorkerLinks::Worker& worker) {
    return worker.is_known && worker.state != WorkerLinks::State::Up;
  };
  const auto is_up = [](const WorkerLinks::Worker& worker) {
    return worker.state == WorkerLinks::State::Up;
  };
  const bool may_pass = std::any_of(workers.begin(), workers.end(), is_missed);
  if (!version.obstacle || !may_pass) {
    version.hopeless_at = Clock::now() + (may_pass ? options_.patience : Network::Duration());
  }
  version.obstacle =
      std::any_of(workers.begin(), workers.end(), is_up) ? reason : "no worker is left";
  // The cause comes first. A fault of the model is the same on every host, and is said once.
  std::map<std::string, HostIndex> causes;
  for (const auto& [host, refusal] : version.refusals) {
    causes.emplace(refusal, host);
  }
  std::string refused;
  for (const auto& [refusal, host] : causes) {
    refused +=
        fmt::format("{}{} (on {})", refused.empty() ? "" : "; ", refusal,
                    host == coordinator_host ? "this machine" : workers[host].address.text());
  }
  version.obstacle = refused.empty() ? version.obstacle : refused;
  version.current.reset();
  version.next.reset();
}

void Deployer::prepare(Version& version, Assignment assignment, bool falls_back) {
  const Topology& deployment = *version.deployment;
  version.next = std::make_shared<Deployment>(
      Deployment{++last_setup_, version.deployment, std::move(assignment), falls_back});
  version.awaited = version.next->assignment.all_hosts();
  setups_.push_back(version.next);
  add_blobs(deployment, blobs_);

  Prepare message{last_setup_, plans_.at(&deployment.plan()).number, for_workers(deployment.plan()),
                  version.next->assignment};
  for (const HostIndex host : version.awaited) {
    const WorkerLinks::Worker& worker = links_.workers()[host];
    if (host == links_.child()) {
      message.peers[host] = {};
    } else if (host != coordinator_host) {
      const Welcome& welcome = worker.welcome;
      message.peers[host] = {
          welcome.advertised.empty() ? worker.address.text() : welcome.advertised, welcome.token};
    }
  }
  for (const HostIndex host : version.awaited) {
    if (host == coordinator_host) {
      compile_here(version.next);
      continue;
    }
    message.self = host;
    message.manifests.clear();
    for (const SubgraphIndex stage : deployment.programs().indices()) {
      if (message.assignment.is_at(stage, host)) {
        message.manifests[stage] =
            PortableProgram::of(*deployment.programs()[stage])->package().keys;
      }
    }
    links_.send(host, message);
  }
}

void Deployer::compile_here(const std::shared_ptr<const Deployment>& setup) {
  compiler_.post([this, setup] {
    Ready ready{setup->number};
    const Programs& programs = setup->deployment->programs();
    for (const SubgraphIndex stage : programs.indices()) {
      const PortableProgram* const portable = PortableProgram::of(*programs[stage]);
      try {
        if (portable != nullptr && !ready.refusal &&
            setup->assignment.is_at(stage, coordinator_host)) {
          portable->here();
        }
      } catch (...) {
        ready.refusal = stage_context(stage) + current_error_message();
      }
    }
    post_([this, ready] { receive(coordinator_host, ready); });
  });
}

void Deployer::receive(HostIndex host, Ready ready) {
  const auto found = std::ranges::find_if(versions_, [&](const auto& entry) {
    return entry.second.next && entry.second.next->number == ready.setup;
  });
  if (found == versions_.end()) {
    return;
  }
  Version& version = found->second;
  if (ready.refusal && host == links_.child()) {
    give_up_isolating(printable(*ready.refusal));
    return;
  }
  if (ready.refusal) {
    version.refusals[host] = printable(*ready.refusal);
    version.next.reset();
    place(version);
    return;
  }
  const Programs& programs = version.deployment->programs();
  for (const SubgraphIndex stage : programs.indices()) {
    const PortableProgram* const portable = PortableProgram::of(*programs[stage]);
    if (auto info = ready.programs.extract(stage); info && portable != nullptr) {
      portable->learn(std::move(info.mapped()));
    }
  }
  version.awaited.erase(host);
  if (version.awaited.empty()) {
    version.current = std::exchange(version.next, nullptr);
    version.obstacle.reset();
    version.broken_off = 0;
    std::optional<Assignment>& latest = plans_.at(&version.deployment->plan()).latest;
    for (Assignment::Group& group : latest.emplace(version.current->assignment).groups) {
      std::ranges::replace(group.hosts, links_.child(), coordinator_host);
    }
    for (const auto& [refuser, refusal] : version.refusals) {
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
    slice.bytes =
        Tensor::borrow(ElementType::UInt8, {size},
                       const_cast<std::byte*>(blob.bytes.data()) + want.offset, blob.owner);
    bytes_sent_[host] += size;
  }
  links_.send(host, slice);
}

bool Deployer::is_offering(HostIndex host) const {
  const auto is_there = [&](const std::shared_ptr<const Deployment>& setup) {
    return setup && setup->assignment.all_hosts().contains(host);
  };
  return std::ranges::any_of(versions_, [&](const auto& entry) {
    return is_there(entry.second.current) || is_there(entry.second.next);
  });
}

const Topology* Deployer::kept(std::uint32_t plan_number) const {
  const auto found = std::ranges::find_if(
      plans_, [&](const auto& entry) { return entry.second.number == plan_number; });
  return found != plans_.end() ? found->second.kept.get() : nullptr;
}

const Assignment* Deployer::assignment_of(const Plan& plan) const {
  const auto found = plans_.find(&plan);
  return found != plans_.end() && found->second.latest ? &*found->second.latest : nullptr;
}

}  // namespace stagewise::cluster
