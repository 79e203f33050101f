#pragma once

#include "graph/ops/operator.hpp"
#include "graph/tensor/strided.hpp"
#include "libpipeline/backends/cuda/schedule/schedule.hpp"
#include "libpipeline/backends/memory_plan.hpp"

/// What the cuda backend's kernels build a schedule with.
namespace stagewise::cuda {

/// How products are computed.
struct Arithmetic {
  explicit Arithmetic(Precision precision)
      : type(precision == Precision::Float16 ? ElementType::Float16 : ElementType::Float32),
        allows_tf32(precision != Precision::Float32) {}

  /// Of their factors and results.
  ElementType type;
  bool allows_tf32;
};

/// As a job counts. Throws for 2^31 or more.
std::uint32_t item_count(Sizes shape);

/// Whether a job whose neighbouring elements come in runs of that length can be wide.
inline bool fills_packs(std::int64_t run) {
  return run % pack_width == 0;
}

/// One for each element, or for each pack of them.
inline std::uint32_t item_count(Sizes shape, bool is_wide) {
  return item_count(shape) / (is_wide ? pack_width : 1);
}

/// Throws for more axes than a job has.
template <std::size_t Arrays>
Indexer<Arrays> indexer_of(Sizes shape, const std::array<Strides, Arrays>& strides) {
  const StridedWalk<Arrays> walk(shape, strides);
  std::vector axes = walk.outer_axes();
  axes.push_back(walk.row());
  if (std::ssize(axes) > most_axes) {
    fail("the cuda backend takes at most {} axes that cannot be merged", most_axes);
  }
  Indexer<Arrays> indexer;
  for (; !axes.empty(); axes.pop_back(), ++indexer.rank) {
    indexer.sizes[indexer.rank] = static_cast<std::uint32_t>(axes.back().size);
    indexer.strides[indexer.rank] = axes.back().strides;
  }
  return indexer;
}

/// The inputs broadcast to the output, which may be one of them.
Step map_step(MapKind kind, const std::vector<Array>& inputs, const Array& output,
              const Activation& activation = {});

/// Builds a schedule. Kernels ask it for their operands, and add their steps.
class Scheduler {
 public:
  /// What outlasts the schedule.
  struct Setting {
    const Graph& graph;
    const std::map<OperandIndex, Uploaded>& weights;
    Arithmetic arithmetic;
    cudnnHandle_t cudnn;
    cublasLtHandle_t blas;
  };

  /// `facts` has fixed shapes. The inputs that have values there are not copied in for each run.
  Scheduler(const Setting& setting, Facts facts, const std::vector<Layout>& input_layouts);

  const Setting& setting() const { return setting_; }
  const Facts& facts() const { return facts_; }
  const Operation& operation(OperationIndex index) const {
    return setting_.graph.operations[index];
  }
  Call call(OperationIndex index) const { return {operation(index), facts_}; }
  const Shape& shape(OperandIndex operand) const { return *facts_[operand].shape; }

  /// As it lies; absent if the operand is.
  Array at(OperandIndex operand);
  void define(OperandIndex operand, const Array& array) { arrays_[operand] = array; }

  /// It lasts for this kernel, and for as long as an operand that is defined by it is read.
  Array make(ElementType type, const Shape& shape, Layout layout = Layout::RowMajor);
  Array constant(const Uploaded& value);
  /// Null for an absent array.
  const void* address_of_constant(const Array& array) const {
    return array ? schedule_.buffers[array.slot].constant.get() : nullptr;
  }
  /// The array itself if it is of that type and layout, or else a copy.
  Array dense(const Array& array, Layout layout, ElementType type);
  void map(MapKind kind, const std::vector<Array>& inputs, const Array& output,
           const Activation& activation = {}) {
    add(map_step(kind, inputs, output, activation));
  }
  /// A run that sets the fault's flag fails with that message.
  Schedule::Fault fault(std::string message);

  void add(Step step) { schedule_.steps.back().push_back(std::move(step)); }
  void next_kernel() { schedule_.steps.emplace_back(); }

  Schedule finish(const std::vector<PortUse>& uses) &&;

 private:
  std::size_t kernel() const { return schedule_.steps.size() - 1; }
  Schedule::Port port_for(const Array& array, Layout layout);

  Setting setting_;
  Facts facts_;
  Table<OperandIndex, Array> arrays_;
  Table<Slot, Lifetime> lifetimes_;
  Schedule schedule_;
};

}  // namespace stagewise::cuda
