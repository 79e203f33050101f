#pragma once

#include <functional>

#include "graph/backend/backend.hpp"
#include "libpipeline/backends/cuda/device/launch.hpp"
#include "libpipeline/backends/cuda/schedule/memory.hpp"

/// The steps and buffers that a cuda program enqueues for one set of input shapes.
namespace stagewise::cuda {

/// A buffer of a schedule.
using Slot = Index<struct SlotKind>;

/// A strided array within a slot, in elements. Its type is float16 for many a float32 operand.
struct Array {
  explicit operator bool() const { return static_cast<bool>(slot); }
  std::size_t bytes() const { return checked_byte_count(type, shape); }
  bool is_in(Layout layout) const {
    return offset == 0 && same_addresses(shape, strides, strides_of(layout, shape));
  }

  Slot slot;
  ElementType type = ElementType::Float32;
  Shape shape;
  Strides strides;
  std::int64_t offset = 0;
};

struct Schedule;

/// What a step enqueues its work with.
struct Frame {
  /// Null for an absent array.
  std::byte* address(const Array& array) const;
  Elements elements(const Array& array) const { return {address(array), array.type}; }
  const float* floats(const Array& array) const {
    return reinterpret_cast<const float*>(address(array));
  }
  void launch(const Job& job) const { check(cuda::launch(job, stream), "launching a kernel"); }

  const Schedule& schedule;
  std::byte* workspace;
  std::byte* pinned;
  cudaStream_t stream;
  cudnnHandle_t cudnn;
};

/// It only enqueues, so that it can be captured in a graph.
using Step = std::function<void(const Frame&)>;

/// A program specialised to the shapes and layouts of its inputs.
struct Schedule {
  /// A constant, or else a place in the workspace.
  struct Buffer {
    Allocation constant;
    std::size_t offset = 0;
  };

  /// Where a value enters or leaves, through pinned memory unless it is resident.
  struct Port {
    /// Absent for an input that only steers, and for an output that is `known`.
    Array array;
    Layout layout = Layout::RowMajor;
    std::size_t pinned_offset = 0;
    Tensor known;
  };

  /// A byte that a kernel sets when the request is wrong. It lies in pinned memory, which the
  /// device can write to, so that a right request pays for no copy of it.
  struct Fault {
    std::size_t pinned_offset = 0;
    std::string message;
  };

  Table<Slot, Buffer> buffers;
  /// For each kernel, and last for the outputs.
  std::vector<std::vector<Step>> steps;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Fault> faults;
  std::size_t workspace_bytes = 0;
  std::size_t pinned_bytes = 0;
  std::shared_ptr<const std::vector<NodeWork>> work;
};

inline std::byte* Frame::address(const Array& array) const {
  if (!array) {
    return nullptr;
  }
  const Schedule::Buffer& buffer = schedule.buffers[array.slot];
  return (buffer.constant ? buffer.constant.get() : workspace + buffer.offset) +
         array.offset * size_of(array.type);
}

}  // namespace stagewise::cuda
