#include "libpipeline/report/hosts.hpp"

#include <algorithm>
#include <set>

#include "libpipeline/report/assemble.hpp"

namespace stagewise {
namespace {

using Outage = cluster::History::Outage;

double seconds_within(const Recording& recording, Clock::time_point from, Clock::time_point until) {
  from = std::max(from, recording.first);
  until = std::min(until, recording.last);
  return from < until ? seconds_in(until - from) : 0;
}

double seconds_up(const Recording& recording, const cluster::History& history,
                  const ReportedHost& host, Clock::time_point left_at) {
  double seconds = seconds_within(recording, host.joined_at, left_at);
  for (const Outage& outage : history.outages) {
    if (outage.serial == host.serial) {
      seconds -= seconds_within(recording, outage.from, outage.until);
    }
  }
  return std::max(seconds, 0.0);
}

}  // namespace

Clock::duration busy_on(std::uint32_t serial, const Recording::StageRecord& record) {
  Clock::duration here = record.counts.busy;
  for (const auto& [worker, busy] : record.busy_elsewhere) {
    if (worker == serial) {
      return busy;
    }
    here -= busy;
  }
  return serial == 0 ? here : Clock::duration();
}

std::vector<ReportedHost> hosts_during(const Recording& recording, const ReportedHosts& machines) {
  const cluster::History& history = machines.history;
  std::set<std::uint32_t> unnamed;
  for (const Recording::StageRecord& stage : recording.main.stages) {
    for (const auto& [serial, busy] : stage.busy_elsewhere) {
      unnamed.insert(serial);
    }
  }
  std::vector<ReportedHost> hosts = machines.present;
  for (ReportedHost& host : hosts) {
    host.seconds_up = seconds_up(recording, history, host, Clock::time_point::max());
    unnamed.erase(host.serial);
  }
  for (const cluster::History::Departure& gone : history.departures) {
    if (unnamed.erase(gone.serial) > 0) {
      ReportedHost host{{.name = gone.name, .threads = gone.threads}, gone.serial, gone.joined_at};
      host.seconds_up = seconds_up(recording, history, host, gone.left_at);
      hosts.push_back(std::move(host));
    }
  }
  if (!unnamed.empty()) {
    hosts.push_back({{.name = "earlier workers"}, Recording::forgotten_host});
  }
  return hosts;
}

Losses losses_during(const Recording& recording, const cluster::History& history) {
  Losses losses;
  double seconds = 0;
  for (const Outage& outage : history.outages) {
    if (outage.from > recording.last || outage.until < recording.first) {
      continue;
    }
    losses.outages.push_back(outage);
    if (outage.from >= recording.first) {
      // The second before it is missing from the recording.
      seconds += seconds_within(recording, outage.from - std::chrono::seconds(1), outage.until);
    }
  }
  if (seconds > 0) {
    losses.share = std::min(seconds / seconds_in(recording.last - recording.first), 1.0);
  }
  return losses;
}

}  // namespace stagewise
