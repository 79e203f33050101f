#pragma once

#include <functional>

#include "graph/backend/backend.hpp"
#include "graph/tensor/layout.hpp"
#include "libpipeline/backends/cpu/schedule/workspaces.hpp"

/// The steps and buffers that a cpu program runs for one set of input shapes.
namespace stagewise::cpu {

/// A buffer of a schedule. It has an address only during a run.
using Slot = Index<struct SlotKind>;

/// What a step sees of one run.
struct Frame {
  std::byte* bytes(Slot slot) const { return addresses[slot]; }
  /// Null for an absent slot.
  float* floats(Slot slot) const {
    return slot ? reinterpret_cast<float*>(addresses[slot]) : nullptr;
  }

  template <typename T>
  T* elements(Slot slot) const {
    return reinterpret_cast<T*>(addresses[slot]);
  }

  Table<Slot, std::byte*> addresses;
  const RunContext& context;
  /// For each kernel, if the run is profiled.
  std::span<std::chrono::nanoseconds> times;
};

using Step = std::function<void(const Frame&)>;

/// A program specialised to the shapes and layouts of its inputs: a list of steps over planned
/// memory.
struct Schedule {
  struct Buffer {
    enum class Home : std::uint8_t { Workspace, Input, Output, Constant };

    Home home = Home::Workspace;
    /// The offset in the workspace, or the number of the port.
    std::size_t place = 0;
    Tensor constant;
  };

  struct Output {
    ElementType type;
    Shape shape;
    Layout layout;
    /// The input that it has the same bytes as, if any.
    std::optional<std::size_t> input;
    /// The input or the other output whose memory it is; absent if it has its own.
    Slot shared;
  };

  struct OwnedStep {
    Step step;
    /// The kernel whose time it counts as; past the last for the copy of an input to an output.
    std::size_t kernel;
  };

  /// With `times`, it adds each step's to its kernel's, or drops it if there is no such entry. The
  /// destinations are those of `Program::run_into`.
  std::vector<Value> run(const std::vector<Tensor>& inputs, std::span<const Tensor> destinations,
                         Workspaces& workspaces, const RunContext& context,
                         std::span<std::chrono::nanoseconds> times = {}) const;

  Table<Slot, Buffer> buffers;
  std::vector<OwnedStep> steps;
  std::vector<Output> outputs;
  std::size_t workspace_bytes = 0;
  /// For each kernel; null unless the schedule is for profiled runs.
  std::shared_ptr<const std::vector<NodeWork>> work;
};

}  // namespace stagewise::cpu
