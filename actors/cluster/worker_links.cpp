#include "actors/cluster/worker_links.hpp"

#include <algorithm>
#include <cmath>

#include "graph/base/error.hpp"
#include "graph/base/limits.hpp"

namespace stagewise::cluster {
namespace {

using namespace std::chrono_literals;

/// Of the core that the backends' estimates are for.
constexpr double usual_gflops = 90;
constexpr std::int64_t ballast_bytes = 256 << 10;
constexpr int most_probes = 4;

/// Within a factor of `tolerance` of the best, a figure is the best. That is a power of `step`.
double rounded(double figure, double best, double tolerance, double step) {
  const double kept = figure * tolerance >= best ? best : figure;
  return std::pow(step, std::round(std::log(kept) / std::log(step)));
}

}  // namespace

WorkerLinks::WorkerLinks(Network& network, Post post, Hello greeting, Events events)
    : network_(network),
      post_(std::move(post)),
      greeting_(std::move(greeting)),
      events_(std::move(events)),
      workers_(limits::planned_hosts + 2) {}

WorkerLinks::~WorkerLinks() {
  for (const Worker& worker : workers_) {
    if (worker.link != 0) {
      network_.close(worker.link);
    }
  }
}

HostIndex WorkerLinks::add(const Address& address, ListEntry entry) {
  if (std::ssize(listed_) == limits::planned_hosts) {
    return {};
  }
  HostIndex host(1);
  while (workers_[host].serial != 0) {
    host = HostIndex(host.position() + 1);
  }
  used_end_ = std::max(used_end_, host.position() + 1);
  const auto number_of = [this](HostIndex other) { return workers_[other].entry.number; };
  listed_.insert(std::ranges::upper_bound(listed_, entry.number, {}, number_of), host);
  workers_[host] = {address, std::move(entry), ++last_serial_};
  if (address.is_numeric()) {
    aim(host, address);
  }
  return host;
}

void WorkerLinks::aim(HostIndex host, const Address& target) {
  Worker& worker = workers_[host];
  if (worker.target != target) {
    worker.target = target;
    worker.retry_at = {};
  }
}

void WorkerLinks::rename(HostIndex host, const Address& address) {
  workers_[host].address = address;
  aim(host, address);
}

void WorkerLinks::note_unresolved(HostIndex host, const std::string& reason) {
  if (!workers_[host].target) {
    workers_[host].problem = reason;
  }
}

void WorkerLinks::set_retired(HostIndex host, bool is_retired) {
  Worker& worker = workers_[host];
  worker.is_retired = is_retired;
  if (worker.state == State::Up) {
    worker.problem = is_retired ? "it is being removed" : "";
    worker.leaving_since = Clock::now();
  } else if (worker.state == State::Greeting) {
    dismiss(host, "it is being removed");
  }
}

void WorkerLinks::erase(HostIndex host) {
  workers_[host] = {};
  std::erase(listed_, host);
}

HostIndex WorkerLinks::twin_of(HostIndex host) const {
  const Worker& worker = workers_[host];
  const auto is_twin = [&](HostIndex other) {
    const Worker& rival = workers_[other];
    return other != host && rival.state != State::Down && rival.probes > 0 &&
           rival.entry.number == worker.entry.number &&
           rival.welcome.instance == worker.welcome.instance;
  };
  const auto found = std::ranges::find_if(listed_, is_twin);
  return found != listed_.end() && worker.welcome.instance != 0 ? *found : HostIndex();
}

std::string WorkerLinks::name_of(HostIndex host) const {
  return host == coordinator_host || host == child() ? "this machine"
                                                     : "worker " + workers_[host].address.text();
}

Hosts WorkerLinks::hosts(int own_threads) const {
  // A short probe cannot tell links apart that are faster than this.
  constexpr double fastest_link = 1 << 29;
  double best_gflops = 0;
  double best_bandwidth = 0;
  for (const HostIndex host : listed_) {
    if (const Worker& worker = workers_[host]; worker.is_known) {
      best_gflops = std::max(best_gflops, worker.welcome.gflops);
      best_bandwidth = std::max(best_bandwidth, std::min(worker.bandwidth, fastest_link));
    }
  }
  Hosts hosts;
  hosts.add({std::string(coordinator_name), true, true, {own_threads, {1}}});
  for (std::size_t position = 1; position < used_end_; ++position) {
    const Worker& worker = workers_[HostIndex(position)];
    const bool stays = worker.serial != 0 && !worker.is_retired;
    HostProfile host{worker.serial != 0 ? worker.address.text() : "",
                     worker.is_known && stays,
                     worker.is_usable(),
                     {1, {1}}};
    if (stays) {
      host.entry = worker.entry;
    }
    if (worker.is_known) {
      const Welcome& welcome = worker.welcome;
      host.figures = {welcome.threads,
                      {rounded(welcome.gflops, best_gflops, 1.4, 1.1) / usual_gflops},
                      static_cast<double>(welcome.memory_bytes),
                      rounded(worker.bandwidth, best_bandwidth, 4, 2)};
      host.figures.bandwidth = std::min(host.figures.bandwidth, fastest_link);
      host.figures.delay = worker.delay < 5e-3 ? 0 : rounded(worker.delay, unlimited, 1, 2);
      host.modules = welcome.modules;
      host.backends = welcome.backends;
    }
    hosts.add(std::move(host));
  }
  return hosts;
}

std::string WorkerLinks::problems() const {
  std::string text;
  for (const HostIndex host : listed_) {
    const Worker& worker = workers_[host];
    if (worker.state != State::Up && !worker.problem.empty() && !worker.is_retired) {
      text += fmt::format("; {}: {}", worker.address.text(), worker.problem);
    }
  }
  return text;
}

std::optional<std::string> WorkerLinks::absence_of(HostIndex host) const {
  const Worker& worker = workers_[host];
  if (worker.is_known || worker.is_retired || worker.problem.empty() || twin_of(host)) {
    return std::nullopt;
  }
  return fmt::format("worker {} is left out until it answers: {}", worker.address.text(),
                     worker.problem);
}

void WorkerLinks::tick() {
  const Clock::time_point now = Clock::now();
  for (const HostIndex host : listed_) {
    const Worker& worker = workers_[host];
    if (worker.state == State::Down && worker.retry_at <= now && worker.target &&
        !worker.is_retired && !twin_of(host)) {
      dial(host);
    }
  }
  if (child_process_ && workers_[child()].state == State::Down) {
    dial_child_when_ready();
  }
}

void WorkerLinks::start_child(const std::vector<std::string>& command) {
  if (!child_process_) {
    child_process_.emplace(command);
  }
}

void WorkerLinks::retire_child() {
  if (Worker& worker = workers_[child()]; worker.state == State::Up) {
    worker.state = State::Leaving;
  }
}

void WorkerLinks::dial_child_when_ready() {
  try {
    if (const std::optional<std::uint16_t> port = child_process_->port()) {
      rename(child(), {"127.0.0.1", *port});
      dial(child());
    }
  } catch (const Error& error) {
    on_close(child(), error.what());
  }
}

void WorkerLinks::send(HostIndex host, const Message& message, Urgency urgency) {
  if (workers_[host].is_connected()) {
    network_.send(workers_[host].link, encode(message), urgency);
  }
}

void WorkerLinks::dial(HostIndex host) {
  // A message may come after its link has been given up.
  const auto later = [this, host, post = post_](LinkId link, std::function<void()> work) {
    post([this, host, link, work = std::move(work)] {
      if (workers_[host].link == link) {
        work();
      }
    });
  };
  LinkHandlers handlers;
  handlers.receive = [=, this](LinkId link, const Payload& payload) {
    later(link, [this, host, message = decode(payload)]() mutable {
      on_message(host, std::move(message));
    });
  };
  handlers.close = [=, this](LinkId link, const std::string& reason) {
    later(link, [=, this] { on_close(host, reason); });
  };
  Worker& worker = workers_[host];
  worker.state = State::Greeting;
  worker.probes = 0;
  worker.dialled = worker.target.value_or(worker.address);
  worker.link = network_.dial(worker.dialled, greeting_.silence, std::move(handlers));
  network_.send(worker.link, encode(greeting_));
}

void WorkerLinks::dismiss(HostIndex host, std::string reason) {
  Worker& worker = workers_[host];
  network_.close(std::exchange(worker.link, 0));
  worker.state = State::Down;
  worker.problem = std::move(reason);
  worker.pause = std::clamp<Clock::duration>(2 * worker.pause, 100ms, 2s);
  worker.retry_at = Clock::now() + worker.pause;
  if (host == child()) {
    child_process_.reset();
    worker.is_known = false;
  }
}

void WorkerLinks::on_close(HostIndex host, std::string reason) {
  const bool was_connected = workers_[host].is_connected();
  dismiss(host, std::move(reason));
  was_connected ? events_.loss(host) : events_.change(host);
}

void WorkerLinks::on_message(HostIndex host, Message message) {
  Worker& worker = workers_[host];
  const auto* const leaving = std::get_if<Leaving>(&message);
  if (leaving == nullptr) {
    worker.is_connected() ? events_.message(host, std::move(message))
                          : greet(host, std::move(message));
  } else if (worker.is_connected()) {
    worker.state = State::Leaving;
    worker.problem = printable(leaving->reason);
    worker.leaving_since = Clock::now();
    events_.change(host);
  } else {
    on_close(host, printable(leaving->reason));
  }
}

void WorkerLinks::greet(HostIndex host, Message message) {
  Worker& worker = workers_[host];
  if (auto* const welcome = std::get_if<Welcome>(&message)) {
    if (welcome->threads > 0 && welcome->gflops > 0 && std::isfinite(welcome->gflops)) {
      worker.welcome = std::move(*welcome);
      if (const HostIndex twin = twin_of(host)) {
        worker.is_known = false;
        on_close(host, "it is the same worker as " + workers_[twin].address.text());
        return;
      }
      probe(worker, 0);
      return;
    }
  }
  const auto* const echo = std::get_if<Echo>(&message);
  if (echo == nullptr || worker.probes == 0) {
    on_close(host, "it answered out of turn");
    return;
  }
  const Clock::duration trip = Clock::now() - worker.probed_at;
  const double seconds = std::chrono::duration<double>(trip).count();
  if (worker.probes == 1) {
    worker.lead = echo->now - (worker.probed_at + trip / 2);
    worker.delay = seconds / 2;
  } else {
    const double rate = ballast_bytes / std::max(seconds - 2 * worker.delay, seconds / 4);
    worker.bandwidth = worker.probes == 2 ? rate : std::max(worker.bandwidth, rate);
  }
  const bool is_slow = worker.probes > 1 && trip > 200ms;
  // With one worker there is nothing to choose.
  const bool has_rivals = listed_.size() > 1 && host != child();
  if (has_rivals && !worker.is_known && worker.probes < most_probes && !is_slow) {
    probe(worker, ballast_bytes);
    return;
  }
  worker.state = State::Up;
  worker.joined_at = worker.is_known ? worker.joined_at : Clock::now();
  worker.is_known = true;
  has_known_any_ = has_known_any_ || host != child();
  worker.pause = {};
  events_.change(host);
}

void WorkerLinks::probe(Worker& worker, std::int64_t bytes) {
  const Payload payload = encode(Probe{Tensor(ElementType::UInt8, {bytes})});
  ++worker.probes;
  worker.probed_at = Clock::now();
  network_.send(worker.link, payload);
}

}  // namespace stagewise::cluster
