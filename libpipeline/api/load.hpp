#pragma once

#include "libpipeline/compile/cutting.hpp"

/// Loading a model with more control than the public `load` gives, for the planner, the
/// verifier and text generation.
namespace stagewise {

/// Makes a new state the pipeline of a model that has been read from `file`.
Pipeline open_model(const std::shared_ptr<detail::PipelineState>& state,
                    const std::filesystem::path& file, Model model, const Backends& backends,
                    const CutOptions& cuts);

/// `cutting` stands in place of what the options say of cuts and parts. Errors name the file.
Pipeline load_model(const std::filesystem::path& file, const Backends& backends,
                    const Options& options, const Cutting& cutting);

}  // namespace stagewise
