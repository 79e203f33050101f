#include "libpipeline/backends/cpu/schedule/schedule.hpp"

#include <algorithm>

#include "graph/base/error.hpp"
#include "graph/tensor/tensor.hpp"

namespace stagewise::cpu {

using Clock = std::chrono::steady_clock;
namespace {

bool can_take(const Tensor& destination, const Schedule::Output& output,
              const std::vector<Tensor>& inputs) {
  if (destination.type() != output.type || output.layout != Layout::RowMajor ||
      destination.size() != element_count(output.shape)) {
    return false;
  }
  const bool is_there =
      output.input && inputs[*output.input].bytes().data() == destination.bytes().data();
  return is_there || std::ranges::none_of(inputs, [&](const Tensor& input) {
           return share_memory(input, destination);
         });
}

std::vector<Tensor> place_outputs(const Schedule& schedule, const std::vector<Tensor>& inputs,
                                  std::span<const Tensor> destinations) {
  std::vector<Tensor> results(schedule.outputs.size());
  for (std::size_t port = 0; port < results.size(); ++port) {
    if (const Schedule::Output& output = schedule.outputs[port]; !output.shared) {
      results[port] = port < destinations.size() && can_take(destinations[port], output, inputs)
                          ? reshaped(destinations[port], output.shape)
                          : allocate_tensor(output.type, output.shape, output.layout);
    }
  }
  for (std::size_t port = 0; port < results.size(); ++port) {
    if (const Schedule::Output& output = schedule.outputs[port]; output.shared) {
      const Schedule::Buffer& buffer = schedule.buffers[output.shared];
      const auto& owners = buffer.home == Schedule::Buffer::Home::Input ? inputs : results;
      results[port] = viewed_as(owners[buffer.place], output.shape, output.layout);
    }
  }
  return results;
}

}  // namespace

std::vector<Value> Schedule::run(const std::vector<Tensor>& inputs,
                                 std::span<const Tensor> destinations, Workspaces& workspaces,
                                 const RunContext& context,
                                 std::span<std::chrono::nanoseconds> times) const {
  std::vector<Tensor> results = place_outputs(*this, inputs, destinations);
  const Workspaces::Lease workspace(workspaces, workspace_bytes);
  Frame frame{Table<Slot, std::byte*>(buffers.size()), context, times};
  for (const Slot slot : buffers.indices()) {
    const Buffer& buffer = buffers[slot];
    if (buffer.home == Buffer::Home::Workspace) {
      frame.addresses[slot] = workspace.data() + buffer.place;
    } else {
      const Tensor& tensor = buffer.home == Buffer::Home::Input    ? inputs[buffer.place]
                             : buffer.home == Buffer::Home::Output ? results[buffer.place]
                                                                   : buffer.constant;
      // Steps write only to the slots that they were given for writing.
      frame.addresses[slot] = const_cast<std::byte*>(tensor.bytes().data());
    }
  }

  Clock::time_point last = times.empty() ? Clock::time_point() : Clock::now();
  for (const auto& [step, kernel] : steps) {
    if (context.is_stopped()) {
      fail("the run was stopped");
    }
    step(frame);
    if (kernel < times.size()) {
      const Clock::time_point now = Clock::now();
      times[kernel] += now - std::exchange(last, now);
    }
  }
  return {std::make_move_iterator(results.begin()), std::make_move_iterator(results.end())};
}

}  // namespace stagewise::cpu
