#pragma once

#include "graph/plan/cluster.hpp"
#include "graph/plan/row.hpp"
#include "libpipeline/planning/measure.hpp"

namespace stagewise {

/// The row's units with their measured times, sizes and weights. Inputs count as passing through
/// every stage up to their last reader, and results through all that follow their maker.
MeasuredRow measured_row(const Graph& graph, const Row& row, const Backends& backends,
                         const Measurements& measured);

}  // namespace stagewise
