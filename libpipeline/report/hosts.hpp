#pragma once

#include <stagewise/plan_info.hpp>

#include "actors/cluster/history.hpp"
#include "actors/request/recorder.hpp"

/// Which machines a report tells of, where workers have come, gone or been lost.
namespace stagewise {

struct ReportedHost {
  HostInfo info;
  /// What recordings know it by.
  std::uint32_t serial = 0;
  Clock::time_point joined_at;
  /// For how much of the recording it was there and not lost.
  double seconds_up = 0;
};

/// What a pipeline knows of its machines. It is empty without workers.
struct ReportedHosts {
  /// This machine, and the workers that are listed now.
  std::vector<ReportedHost> present;
  cluster::History history;
};

struct Losses {
  /// Those that overlap the recording, oldest first.
  std::vector<cluster::History::Outage> outages;
  /// The share of the recording that those take up which began within it.
  double share = 0;
};

/// The present hosts, and then those that are gone and have a part in the recording.
std::vector<ReportedHost> hosts_during(const Recording& recording, const ReportedHosts& machines);
Losses losses_during(const Recording& recording, const cluster::History& history);

/// The time that the host with that serial number has spent on the stage.
Clock::duration busy_on(std::uint32_t serial, const Recording::StageRecord& record);

}  // namespace stagewise
