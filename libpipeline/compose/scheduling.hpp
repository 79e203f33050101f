#pragma once

#include <stagewise/module_options.hpp>

#include "graph/plan/scheduling.hpp"
#include "libpipeline/core/signature.hpp"

/// From a module's options to its subgraphs' scheduling. Each throws for what is wrong in them.
namespace stagewise {

/// Without the ports of its batch rule, which depend on how the module is used.
Scheduling scheduling_of(const FunctionOptions& options, const Signature& ports);

/// Sets the batch rule's ports for a subgraph whose ports are the module's.
void set_batch_ports(BatchRule& rule, const Batching& batching,
                     const std::vector<std::string>& inputs,
                     const std::vector<std::string>& outputs);

}  // namespace stagewise
