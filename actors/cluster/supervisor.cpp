#include "actors/cluster/supervisor.hpp"

#include <algorithm>

#include "graph/base/error.hpp"
#include "graph/base/overloaded.hpp"

namespace stagewise::cluster {
namespace {

/// Most losses are no request's fault, so only the last try is made alone. But before a fallback it
/// must be known which request is to blame.
ReplayLog::Limits limits_of(const ClusterOptions& options) {
  return {options.may_fall_back ? 1 : std::max(options.tries - 1, 1), options.tries};
}

/// How long a worker that is shutting down is given for requests that have been stopped.
constexpr std::chrono::seconds grace_for_stopped{2};

}  // namespace

Supervisor::Supervisor(ClusterOptions options)
    : options_(std::move(options)),
      network_(options_.keys),
      site_({[this](Delivery delivery) { route(std::move(delivery)); }, [this] { settle(); },
             [this] { tick(); }, [this](const std::string& fault) { break_down(fault); }}),
      links_(
          network_, site_.poster(), options_.workers, options_.silence,
          {[this](HostIndex host) { on_change(host); }, [this](HostIndex host) { on_loss(host); },
           [this](HostIndex host, Message message) { on_message(host, std::move(message)); }}),
      deployer_(options_, links_, site_.poster()),
      collector_(links_, deployer_),
      courier_(network_),
      log_(limits_of(options_), [this](Delivery delivery) { route(std::move(delivery)); }) {}

void Supervisor::stop() {
  // The stopped requests that are left hold charges, which must go before the budget does.
  post([this] {
    log_.restart();
    log_.drop_waiting();
    services_.reset();
  });
  site_.stop();
}

void Supervisor::connect(Done done) {
  connecting_ = std::move(done);
  links_.tick();
}

void Supervisor::prepare(std::shared_ptr<const Topology> deployment, Done done) {
  const Hosts hosts = links_.hosts(options_.threads);
  if (deployer_.assignment_of(deployment->plan()) == nullptr) {
    Placer(*deployment, hosts).check_requested_hosts();
  }
  preparations_.push_back({std::move(deployment), std::move(done)});
}

void Supervisor::audit(Done done) {
  collector_.audit([done = std::move(done)] { done({}); });
}

Table<HostIndex, HostState> Supervisor::hosts(const Plan* plan) const {
  const Hosts profiles = links_.hosts(options_.threads);
  const Assignment* const assignment = plan != nullptr ? deployer_.assignment_of(*plan) : nullptr;
  Table<HostIndex, HostState> states;
  for (const HostIndex host : profiles.indices()) {
    const WorkerLinks::Worker& worker = links_.workers()[host];
    HostState state{profiles[host],
                    profiles[host].is_usable ? "" : worker.problem,
                    worker.welcome.gflops,
                    worker.welcome.memory_bytes,
                    worker.bandwidth < unlimited ? worker.bandwidth : 0,
                    deployer_.bytes_sent(host)};
    for (std::size_t stage = 0; assignment != nullptr && stage < plan->subgraphs.size(); ++stage) {
      if (assignment->is_at(SubgraphIndex(stage), host)) {
        state.stages.emplace_back(stage);
      }
    }
    states.add(std::move(state));
  }
  return states;
}

void Supervisor::equip(const Executor::Services& services) {
  services_.emplace(services);
  site_.equip(services);
  for (const HostIndex host : links_.workers().indices()) {
    announce_attempt(host);
  }
}

void Supervisor::add(Start request) {
  collector_.follow(request.errand.job->recorder);
  log_.add(std::move(request));
}

void Supervisor::sweep() {
  Cancel cancel{log_.sweep(), log_.oldest()};
  if (cancel.requests.empty()) {
    return;
  }
  site_.sweep();
  for (const HostIndex host : links_.workers().indices()) {
    if (log_.is_running_on(host)) {
      links_.send(host, cancel, Urgency::Urgent);
    }
  }
}

void Supervisor::settle() {
  if (connecting_) {
    finish_connecting();
  }
  std::erase_if(preparations_, [this](const Preparation& preparation) {
    const Deployer::Offer offer = deployer_.offer(preparation.deployment);
    if (offer.setup) {
      deployer_.keep(preparation.deployment);
    }
    if (offer.setup || offer.failure) {
      preparation.done(offer.failure);
    }
    return offer.setup || offer.failure;
  });
  start_waiting();
  courier_.flush();
  if (std::vector<Completion> completions = log_.take_completions(); !completions.empty()) {
    services_->end(std::move(completions));
  }
}

void Supervisor::finish_connecting() {
  const auto& workers = links_.workers();
  const auto is_untried = [](const WorkerLinks::Worker& worker) {
    return worker.address.port != 0 && !worker.is_known && worker.problem.empty();
  };
  const bool has_none =
      std::none_of(workers.begin(), workers.end(), std::mem_fn(&WorkerLinks::Worker::is_known));
  // Workers that were started together with this program may need a moment.
  if (std::any_of(workers.begin(), workers.end(), is_untried) ||
      (has_none &&
       Clock::now() - began_at_ < std::min(options_.patience, Network::Duration(2000)))) {
    return;
  }
  const Done done = std::exchange(connecting_, nullptr);
  if (has_none && !options_.may_fall_back) {
    done("no worker can be used" + links_.problems());
    return;
  }
  for (const WorkerLinks::Worker& worker : workers) {
    if (!worker.is_known && !worker.problem.empty()) {
      options_.notify(fmt::format("worker {} is left out until it answers: {}",
                                  worker.address.text(), worker.problem));
    }
  }
  done({});
}

void Supervisor::start_waiting() {
  while (const ReplayLog::Entry* const entry = log_.next()) {
    const Deployer::Offer offer = deployer_.offer(entry->request.errand.job->deployment);
    if (offer.failure) {
      log_.fail_next(runtime_failure(*offer.failure));
    } else if (offer.setup && offer.setup->falls_back && entry->losses > 1) {
      log_.fail_next(runtime_failure(
          "two workers were lost while they ran the request, so it is not tried in this process"));
    } else if (!offer.setup || !log_.start_next(offer.setup)) {
      return;
    }
  }
}

void Supervisor::tick() {
  links_.tick();
  collector_.tick();
  take_precautions();
  deployer_.tidy([this](const Topology& deployment) {
    return log_.is_open_on(deployment) ||
           std::ranges::any_of(preparations_, [&](const Preparation& preparation) {
             return preparation.deployment.get() == &deployment;
           });
  });
  for (const HostIndex host : links_.workers().indices()) {
    if (links_.workers()[host].state == WorkerLinks::State::Leaving) {
      see_off(host);
    }
  }
}

void Supervisor::see_off(HostIndex host) {
  const WorkerLinks::Worker& worker = links_.workers()[host];
  if (log_.is_running_on(host)) {
    if (!log_.is_wanted_on(host) && Clock::now() > worker.leaving_since + grace_for_stopped) {
      restart();
      deployer_.review(host);
    }
  } else if (!deployer_.is_offering(host) && collector_.has_settled(host)) {
    links_.dismiss(host, worker.problem);
    collector_.forget(host);
    deployer_.review(host);
  }
}

void Supervisor::break_down(const std::string& fault) {
  const std::string message = "the pipeline has stopped: " + fault;
  if (connecting_) {
    std::exchange(connecting_, nullptr)(message);
  }
  for (const Preparation& preparation : std::exchange(preparations_, {})) {
    preparation.done(message);
  }
  log_.restart();
  log_.drop_waiting();
  if (services_) {
    services_->break_down(runtime_failure(message));
  }
}

void Supervisor::route(Delivery delivery) {
  const Ticket& ticket = delivery.errand.ticket;
  const ReplayLog::Entry* const entry = log_.find(ticket.request, ticket.attempt);
  if (entry == nullptr) {
    return;
  }
  const Request& job = *entry->job;
  const HostIndex host = entry->setup->assignment.host_of(delivery.to, ticket, job);
  sign_failures(delivery, coordinator_host);
  if (host != coordinator_host) {
    courier_.add(links_.workers()[host].link, std::move(delivery),
                 job.recorder ? job.recorder->serial() : 0);
  } else if (delivery.to) {
    site_.deliver(std::move(delivery));
  } else if (!retries_elsewhere(*entry, delivery)) {
    log_.collect(std::move(delivery));
  }
}

bool Supervisor::retries_elsewhere(const ReplayLog::Entry& entry, Delivery& results) {
  for (PortValue& arrival : results.arrivals) {
    auto* const failure = std::get_if<Failure>(&arrival.value);
    if (failure == nullptr || failure->fault != Fault::Runtime ||
        failure->kind != ErrorKind::Failed || entry.job->progress.is_stopped()) {
      continue;
    }
    const HostIndex host(std::min<std::size_t>(failure->host.value(), links_.child().position()));
    const bool is_worker = host != coordinator_host && host != links_.child();
    if (is_worker && log_.note_failure(results.errand.ticket.request, host) &&
        deployer_.can_do_without(*entry.job->deployment, entry.failed_on)) {
      options_.notify(fmt::format("{} is avoided for {} s: {}", links_.name_of(host),
                                  avoidance_.avoid(host, Clock::now()).count(),
                                  printable(failure->message)));
      restart();
      take_precautions();
      deployer_.review(host);
      return true;
    }
    // No host could run the request, so its failures say nothing against any of them.
    for (const HostIndex tried : entry.failed_on) {
      avoidance_.forgive(tried);
    }
    failure->message += fmt::format(" (on {})", links_.name_of(host));
  }
  return false;
}

void Supervisor::on_message(HostIndex host, Message message) {
  std::visit(Overloaded{
                 [&](Values& values) { on_values(std::move(values)); },
                 [&](Want& want) { deployer_.serve(host, want); },
                 [&](Ready& ready) { deployer_.receive(host, std::move(ready)); },
                 [&](Account& account) { collector_.receive(host, account); },
                 [&](Cutoff& cutoff) { on_cutoff(host, cutoff); },
                 [&](auto&) { fail("worker {} sent a message out of turn", name_of(host)); },
             },
             message);
}

void Supervisor::on_values(Values values) {
  if (const ReplayLog::Entry* const entry = log_.find(values.request, values.attempt)) {
    for (Delivery& delivery : deliveries_in(std::move(values), entry->job)) {
      for (PortValue& arrival : delivery.arrivals) {
        arrival.charge = services_->budget.charge(bytes_in(arrival.value));
      }
      route(std::move(delivery));
    }
  }
}

void Supervisor::on_cutoff(HostIndex host, const Cutoff& cutoff) {
  const auto& workers = links_.workers();
  const auto peer =
      std::find_if(workers.begin(), workers.end(), [&](const WorkerLinks::Worker& worker) {
        return worker.is_connected() && worker.welcome.token == cutoff.peer;
      });
  if (peer == workers.end()) {
    return;  // It has left, or its loss has been dealt with.
  }
  if (cutoff.was_open) {
    restart();
    deployer_.review(host);
  } else {
    options_.notify(fmt::format(
        "worker {} cannot reach worker {}, so their tensors pass through this machine: {}",
        name_of(host), peer->address.text(), printable(cutoff.reason)));
  }
}

void Supervisor::on_change(HostIndex host) {
  const WorkerLinks::State state = links_.workers()[host].state;
  if (state == WorkerLinks::State::Down) {
    if (host == links_.child()) {
      deployer_.give_up_isolating(links_.workers()[host].problem);
    }
    return;
  }
  if (state == WorkerLinks::State::Up) {
    announce_attempt(host);
    avoidance_.forgive(host);
  }
  if (!connecting_ && host != links_.child()) {
    options_.notify(
        fmt::format("worker {} {}", name_of(host),
                    state == WorkerLinks::State::Up ? "has joined" : "is shutting down"));
  }
  deployer_.review(host);
}

void Supervisor::on_loss(HostIndex host) {
  const bool is_child = host == links_.child();
  const std::string name = is_child ? "a child process on this machine" : name_of(host);
  options_.notify(fmt::format("{}{} is lost: {}", is_child ? "" : "worker ", name,
                              links_.workers()[host].problem));
  collector_.forget(host);
  if (log_.is_running_on(host) || deployer_.is_offering(host)) {
    restart();
  }
  const Hosts hosts = links_.hosts(options_.threads);
  log_.blame(host, name, [&](const Topology& deployment) {
    return is_child ? Reserve{true, true} : Placer(deployment, hosts).reserve_after(host);
  });
  take_precautions();
  deployer_.review(host);
}

// Once a request has crashed its hosts, others of its kind may follow that have no losses yet.
void Supervisor::take_precautions() {
  deployer_.take({avoidance_.avoided(Clock::now()),
                  options_.may_fall_back && (log_.has_convicted() || log_.has_suspects())});
}

void Supervisor::restart() {
  log_.restart();
  log_.sweep();
  deployer_.restart();
  site_.reset();
  courier_.discard();
  for (const HostIndex host : links_.workers().indices()) {
    network_.discard(links_.workers()[host].link);
    announce_attempt(host);
  }
}

void Supervisor::announce_attempt(HostIndex host) {
  if (services_) {
    links_.send(host, Begin{log_.attempt(), services_->item_window}, Urgency::Urgent);
  }
}

}  // namespace stagewise::cluster
