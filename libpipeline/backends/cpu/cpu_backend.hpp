#pragma once

#include "graph/backend/backend.hpp"

/// The default backend.
namespace stagewise {

/// Runs every operator of the registry: float32 on vector kernels where there is one, and the rest
/// by its plain evaluation.
std::shared_ptr<const Backend> make_cpu_backend();

/// What one core takes for operations that are one tuned kernel.
double estimate_cpu_seconds(const Graph& graph, const std::vector<OperationIndex>& group,
                            const Facts& typical);

}  // namespace stagewise
