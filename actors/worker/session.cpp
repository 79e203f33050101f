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

Session::Session(Premises premises, std::string name, LinkId coordinator, Network::Duration silence)
    : premises_(std::move(premises)),
      name_(std::move(name)),
      coordinator_(coordinator),
      site_({[this](Delivery delivery) { route(std::move(delivery)); }, [this] { settle(); },
             [this] { jobs_.forget_ended(); },
             [this](const std::string& fault) {
               end();
               premises_.evict(fault);
             }}),
      peers_(premises_.network, site_.poster(), silence,
             [this](const Cutoff& cutoff) { tell(cutoff, Urgency::Urgent); }),
      courier_(premises_.network),
      loader_(premises_.cache, premises_.options.make_unpack(),
              [this](const Want& want) { tell(want, Urgency::Urgent); }) {}

Session::~Session() {
  site_.poster()([this] { end(); });
  site_.stop();
}

void Session::receive(Message message) {
  if (auto* const slice = std::get_if<Slice>(&message)) {
    loader_.supply(std::move(*slice));
  } else if (std::holds_alternative<Probe>(message)) {
    tell(Echo{Clock::now()});
  } else {
    site_.poster()([this, message = std::move(message)]() mutable { handle(std::move(message)); });
  }
}

void Session::handle(Message message) {
  if (has_ended_) {
    return;
  }
  std::visit(Overloaded{
                 [this](Values& values) { on_values(std::move(values)); },
                 [this](Begin& begin) { on_begin(begin); },
                 [this](Prepare& prepare) { on_prepare(std::move(prepare)); },
                 [this](Release& release) { on_release(release); },
                 [this](Audit&) { on_audit(); },
                 [this](Cancel& cancel) {
                   jobs_.cancel(cancel);
                   site_.sweep();
                 },
                 [](auto&) { fail("it sent a message out of turn"); },
             },
             message);
}

void Session::on_begin(const Begin& begin) {
  const auto break_down = [post = site_.poster()](const Failure& failure) {
    post([failure] { throw Error(failure.message); });
  };
  site_.equip({ComputePool::shared(premises_.options.threads), budget_,
               std::max<std::size_t>(begin.item_window, 1), nullptr, break_down});
  if (std::exchange(attempt_, begin.attempt) != begin.attempt) {
    jobs_.clear();
    site_.reset();
    premises_.network.discard(coordinator_);
    peers_.discard();
  }
}

void Session::on_prepare(Prepare prepare) {
  const auto order = std::make_shared<const Prepare>(std::move(prepare));
  setups_[order->setup] = {order};
  for (const HostIndex host : receivers_of(*order)) {
    peers_.link_to(order->peers.at(host));
  }
  loader_.load(order, [this, post = site_.poster()](Loader::Result result) {
    post([this, result = std::move(result)]() mutable { on_loaded(std::move(result)); });
  });
}

void Session::on_loaded(Loader::Result result) {
  const auto found = setups_.find(result.ready.setup);
  if (found == setups_.end()) {
    return;
  }
  const Prepare& order = *found->second.order;
  if (result.ready.refusal) {
    premises_.options.log(fmt::format("{}: refused: {}", name_, printable(*result.ready.refusal)));
  } else {
    auto plan = plans_.find(order.plan_number);
    if (plan == plans_.end()) {
      plan = plans_
                 .emplace(order.plan_number,
                          CompiledPlan{order.plan, Programs(result.programs.size())})
                 .first;
    }
    if (plan->second.programs().size() != result.programs.size()) {
      fail("it sent two plans under one number");
    }
    found->second.deployment =
        std::make_shared<const Topology>(plan->second.with_programs(std::move(result.programs)));
    premises_.options.log(
        fmt::format("{}: runs {} of {} stages; {:.1f} MiB received, {:.1f} MiB from the cache",
                    name_, order.manifests.size(), order.plan.subgraphs.size(),
                    mebibytes(result.bytes_received), mebibytes(result.bytes_cached)));
  }
  answers_.push_back(std::move(result.ready));
}

void Session::on_release(const Release& release) {
  setups_.erase(release.setup);
  std::set<Token> tokens;
  for (const auto& [number, setup] : setups_) {
    for (const auto& [host, peer] : setup.order->peers) {
      tokens.insert(peer.token);
    }
  }
  peers_.keep_only(tokens);
  release_spare_memory();
}

void Session::on_values(Values values) {
  // A credit may outlast its request, and with that its setup.
  const auto found = setups_.find(values.itinerary.setup);
  if (found == setups_.end() || values.attempt < attempt_) {
    return;
  }
  if (values.attempt != attempt_ || !found->second.deployment ||
      values.itinerary.replicas.size() != found->second.order->assignment.groups.size()) {
    fail("values came for stages that are not set up");
  }
  const std::shared_ptr<Request> job = jobs_.job_for(values, found->second.deployment);
  for (Delivery& delivery : deliveries_in(std::move(values), job)) {
    route(std::move(delivery));
  }
}

void Session::on_audit() {
  Account account{jobs_.recorder_serial()};
  for (const auto& [number, deployment] : plans_) {
    Account::OfPlan& done = account.plans[number];
    for (const SubgraphIndex stage : deployment.programs().indices()) {
      if (const StageCounts counts = deployment.take_counts(stage); counts.busy.count() > 0) {
        done.counts[stage] = counts;
      }
    }
    if (Recorder* const recorder = jobs_.recorder()) {
      done.excerpt = recorder->take_excerpt(deployment.plan());
    }
  }
  tell(account, Urgency::Urgent);
}

void Session::route(Delivery delivery) {
  const Request& job = *delivery.errand.job;
  const auto setup = setups_.find(job.itinerary.setup);
  if (delivery.errand.ticket.attempt != attempt_ || setup == setups_.end()) {
    return;
  }
  const Prepare& order = *setup->second.order;
  const HostIndex host = order.assignment.host_of(delivery.to, delivery.errand.ticket, job);
  if (host == order.self) {
    site_.deliver(std::move(delivery));
    return;
  }
  sign_failures(delivery, order.self);
  const LinkId direct = host != coordinator_host ? peers_.link_to(order.peers.at(host)) : 0;
  courier_.add(direct != 0 ? direct : coordinator_, std::move(delivery), jobs_.recorder_serial());
}

void Session::settle() {
  courier_.flush();
  if (!answers_.empty() && !peers_.is_dialling()) {
    for (const Ready& ready : std::exchange(answers_, {})) {
      tell(ready);
    }
  }
}

// Without setups nothing is routed, so the marks of the stopped runs are never taken for results.
void Session::end() {
  has_ended_ = true;
  setups_.clear();
  answers_.clear();
  courier_.discard();
  jobs_.clear();
  site_.reset();
  peers_.keep_only({});
}

void Session::tell(const Message& message, Urgency urgency) const {
  premises_.network.send(coordinator_, encode(message), urgency);
}

}  // namespace stagewise::cluster
