#pragma once

#include "libpipeline/compile/cutting.hpp"
#include "libpipeline/compile/measured_row.hpp"

/// Measuring a model's costs, for `plan --measure`.
namespace stagewise {

/// Streams the requests through the model for about `seconds` on each backend, which comes first in
/// the order of preference meanwhile.
Measurements measure(const std::filesystem::path& model, const Cutting& cutting,
                     const Backends& backends, const Options& options,
                     const std::vector<Tensors>& requests, double seconds);

}  // namespace stagewise
