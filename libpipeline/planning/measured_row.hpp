#pragma once

#include "graph/plan/cluster.hpp"
#include "graph/plan/row.hpp"
#include "libpipeline/planning/measure.hpp"

namespace stagewise {

/// The bytes of its weights, on the backend that makes the most of them. One that several
/// operations read counts for each, since each packs its own copy.
double weights_kept_for(const Graph& graph, const Operation& operation, const Backends& backends,
                        const Tuning& tuning);

/// The row's units with their measured times, sizes and weights. Inputs count as passing through
/// every stage up to their last reader, and results through all that follow their maker.
MeasuredRow measured_row(const Graph& graph, const Row& row, const Backends& backends,
                         const Measurements& measured);

}  // namespace stagewise
