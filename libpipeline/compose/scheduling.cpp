#include "libpipeline/compose/scheduling.hpp"

#include <algorithm>

#include "actors/threads/affinity.hpp"
#include "graph/base/error.hpp"
#include "graph/base/limits.hpp"
#include "graph/tensor/shape.hpp"

namespace stagewise {
namespace {

template <typename Port>
Port port_in(const std::map<std::string, Port>& ports, const std::string& name) {
  return ports.contains(name) ? ports.at(name) : Port();
}

void check_axis(std::string_view role, const TensorInfo& port, std::optional<int> axis) {
  if (!axis) {
    return;
  }
  const std::string what =
      fmt::format("{} {} is {}", role, quote(port.name), describe(port.type, port.shape));
  if (*axis < 0 || (port.shape && *axis >= std::ssize(*port.shape))) {
    fail("it cannot be batched: {}, and has no axis {}", what, *axis);
  }
  if (port.shape && (*port.shape)[*axis] != free_size) {
    fail("it cannot be batched: {}, with a fixed batch size of {} on axis {}", what,
         (*port.shape)[*axis], *axis);
  }
}

/// Padding must not show in a result, so an output whose size it may change has to be cut back.
void check_unpadded(const Batching& batching, const TensorInfo& output) {
  const BatchOutput rule = port_in(batching.outputs, output.name);
  if (!rule.padded_like.empty() && !port_in(batching.inputs, rule.padded_like).padding) {
    fail("output {} is padded like {}, which is no input with a padding value", quote(output.name),
         quote(rule.padded_like));
  }
  const bool pads = std::ranges::any_of(
      batching.inputs, [](const auto& input) { return input.second.padding.has_value(); });
  const bool may_grow =
      !output.shape || std::ranges::count(*output.shape, free_size) > (rule.axis ? 1 : 0);
  if (pads && may_grow && !batching.outputs.contains(output.name)) {
    fail(
        "padding may change the free sizes of output {}; list it among the batch's outputs, with "
        "the input that it is padded like if there is one",
        quote(output.name));
  }
}

void check_batching(const Batching& batching, const Signature& ports) {
  for (const auto& [name, rule] : batching.inputs) {
    if (ports.find_input(name) == nullptr) {
      fail("the batch names input {}; the inputs are {}", quote(name), quote_names(ports.inputs));
    }
    if (rule.padding && !rule.axis) {
      fail("input {} has a padding value but no batch axis", quote(name));
    }
  }
  for (const auto& [name, rule] : batching.outputs) {
    if (find_named(ports.outputs, name) == nullptr) {
      fail("the batch names output {}; the outputs are {}", quote(name),
           quote_names(ports.outputs));
    }
  }
  bool has_axis = false;
  for (const TensorInfo& input : ports.inputs) {
    const std::optional<int> axis = port_in(batching.inputs, input.name).axis;
    check_axis("input", input, axis);
    has_axis = has_axis || axis;
  }
  if (!has_axis) {
    fail("it cannot be batched: no input has a batch axis");
  }
  for (const TensorInfo& output : ports.outputs) {
    check_axis("output", output, port_in(batching.outputs, output.name).axis);
    check_unpadded(batching, output);
  }
}

}  // namespace

Scheduling scheduling_of(const FunctionOptions& options, const Signature& ports) {
  const Batching& batching = options.batching;
  if (options.concurrency < 0) {
    fail("concurrency is {}, but must not be negative", options.concurrency);
  }
  if (batching.size < 1 || batching.size > limits::batch) {
    fail("the batch size is {}, but must be from 1 to {}", batching.size, limits::batch);
  }
  if (batching.delay.count() < 0 || batching.delay > std::chrono::hours(1)) {
    fail("the batch's delay must be from 0 to an hour");
  }
  if (batching.size > 1) {
    check_batching(batching, ports);
  }
  check_cores(options.cores);
  if (options.runs_on == RunsOn::Handler && !options.cores.empty()) {
    fail("a function that runs in its handler cannot have cores of its own");
  }
  return {.concurrency = static_cast<std::size_t>(options.concurrency),
          .in_order = options.in_order,
          .execution = options.runs_on == RunsOn::Handler          ? Execution::Handler
                       : options.runs_on == RunsOn::BlockingThread ? Execution::Blocking
                                                                   : Execution::ComputePool,
          .cores = options.cores,
          .batch = {static_cast<std::size_t>(batching.size), batching.delay},
          .hosts = options.workers};
}

void set_batch_ports(BatchRule& rule, const Batching& batching,
                     const std::vector<std::string>& inputs,
                     const std::vector<std::string>& outputs) {
  if (rule.size == 1) {
    return;
  }
  for (const std::string& name : inputs) {
    const BatchInput port = port_in(batching.inputs, name);
    rule.inputs.push_back({port.axis, port.padding});
  }
  for (const std::string& name : outputs) {
    const BatchOutput port = port_in(batching.outputs, name);
    const auto like = std::ranges::find(inputs, port.padded_like);
    rule.outputs.push_back({port.axis});
    if (like != inputs.end()) {
      rule.outputs.back().padded_like = like - inputs.begin();
    } else if (!port.padded_like.empty()) {
      fail("output {} is padded like {}, which it does not read", quote(name),
           quote(port.padded_like));
    }
  }
}

BatchAxes batch_axes_of(const Graph& model, const Batching& batching) {
  BatchAxes ports;
  for (const std::string& name : model.names_of(model.inputs)) {
    ports.emplace(name, port_in(batching.inputs, name).axis);
  }
  for (const std::string& name : model.names_of(model.outputs)) {
    ports.emplace(name, port_in(batching.outputs, name).axis);
  }
  return find_batch_axes(model, std::move(ports));
}

void set_batch_ports(BatchRule& rule, const BatchAxes& axes, const Graph& stage) {
  for (const auto* const side : {&stage.inputs, &stage.outputs}) {
    for (const std::string& name : stage.names_of(*side)) {
      if (!axes.contains(name)) {
        warn_once(fmt::format(
            "tensor {} cannot be parted by request, so the stages that it joins are not batched",
            quote(name)));
        rule = {};
        return;
      }
      side == &stage.inputs ? rule.inputs.push_back({axes.at(name)})
                            : rule.outputs.push_back({axes.at(name)});
    }
  }
  if (std::ranges::none_of(rule.inputs, [](const auto& input) { return input.axis.has_value(); })) {
    rule = {};
  }
}

}  // namespace stagewise
