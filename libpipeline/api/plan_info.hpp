#pragma once

#include "actors/request/topology.hpp"
#include "libpipeline/compose/composition.hpp"

/// A plan as the public `PlanInfo` shows it.
namespace stagewise {

PlanInfo info_of(const Topology& topology, const ParameterGroups& parameters);

}  // namespace stagewise
