#pragma once

#include "libpipeline/compile/saved_plan.hpp"

/// What `stagewise plan` prints. `saved` is the plan that the pipeline follows, or null.
namespace stagewise::cli {

void print_plan(const Pipeline& pipeline, const SavedPlan* saved);
void print_plan_as_json(const Pipeline& pipeline, const SavedPlan* saved);

}  // namespace stagewise::cli
