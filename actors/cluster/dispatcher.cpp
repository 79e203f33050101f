#include "actors/cluster/dispatcher.hpp"

#include <algorithm>

#include "graph/base/error.hpp"
#include "graph/base/overloaded.hpp"

namespace stagewise::cluster {
namespace {

/// Most losses are no request's fault, so only the last try is made alone. But before a fallback it
/// must be known which request is to blame.
Ledger::Limits limits_of(const FleetOptions& options) {
  return {options.may_fall_back ? 1 : std::max(options.tries - 1, 1), options.tries};
}

/// How long a worker that is shutting down is given for requests that have been stopped.
constexpr std::chrono::seconds grace_for_stopped{2};

}  // namespace

Dispatcher::Dispatcher(FleetOptions options)
    : options_(std::move(options)),
      network_(options_.keys),
      site_({[this](Delivery delivery) { route(std::move(delivery)); }, [this] { settle(); },
             [this] { tick(); }, [this](const std::string& fault) { break_down(fault); }}),
      roster_(
          network_, site_.poster(), options_.workers, options_.silence,
          {[this](HostIndex host) { on_change(host); }, [this](HostIndex host) { on_loss(host); },
           [this](HostIndex host, Message message) { on_message(host, std::move(message)); }}),
      staging_(options_, roster_, site_.poster()),
      bookkeeper_(roster_, staging_),
      courier_(network_),
      ledger_(limits_of(options_), [this](Delivery delivery) { route(std::move(delivery)); }) {}

void Dispatcher::stop() {
  // The stopped requests that are left hold charges, which must go before the budget does.
  post([this] {
    ledger_.restart();
    ledger_.drop_waiting();
    services_.reset();
  });
  site_.stop();
}

void Dispatcher::connect(Done done) {
  connecting_ = std::move(done);
  roster_.tick();
}

void Dispatcher::prepare(std::shared_ptr<const Deployment> deployment, Done done) {
  const Hosts hosts = roster_.hosts(options_.threads);
  if (staging_.assignment_of(deployment->plan()) == nullptr) {
    Placer(*deployment, hosts).check_wishes();
  }
  preparations_.push_back({std::move(deployment), std::move(done)});
}

void Dispatcher::audit(Done done) {
  bookkeeper_.audit([done = std::move(done)] { done({}); });
}

Table<HostIndex, HostState> Dispatcher::hosts(const Plan* plan) const {
  const Hosts profiles = roster_.hosts(options_.threads);
  const Assignment* const assignment = plan != nullptr ? staging_.assignment_of(*plan) : nullptr;
  Table<HostIndex, HostState> states;
  for (const HostIndex host : profiles.indices()) {
    const Roster::Worker& worker = roster_.workers()[host];
    HostState state{profiles[host],
                    profiles[host].is_usable ? "" : worker.problem,
                    worker.welcome.gflops,
                    worker.welcome.memory_bytes,
                    worker.bandwidth < unlimited ? worker.bandwidth : 0,
                    staging_.bytes_sent(host)};
    for (std::size_t stage = 0; assignment != nullptr && stage < plan->subgraphs.size(); ++stage) {
      if (assignment->is_at(SubgraphIndex(stage), host)) {
        state.stages.emplace_back(stage);
      }
    }
    states.add(std::move(state));
  }
  return states;
}

void Dispatcher::equip(const Executor::Services& services) {
  services_.emplace(services);
  site_.equip(services);
  for (const HostIndex host : roster_.workers().indices()) {
    announce_attempt(host);
  }
}

void Dispatcher::add(Start request) {
  bookkeeper_.follow(request.errand.job->recorder);
  ledger_.add(std::move(request));
}

void Dispatcher::sweep() {
  Cancel cancel{ledger_.sweep(), ledger_.oldest()};
  if (cancel.requests.empty()) {
    return;
  }
  site_.sweep();
  for (const HostIndex host : roster_.workers().indices()) {
    if (ledger_.is_running_on(host)) {
      roster_.send(host, cancel, Urgency::Urgent);
    }
  }
}

void Dispatcher::settle() {
  if (connecting_) {
    finish_connecting();
  }
  std::erase_if(preparations_, [this](const Preparation& preparation) {
    const Staging::Offer offer = staging_.offer(preparation.deployment);
    if (offer.setup) {
      staging_.keep(preparation.deployment);
    }
    if (offer.setup || offer.failure) {
      preparation.done(offer.failure);
    }
    return offer.setup || offer.failure;
  });
  start_waiting();
  courier_.flush();
  if (std::vector<Ending> endings = ledger_.take_endings(); !endings.empty()) {
    services_->end(std::move(endings));
  }
}

void Dispatcher::finish_connecting() {
  const auto& workers = roster_.workers();
  const auto is_untried = [](const Roster::Worker& worker) {
    return worker.address.port != 0 && !worker.is_known && worker.problem.empty();
  };
  const bool has_none =
      std::none_of(workers.begin(), workers.end(), std::mem_fn(&Roster::Worker::is_known));
  // Workers that were started together with this program may need a moment.
  if (std::any_of(workers.begin(), workers.end(), is_untried) ||
      (has_none &&
       Clock::now() - began_at_ < std::min(options_.patience, Network::Duration(2000)))) {
    return;
  }
  const Done done = std::exchange(connecting_, nullptr);
  if (has_none && !options_.may_fall_back) {
    done("no worker can be used" + roster_.problems());
    return;
  }
  for (const Roster::Worker& worker : workers) {
    if (!worker.is_known && !worker.problem.empty()) {
      options_.notify(fmt::format("worker {} is left out until it answers: {}",
                                  worker.address.text(), worker.problem));
    }
  }
  done({});
}

void Dispatcher::start_waiting() {
  while (const Ledger::Entry* const entry = ledger_.next()) {
    const Staging::Offer offer = staging_.offer(entry->request.errand.job->deployment);
    if (offer.failure) {
      ledger_.fail_next(runtime_failure(*offer.failure));
    } else if (offer.setup && offer.setup->falls_back && entry->losses > 1) {
      ledger_.fail_next(runtime_failure(
          "two workers were lost while they ran the request, so it is not tried in this process"));
    } else if (!offer.setup || !ledger_.start_next(offer.setup)) {
      return;
    }
  }
}

void Dispatcher::tick() {
  roster_.tick();
  bookkeeper_.tick();
  take_precautions();
  staging_.tidy([this](const Deployment& deployment) {
    return ledger_.is_open_on(deployment) ||
           std::ranges::any_of(preparations_, [&](const Preparation& preparation) {
             return preparation.deployment.get() == &deployment;
           });
  });
  for (const HostIndex host : roster_.workers().indices()) {
    if (roster_.workers()[host].state == Roster::State::Leaving) {
      see_off(host);
    }
  }
}

void Dispatcher::see_off(HostIndex host) {
  const Roster::Worker& worker = roster_.workers()[host];
  if (ledger_.is_running_on(host)) {
    if (!ledger_.is_wanted_on(host) && Clock::now() > worker.leaving_since + grace_for_stopped) {
      restart();
      staging_.review(host);
    }
  } else if (!staging_.is_offering(host) && bookkeeper_.has_settled(host)) {
    roster_.dismiss(host, worker.problem);
    bookkeeper_.forget(host);
    staging_.review(host);
  }
}

void Dispatcher::break_down(const std::string& fault) {
  const std::string message = "the pipeline has stopped: " + fault;
  if (connecting_) {
    std::exchange(connecting_, nullptr)(message);
  }
  for (const Preparation& preparation : std::exchange(preparations_, {})) {
    preparation.done(message);
  }
  ledger_.restart();
  ledger_.drop_waiting();
  if (services_) {
    services_->break_down(runtime_failure(message));
  }
}

void Dispatcher::route(Delivery delivery) {
  const Ticket& ticket = delivery.errand.ticket;
  const Ledger::Entry* const entry = ledger_.find(ticket.request, ticket.attempt);
  if (entry == nullptr) {
    return;
  }
  const Job& job = *entry->job;
  const HostIndex host = entry->setup->assignment.host_of(delivery.to, ticket, job);
  sign_failures(delivery, coordinator_host);
  if (host != coordinator_host) {
    courier_.add(roster_.workers()[host].link, std::move(delivery),
                 job.recorder ? job.recorder->serial() : 0);
  } else if (delivery.to) {
    site_.deliver(std::move(delivery));
  } else if (!retries_elsewhere(*entry, delivery)) {
    ledger_.collect(std::move(delivery));
  }
}

bool Dispatcher::retries_elsewhere(const Ledger::Entry& entry, Delivery& results) {
  for (Arrival& arrival : results.arrivals) {
    auto* const failure = std::get_if<Failure>(&arrival.value);
    if (failure == nullptr || failure->fault != Fault::Runtime ||
        failure->kind != ErrorKind::Failed || entry.job->progress.is_stopped()) {
      continue;
    }
    const HostIndex host(std::min<std::size_t>(failure->host.value(), roster_.child().position()));
    const bool is_worker = host != coordinator_host && host != roster_.child();
    if (is_worker && ledger_.note_failure(results.errand.ticket.request, host) &&
        staging_.can_do_without(*entry.job->deployment, entry.failed_on)) {
      options_.notify(fmt::format("{} is avoided for {} s: {}", roster_.name_of(host),
                                  avoidance_.avoid(host, Clock::now()).count(),
                                  printable(failure->message)));
      restart();
      take_precautions();
      staging_.review(host);
      return true;
    }
    // No host could run the request, so its failures say nothing against any of them.
    for (const HostIndex tried : entry.failed_on) {
      avoidance_.forgive(tried);
    }
    failure->message += fmt::format(" (on {})", roster_.name_of(host));
  }
  return false;
}

void Dispatcher::on_message(HostIndex host, Message message) {
  std::visit(Overloaded{
                 [&](Values& values) { on_values(std::move(values)); },
                 [&](Want& want) { staging_.serve(host, want); },
                 [&](Ready& ready) { staging_.receive(host, std::move(ready)); },
                 [&](Account& account) { bookkeeper_.receive(host, account); },
                 [&](Cutoff& cutoff) { on_cutoff(host, cutoff); },
                 [&](auto&) { fail("worker {} sent a message out of turn", name_of(host)); },
             },
             message);
}

void Dispatcher::on_values(Values values) {
  if (const Ledger::Entry* const entry = ledger_.find(values.request, values.attempt)) {
    for (Delivery& delivery : deliveries_in(std::move(values), entry->job)) {
      for (Arrival& arrival : delivery.arrivals) {
        arrival.charge = services_->budget.charge(bytes_in(arrival.value));
      }
      route(std::move(delivery));
    }
  }
}

void Dispatcher::on_cutoff(HostIndex host, const Cutoff& cutoff) {
  const auto& workers = roster_.workers();
  const auto peer = std::find_if(workers.begin(), workers.end(), [&](const Roster::Worker& worker) {
    return worker.is_connected() && worker.welcome.token == cutoff.peer;
  });
  if (peer == workers.end()) {
    return;  // It has left, or its loss has been dealt with.
  }
  if (cutoff.was_open) {
    restart();
    staging_.review(host);
  } else {
    options_.notify(fmt::format(
        "worker {} cannot reach worker {}, so their tensors pass through this machine: {}",
        name_of(host), peer->address.text(), printable(cutoff.reason)));
  }
}

void Dispatcher::on_change(HostIndex host) {
  const Roster::State state = roster_.workers()[host].state;
  if (state == Roster::State::Down) {
    if (host == roster_.child()) {
      staging_.give_up_isolating(roster_.workers()[host].problem);
    }
    return;
  }
  if (state == Roster::State::Up) {
    announce_attempt(host);
    avoidance_.forgive(host);
  }
  if (!connecting_ && host != roster_.child()) {
    options_.notify(fmt::format("worker {} {}", name_of(host),
                                state == Roster::State::Up ? "has joined" : "is shutting down"));
  }
  staging_.review(host);
}

void Dispatcher::on_loss(HostIndex host) {
  const bool is_child = host == roster_.child();
  const std::string name = is_child ? "a child process on this machine" : name_of(host);
  options_.notify(fmt::format("{}{} is lost: {}", is_child ? "" : "worker ", name,
                              roster_.workers()[host].problem));
  bookkeeper_.forget(host);
  if (ledger_.is_running_on(host) || staging_.is_offering(host)) {
    restart();
  }
  const Hosts hosts = roster_.hosts(options_.threads);
  ledger_.blame(host, name, [&](const Deployment& deployment) {
    return is_child ? Reserve{true, true} : Placer(deployment, hosts).reserve_after(host);
  });
  take_precautions();
  staging_.review(host);
}

// Once a request has crashed its hosts, others of its kind may follow that have no losses yet.
void Dispatcher::take_precautions() {
  staging_.take({avoidance_.avoided(Clock::now()),
                 options_.may_fall_back && (ledger_.has_convicted() || ledger_.has_suspects())});
}

void Dispatcher::restart() {
  ledger_.restart();
  ledger_.sweep();
  staging_.restart();
  site_.reset();
  courier_.discard();
  for (const HostIndex host : roster_.workers().indices()) {
    network_.discard(roster_.workers()[host].link);
    announce_attempt(host);
  }
}

void Dispatcher::announce_attempt(HostIndex host) {
  if (services_) {
    roster_.send(host, Begin{ledger_.attempt(), services_->item_window}, Urgency::Urgent);
  }
}

}  // namespace stagewise::cluster
