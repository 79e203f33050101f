#pragma once

#include <stagewise/module_options.hpp>

#include "graph/partition/batch_axes.hpp"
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

/// Of a model that is batched so.
BatchAxes batch_axes_of(const Graph& model, const Batching& batching);

/// Likewise for one of the several stages of a model. It pads nothing, since only the model's own
/// outputs say how to undo that. If a port cannot be parted by request, the stage is not batched.
void set_batch_ports(BatchRule& rule, const BatchAxes& axes, const Graph& stage);

}  // namespace stagewise
