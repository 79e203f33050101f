#include "actors/worker/session.hpp"

#include "graph/base/error.hpp"
#include "graph/base/overloaded.hpp"
#include "graph/tensor/memory.hpp"

namespace stagewise::cluster {
namespace {

/// The other hosts that its stages send values to.
std::set<HostIndex> receivers_of(const Prepare& order) {
  std::set<HostIndex> hosts;
  for (const auto& [stage, manifest] : order.manifests) {
    const Assignment::Group& own = order.assignment.group_at(stage);
    for (const OutputPort& output : order.plan.subgraphs[stage].outputs) {
      for (const Port& port : output.consumers) {
        if (const Assignment::Group& group = order.assignment.group_at(port.subgraph);
            &group != &own) {
          hosts.insert(group.hosts.begin(), group.hosts.end());
        }
      }
    }
  }
  hosts.erase(order.self);
  hosts.erase(coordinator_host);
  return hosts;
}

double mebibytes(std::int64_t bytes) {
  return static_cast<double>(bytes) / (1 << 20);
}

}  // namespace

Session::Session(Resources resources, std::string name, LinkId coordinator, const Hello& hello)
    : Actor(make_strand()),
      resources_(std::move(resources)),
      name_(std::move(name)),
      coordinator_(coordinator),
      budget_(std::make_shared<Budget>(hello.byte_limit, hello.budget)),
      host_({strand(), ComputePool::shared(resources_.options.threads), budget_,
             [this](const std::string& fault) { on_fault(fault); }}),
      peers_(resources_.network, poster(), hello.silence,
             {[this](const Cutoff& cutoff) { tell(cutoff, Urgency::Urgent); },
              [this](const Receipt& receipt) { link_router_.receive(receipt); }}),
      link_router_(resources_.network, budget_, poster(), std::bind_front(&Session::link_to, this)),
      loader_(resources_.cache, resources_.options.make_unpack(),
              [this](const Want& want) { tell(want, Urgency::Urgent); }) {
  host_.router().forward = [this](Delivery& next) { return link_router_.forward(next); };
}

void Session::take(LinkId link, Message message) {
  if (auto* const slice = std::get_if<Slice>(&message)) {
    loader_.supply(std::move(*slice));
  } else if (std::holds_alternative<Probe>(message)) {
    tell(Echo{Clock::now()});
  } else {
    post(
        [this, link, message = std::move(message)]() mutable { handle(link, std::move(message)); });
  }
}

void Session::handle(LinkId link, Message message) {
  const auto on_values = [&](Values& values) {
    const auto find_request = std::bind_front(&Session::request_for, this);
    for (Delivery& delivery : link_router_.unpack(link, std::move(values), find_request)) {
      receive(std::move(delivery));
    }
  };
  const Overloaded handlers{
      on_values,
      [this](Receipt& receipt) { link_router_.receive(receipt); },
      [this](Begin& begin) { on_begin(begin); },
      [this](Prepare& prepare) { on_prepare(std::move(prepare)); },
      [this](Release& release) { on_release(release); },
      [this](Audit&) { on_audit(); },
      [this](Cancel& cancel) {
        requests_.cancel(cancel);
        host_.sweep();
      },
      [](auto&) { fail("it sent a message out of turn"); },
  };
  has_failed_ ? void() : std::visit(handlers, message);
}

void Session::on_begin(const Begin& begin) {
  requests_.clear();
  host_.restart(begin.attempt);
  link_router_.discard();
  resources_.network.discard(coordinator_);
  peers_.discard();
}

void Session::on_prepare(Prepare prepare) {
  const auto order = std::make_shared<const Prepare>(std::move(prepare));
  orders_[order->version] = {order};
  for (const HostIndex host : receivers_of(*order)) {
    peers_.link_to(order->peers.at(host));
  }
  loader_.load(order, [this](Loader::Result result) {
    post([this, result = std::move(result)]() mutable { on_loaded(std::move(result)); });
  });
}

void Session::on_loaded(Loader::Result result) {
  const auto found = orders_.find(result.ready.version);
  if (found == orders_.end()) {
    return;
  }
  const Prepare& prepare = *found->second.prepare;
  if (result.ready.refusal) {
    resources_.options.log({Event::Kind::Trouble, name_, "refused: " + *result.ready.refusal});
  } else {
    install(found->second, result.programs);
    resources_.options.log(
        {Event::Kind::Change, name_,
         fmt::format("runs {} of {} stages; {:.1f} MiB received, {:.1f} MiB from the cache",
                     prepare.manifests.size(), prepare.plan.subgraphs.size(),
                     mebibytes(result.bytes_received), mebibytes(result.bytes_cached))});
  }
  answers_.push_back(std::move(result.ready));
}

void Session::install(Order& order, const Programs& programs) {
  const Prepare& prepare = *order.prepare;
  std::shared_ptr<const Topology>& topology = topologies_[prepare.plan_number];
  if (!topology) {
    topology =
        std::make_shared<Topology>(prepare.plan, std::max<std::size_t>(prepare.item_window, 1));
  }
  if (topology->plan.subgraphs.size() != programs.size()) {
    fail("it sent two plans under one number");
  }
  order.deployment = std::make_shared<Deployment>(Version{prepare.version, topology},
                                                  prepare.assignment, prepare.self);
  for (const SubgraphIndex stage : programs.indices()) {
    if (programs[stage]) {
      totals_.add(topology, stage);
    }
  }
  host_.install(*order.deployment, programs);
}

void Session::on_release(const Release& release) {
  orders_.erase(release.version);
  host_.uninstall(release.version);
  std::set<Token> tokens;
  for (const auto& [version, order] : orders_) {
    for (const auto& [host, peer] : order.prepare->peers) {
      tokens.insert(peer.token);
    }
  }
  peers_.keep_only(tokens);
  has_released_ = true;
}

std::shared_ptr<Request> Session::request_for(const RequestValues& values) {
  // A credit may outlast its request, and with that its version.
  const auto found = orders_.find(values.version);
  const std::uint32_t attempt = host_.router().attempt;
  if (found == orders_.end() || values.attempt < attempt) {
    return nullptr;
  }
  const std::shared_ptr<const Deployment>& deployment = found->second.deployment;
  if (values.attempt != attempt || !deployment ||
      values.replicas.size() != deployment->assignment.groups.size()) {
    fail("values came for stages that are not set up");
  }
  if (!values.label.empty()) {
    resources_.options.log({Event::Kind::Detail, name_, "values have come", values.label});
  }
  return requests_.request_for(values, deployment);
}

// The coordinator asks every second, so this also does the housekeeping.
void Session::on_audit() {
  Recorder* const recorder = requests_.recorder();
  Account account{recorder != nullptr ? recorder->serial() : 0};
  for (const auto& [number, topology] : topologies_) {
    Account::OfPlan& done = account.plans[number];
    for (const SubgraphIndex stage : topology->meters.indices()) {
      if (host_.router().stages.at(topology.get())[stage]) {
        done.metrics[stage] = totals_.take(*topology, stage);
      }
    }
    if (recorder != nullptr) {
      done.excerpt = recorder->take_excerpt(topology->plan);
    }
  }
  tell(account, Urgency::Urgent);
  requests_.forget_ended();
  std::exchange(has_released_, false) ? release_spare_memory() : void();
  link_router_.forget_closed(
      [this](LinkId link) { return link == coordinator_ || peers_.has(link); });
}

LinkId Session::link_to(const Deployment& deployment, HostIndex host) {
  const auto order = orders_.find(deployment.number);
  const bool may_be_direct = host != coordinator_host && order != orders_.end();
  const LinkId direct = may_be_direct ? peers_.link_to(order->second.prepare->peers.at(host)) : 0;
  return direct != 0 ? direct : coordinator_;
}

void Session::settle() {
  link_router_.flush();
  // The pipeline's oldest request is the oldest wherever it is, so it can always move.
  budget_->set_oldest(requests_.oldest(), false);
  if (!answers_.empty() && !peers_.is_dialling()) {
    for (const Ready& ready : std::exchange(answers_, {})) {
      tell(ready);
    }
  }
}

// Nothing is routed in an attempt that the coordinator never began, so the marks of the stopped
// runs are never taken for results.
void Session::on_fault(const std::string& fault) {
  has_failed_ = true;
  orders_.clear();
  answers_.clear();
  on_begin({host_.router().attempt + 1});
  resources_.evict(fault);
}

void Session::tell(const Message& message, Urgency urgency) const {
  resources_.network.send(coordinator_, encode(message), urgency);
}

}  // namespace stagewise::cluster
