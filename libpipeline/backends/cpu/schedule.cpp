#include "libpipeline/backends/cpu/schedule.hpp"

#include "graph/error.hpp"
#include "graph/tensor.hpp"

namespace stagewise::cpu {

std::vector<Value> Schedule::run(const std::vector<Tensor>& inputs, Workspaces& workspaces,
                                 const RunContext& context,
                                 std::span<std::chrono::nanoseconds> times) const {
  std::vector<Tensor> results;
  results.reserve(outputs.size());
  for (const Output& output : outputs) {
    results.push_back(allocate_tensor(output.type, output.shape, output.layout));
  }

  const Workspaces::Lease workspace(workspaces, workspace_bytes);
  Frame frame{Table<Slot, std::byte*>(buffers.size()), context};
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

  using Clock = std::chrono::steady_clock;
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
