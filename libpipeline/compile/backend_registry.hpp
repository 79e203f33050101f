#pragma once

#include "graph/partition/planner.hpp"

/// Finding and starting backends by name.
namespace stagewise {

/// Loads its plug-in if need be, but starts nothing. Errors name it.
std::shared_ptr<const Backend> make_backend(const std::string& name);

/// Throws an error that names it and the cause.
void require_start(const Backend& backend);

/// All that the options name, and last the cpu backend, which takes every operator that we know.
/// Unless they are for workers, they have started.
Backends backends_for(const CutOptions& options = {}, bool are_for_workers = false);

}  // namespace stagewise
