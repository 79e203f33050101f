#include "actors/cluster/supervisor.hpp"

#include <unistd.h>

#include <algorithm>
#include <random>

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

/// A worker serves many processes, whose names for their budgets must not meet.
Hello greeting_for(const ClusterOptions& options, const Budget& budget) {
  static const std::string process = fmt::format("{}.{} ", std::random_device()(), getpid());
  return {options.silence,
          {},
          budget.limit(),
          options.budget.empty() ? "" : process + options.budget,
          options.title};
}

}  // namespace

Supervisor::Supervisor(const ClusterOptions& options, Network& network, Coordinator& coordinator)
    : options_(options),
      network_(network),
      coordinator_(coordinator),
      links_(
          network, coordinator.lending_poster(), greeting_for(options, *coordinator.budget()),
          {[this](HostIndex host) { on_change(host); }, [this](HostIndex host) { on_loss(host); },
           [this](HostIndex host, Message message) { on_message(host, std::move(message)); }}),
      deployer_(options, links_, coordinator),
      list_(options, links_, deployer_, coordinator.poster()),
      collector_(links_, deployer_),
      link_router_(
          network, coordinator.budget(), coordinator.poster(),
          [this](const Deployment&, HostIndex host) { return links_.workers()[host].link; }),
      log_(limits_of(options)) {
  coordinator.host().router().forward = [this](Delivery& next) {
    return link_router_.forward(next);
  };
  if (options.on_event) {
    coordinator.refuse_lent_threads();
  }
}

void Supervisor::connect(Done done) {
  connecting_ = std::move(done);
  tick();
}

void Supervisor::install(const Version& version, Programs programs) {
  deployer_.add(version, std::move(programs));
}

void Supervisor::await(std::uint32_t version, Done done) {
  deployer_.check_requested_hosts(version);
  awaiting_.emplace_back(version, std::move(done));
}

void Supervisor::audit(Done done) {
  collector_.audit([done = std::move(done)] { done({}); });
}

HostStates Supervisor::hosts(const Topology* topology) const {
  const Hosts profiles = links_.hosts(options_.threads);
  const Assignment* const assignment = deployer_.assignment_of(topology);
  std::vector<HostIndex> shown{coordinator_host};
  std::ranges::copy_if(links_.listed(), std::back_inserter(shown), [this](HostIndex host) {
    return !links_.workers()[host].is_retired || links_.workers()[host].is_known;
  });
  HostStates states;
  for (const HostIndex host : shown) {
    const WorkerLinks::Worker& worker = links_.workers()[host];
    HostState state{profiles[host],
                    profiles[host].is_usable ? "" : worker.problem,
                    worker.welcome.gflops,
                    worker.welcome.memory_bytes,
                    worker.bandwidth < unlimited ? worker.bandwidth : 0,
                    deployer_.bytes_sent(host),
                    {},
                    host,
                    worker.serial,
                    worker.joined_at};
    for (std::size_t stage = 0; assignment != nullptr && stage < assignment->group_of.size();
         ++stage) {
      if (assignment->is_at(SubgraphIndex(stage), host)) {
        state.stages.emplace_back(stage);
      }
    }
    states.push_back(std::move(state));
  }
  return states;
}

void Supervisor::add(Delivery inputs) {
  collector_.follow(inputs.ticket.request->recorder);
  log_.add(std::move(inputs));
}

bool Supervisor::accept(Delivery& results) {
  const ReplayLog::Entry* const entry = log_.find(results.ticket.number, results.ticket.attempt);
  if (entry == nullptr || retries_elsewhere(*entry, results)) {
    return false;
  }
  results.ticket.request = entry->inputs.ticket.request;
  return true;
}

void Supervisor::sweep() {
  Cancel cancel{log_.sweep(), log_.oldest()};
  if (cancel.requests.empty()) {
    return;
  }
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
  list_.settle();
  std::erase_if(awaiting_, [this](const auto& waiter) {
    const Deployer::Offer offer = deployer_.offer(waiter.first);
    if (offer.deployment || offer.failure) {
      waiter.second(offer.failure);
    }
    return offer.deployment || offer.failure;
  });
  start_waiting();
  link_router_.flush();
  for (Completion& completion : log_.take_completions()) {
    coordinator_.end(std::move(completion));
  }
}

void Supervisor::finish_connecting() {
  const auto& workers = links_.workers();
  const bool has_none = std::ranges::none_of(workers, std::mem_fn(&WorkerLinks::Worker::is_known));
  // Workers that were started together with this program may need a moment.
  if (!list_.has_tried_all() ||
      (has_none &&
       Clock::now() - began_at_ < std::min(options_.patience, Network::Duration(2000)))) {
    return;
  }
  const Done done = std::exchange(connecting_, nullptr);
  if (has_none && !options_.may_fall_back) {
    done("no worker can be used" + links_.problems());
    return;
  }
  for (const HostIndex host : links_.listed()) {
    if (const std::optional<std::string> notice = links_.absence_of(host)) {
      options_.notify(*notice);
    }
  }
  done({});
}

