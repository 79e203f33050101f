#pragma once

#include "libpipeline/compile/cutting.hpp"

/// Loading a model with more control than the public `load` gives, for the planner and the
/// verifier.
namespace stagewise {

/// `cutting` stands in place of what the options say of cuts and parts. Errors name the file.
Pipeline load_model(const std::filesystem::path& file, const Backends& backends,
                    const Options& options, const Cutting& cutting);

}  // namespace stagewise
