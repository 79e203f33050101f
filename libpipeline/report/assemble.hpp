#pragma once

#include <stagewise/pipeline.hpp>

#include "actors/request/recorder.hpp"
#include "libpipeline/report/hosts.hpp"

/// From a recording to the public `Report`.
namespace stagewise {

/// `options` are those in force, and `hosts` is empty without workers.
Report assemble_report(const Recording& recording, const Options& options,
                       const ReportedHosts& machines);

/// Gives the report its nodes, edges, transfers and the layers that were optimised out.
void add_runtime_graph(const Recording::PlanRecord& record, Report& report);

/// Gives a report that is otherwise complete its bottleneck, finding and advice.
/// `hosts` are those of the report, and `losses` the outages that fall within its time.
void judge(const Plan& plan, const Options& options, const std::vector<ReportedHost>& hosts,
           const Losses& losses, Report& report);
/// Whether a sentence of a verdict's advice is one that a lost worker has caused.
bool is_about_a_loss(const std::string& advice);

inline double seconds_in(Clock::duration time) {
  return std::chrono::duration<double>(time).count();
}

}  // namespace stagewise
