#pragma once

#include <functional>

#include <stagewise/report.hpp>

#include "graph/partition/planner.hpp"

/// Finding the ranks of the tensors at cuts, for exporting stages.
namespace stagewise {

/// A valid ONNX file states the rank of each port, which inference cannot always tell after control
/// flow. This takes it from the model's `annotations`, or else from the run that `observe` reports,
/// if there is that. It returns the tensors whose rank is still not known.
std::vector<std::string> fill_in_ranks(Partition& partition,
                                       const std::map<std::string, Fact>& annotations,
                                       const std::function<Report()>& observe);

}  // namespace stagewise
