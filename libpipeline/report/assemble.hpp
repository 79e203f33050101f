#pragma once

#include <stagewise/pipeline.hpp>

#include "actors/request/recorder.hpp"

/// From a recording to the public `Report`.
namespace stagewise {

/// `options` are those in force, and `hosts` is empty without workers.
Report assemble_report(const Recording& recording, const Options& options,
                       const std::vector<HostInfo>& hosts);

/// Gives the report its nodes, edges, transfers and the layers that were optimised out.
void add_runtime_graph(const Recording::PlanRecord& record, Report& report);

/// Gives a report that is otherwise complete its bottleneck, finding and advice.
void judge(const Plan& plan, const Options& options, Report& report);

inline double seconds_in(Clock::duration time) {
  return std::chrono::duration<double>(time).count();
}

}  // namespace stagewise