void Supervisor::start_waiting() {
  while (const ReplayLog::Entry* const entry = log_.next()) {
    const Deployer::Offer offer = deployer_.offer(entry->version());
    if (offer.failure) {
      log_.fail_next(runtime_failure(*offer.failure));
    } else if (offer.deployment && offer.deployment->falls_back && entry->losses > 1) {
      log_.fail_next(runtime_failure(
          "two workers were lost while they ran the request, so it is not tried in this process"));
    } else if (!offer.deployment || !log_.may_start_on(*offer.deployment)) {
      return;
    } else if (std::optional<Delivery> inputs = log_.start_next(offer.deployment)) {
      coordinator_.launch(std::move(*inputs));
    }
  }
}

void Supervisor::tick() {
  next_tick_ = call_at(Clock::now() + Network::heartbeat,
                       [this, post = coordinator_.poster()] { post([this] { tick(); }); });
  list_.tick();
  links_.tick();
  collector_.tick();
  take_precautions();
  link_router_.forget_closed([this](LinkId link) {
    return link != 0 && std::ranges::count(links_.workers(), link, &WorkerLinks::Worker::link) > 0;
  });
  deployer_.tidy();
  for (const HostIndex host : links_.workers().indices()) {
    if (links_.workers()[host].is_on_its_way_out()) {
      see_off(host);
    }
  }
  erase_departed();
  if (watcher_ && std::exchange(has_news_, false)) {
    watcher_(hosts(nullptr));
  }
}

void Supervisor::erase_departed() {
  for (const HostIndex host : std::vector(links_.listed())) {
    const WorkerLinks::Worker& worker = links_.workers()[host];
    if (!worker.is_retired || worker.is_connected()) {
      continue;
    }
    if (worker.is_known) {
      options_.notify(fmt::format("worker {} has been removed", name_of(host)));
      const std::optional<std::uint32_t> forgotten = history_.add(History::Departure{
          worker.serial, name_of(host), worker.welcome.threads, worker.joined_at, Clock::now()});
      if (forgotten) {
        collector_.forget_serial(*forgotten);
      }
    }
    collector_.erase(host);
    deployer_.forget(host);
    avoidance_.forgive(host);
    links_.erase(host);
    has_news_ = true;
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

void Supervisor::break_down(const std::string& message) {
  if (connecting_) {
    std::exchange(connecting_, nullptr)(message);
  }
  list_.break_down(message);
  for (const auto& [version, done] : std::exchange(awaiting_, {})) {
    done(message);
  }
  log_.restart();
  log_.drop_waiting();
  coordinator_.restart(log_.attempt());
}

bool Supervisor::retries_elsewhere(const ReplayLog::Entry& entry, Delivery& results) {
  for (PortValue& result : results.values) {
    auto* const failure = std::get_if<Failure>(&result.value);
    if (failure == nullptr || failure->fault != Fault::Runtime ||
        failure->kind != ErrorKind::Failed || entry.running->progress.is_stopped()) {
      continue;
    }
    const HostIndex host(std::min<std::size_t>(failure->host.value(), links_.child().position()));
    const bool is_worker = host != coordinator_host && host != links_.child();
    if (is_worker && log_.note_failure(results.ticket.number, host) &&
        deployer_.can_do_without(entry.version(), entry.failed_on)) {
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
                 [&](Values& values) { on_values(host, std::move(values)); },
                 [&](Receipt& receipt) { link_router_.receive(receipt); },
                 [&](Want& want) { deployer_.serve(host, want); },
                 [&](Ready& ready) { deployer_.receive(host, std::move(ready)); },
                 [&](Account& account) { collector_.receive(host, account); },
                 [&](Cutoff& cutoff) { on_cutoff(host, cutoff); },
                 [&](auto&) { fail("worker {} sent a message out of turn", name_of(host)); },
             },
             message);
}

void Supervisor::on_values(HostIndex host, Values values) {
  const auto find_request = [this](const RequestValues& named) {
    const ReplayLog::Entry* const entry = log_.find(named.request, named.attempt);
    return entry != nullptr ? entry->running : nullptr;
  };
  const LinkId link = links_.workers()[host].link;
  for (Delivery& delivery : link_router_.unpack(link, std::move(values), find_request)) {
    coordinator_.host().router().send(std::move(delivery));
  }
}

void Supervisor::on_cutoff(HostIndex host, const Cutoff& cutoff) {
  const auto& workers = links_.workers();
  const auto peer = std::ranges::find_if(workers, [&](const WorkerLinks::Worker& worker) {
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
    links_.send(host, Begin{log_.attempt()}, Urgency::Urgent);
    avoidance_.forgive(host);
    history_.end_outage(links_.workers()[host].serial, Clock::now());
    has_news_ = true;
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
  if (!is_child) {
    const WorkerLinks::Worker& worker = links_.workers()[host];
    history_.add(History::Outage{worker.serial, name, worker.problem, Clock::now()});
  }
  collector_.forget(host);
  if (log_.is_running_on(host) || deployer_.is_offering(host)) {
    restart();
  }
  const Hosts hosts = links_.hosts(options_.threads);
  log_.blame(host, name, [&](std::uint32_t version) {
    return is_child ? Reserve{true, true} : deployer_.placer(version, hosts).reserve_after(host);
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
  coordinator_.restart(log_.attempt());
  link_router_.discard();
  for (const HostIndex host : links_.workers().indices()) {
    if (links_.workers()[host].is_connected()) {
      network_.discard(links_.workers()[host].link);
      links_.send(host, Begin{log_.attempt()}, Urgency::Urgent);
    }
  }
}

}  // namespace stagewise::cluster
