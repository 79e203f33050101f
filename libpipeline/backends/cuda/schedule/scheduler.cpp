#include "libpipeline/backends/cuda/schedule/scheduler.hpp"

#include <algorithm>

namespace stagewise::cuda {
namespace {

template <typename T>
Step step_of(Map<T> job, const std::vector<Array>& inputs, const Array& output) {
  return [=](const Frame& frame) {
    Map<T> bound = job;
    std::ranges::transform(inputs, bound.inputs.begin(),
                           [&](const Array& input) { return frame.elements(input); });
    bound.output = frame.elements(output);
    frame.launch(bound);
  };
}

}  // namespace

std::uint32_t item_count(Sizes shape) {
  const std::int64_t count = element_count(shape);
  if (count > std::numeric_limits<std::int32_t>::max()) {
    fail("the cuda backend takes tensors of fewer than 2^31 elements, and this has {}", count);
  }
  return static_cast<std::uint32_t>(count);
}

Step map_step(MapKind kind, const std::vector<Array>& inputs, const Array& output,
              const Activation& activation) {
  // In the output's order, so that neighbouring threads write neighbouring elements.
  const std::size_t rank = output.shape.size();
  Axes order = memory_order(Layout::RowMajor, rank);
  std::ranges::stable_sort(order, std::greater<>(),
                           [&](auto axis) { return output.strides[axis]; });
  std::array<Strides, 4> strides{Strides(rank), Strides(rank), Strides(rank),
                                 permute(output.strides, order)};
  std::ranges::transform(inputs, strides.begin(), [&](const Array& input) {
    return permute(broadcast_strides(input.shape, input.strides, rank), order);
  });
  const Indexer<4> indexer = indexer_of(permute(output.shape, order), strides);
  const bool is_wide = fills_packs(indexer.sizes[0]);
  const std::uint32_t items = item_count(output.shape, is_wide);
  const bool has_floats = std::ranges::any_of(
      inputs, [](const Array& input) { return kind_of(input.type) == NumberKind::Floating; });
  return has_floats ? step_of(Map<float>{items, is_wide, kind, activation, indexer}, inputs, output)
                    : step_of(Map<std::int64_t>{items, is_wide, kind, activation, indexer}, inputs,
                              output);
}

Scheduler::Scheduler(const Setting& setting, Facts facts, const std::vector<Layout>& input_layouts)
    : setting_(setting), facts_(std::move(facts)), arrays_(facts_.size()) {
  next_kernel();
  for (std::size_t port = 0; port < input_layouts.size(); ++port) {
    const OperandIndex input = setting.graph.inputs[port];
    if (!facts_[input].value) {
      arrays_[input] = make(facts_[input].type, shape(input), input_layouts[port]);
    }
    schedule_.inputs.push_back(port_for(arrays_[input], input_layouts[port]));
  }
}

Array Scheduler::at(OperandIndex operand) {
  if (!operand) {
    return {};
  }
  Array& array = arrays_[operand];
  if (!array) {
    const auto found = setting_.weights.find(operand);
    array =
        constant(found != setting_.weights.end() ? found->second : Uploaded(facts_[operand].value));
  }
  lifetimes_[array.slot].last = kernel();
  return array;
}

Array Scheduler::make(ElementType type, const Shape& shape, Layout layout) {
  item_count(shape);
  Array array{schedule_.buffers.add({}), type, shape, strides_of(layout, shape)};
  lifetimes_.add({array.bytes(), kernel(), kernel()});
  return array;
}

Array Scheduler::constant(const Uploaded& value) {
  lifetimes_.add({0, kernel(), kernel()});
  return {schedule_.buffers.add({value.block}), value.type, value.shape,
          row_major_strides(value.shape)};
}

Array Scheduler::dense(const Array& array, Layout layout, ElementType type) {
  if (array.type == type && array.is_in(layout)) {
    return {array.slot, type, array.shape, strides_of(layout, array.shape)};
  }
  Array copy = make(type, array.shape, layout);
  map(MapKind::Copy, {array}, copy);
  return copy;
}

Schedule::Fault Scheduler::fault(std::string message) {
  schedule_.faults.push_back({schedule_.pinned_bytes, std::move(message)});
  schedule_.pinned_bytes += device_alignment;
  return schedule_.faults.back();
}

Schedule::Port Scheduler::port_for(const Array& array, Layout layout) {
  const auto bytes = static_cast<std::int64_t>(array ? array.bytes() : 0);
  const std::size_t offset = schedule_.pinned_bytes;
  schedule_.pinned_bytes += round_up(bytes, device_alignment);
  return {array, layout, offset};
}

Schedule Scheduler::finish(const std::vector<PortUse>& uses) && {
  for (std::size_t port = 0; port < uses.size(); ++port) {
    const OperandIndex output = setting_.graph.outputs[port];
    if (facts_[output].value) {
      schedule_.outputs.push_back({.known = facts_[output].value});
      continue;
    }
    const Array made = at(output);
    const bool keeps_layout = uses[port] != PortUse::Result && !made.is_in(Layout::RowMajor) &&
                              made.is_in(Layout::ChannelsLast);
    const Layout layout = keeps_layout ? Layout::ChannelsLast : Layout::RowMajor;
    schedule_.outputs.push_back(port_for(dense(made, layout, facts_[output].type), layout));
  }
  const MemoryPlan plan = plan_memory({lifetimes_.begin(), lifetimes_.end()}, device_alignment);
  for (const Slot slot : lifetimes_.indices()) {
    schedule_.buffers[slot].offset = plan.offsets[slot.position()];
  }
  schedule_.workspace_bytes = plan.bytes;
  return std::move(schedule_);
}

}  // namespace stagewise::cuda
