#pragma once

#include "graph/ops/operator.hpp"
#include "libpipeline/backends/cpu/schedule/chain.hpp"
#include "libpipeline/backends/cpu/schedule/copy.hpp"
#include "libpipeline/backends/memory_plan.hpp"

namespace stagewise::cpu {

/// Builds a schedule. Kernels ask it for their operands in the layouts that they want, and add
/// their steps; it converts layouts where needed and reuses memory by lifetime.
class Scheduler {
 public:
  /// `facts` has fixed shapes. The graph must outlive the schedule.
  Scheduler(const Graph& graph, Facts facts, const std::vector<Layout>& input_layouts);

  const Operation& operation(OperationIndex index) const { return graph_.operations[index]; }
  Call call(OperationIndex index) const { return {operation(index), facts_}; }
  const Facts& facts() const { return facts_; }
  const Fact& fact(OperandIndex operand) const { return facts_[operand]; }
  const Shape& shape(OperandIndex operand) const { return *facts_[operand].shape; }

  /// The layout in which the operand was made.
  Layout layout(OperandIndex operand) const { return places_[operand].made_in; }

  Slot read(OperandIndex operand, Layout layout);
  /// The operand as it was made, for a kernel that takes any strides.
  View view(OperandIndex operand);
  Slot write(OperandIndex operand, Layout layout);
  /// Says that the operand needs no step, since `slot` holds it already.
  void alias(OperandIndex operand, Layout layout, Slot slot);

  /// Says that the operand is those elements of another. They are copied only when it is read, so a
  /// chain of operations that only move data costs one copy.
  void defer(OperandIndex operand, const View& elements);
  /// Where the operand's elements are now, deferred or not.
  View elements(OperandIndex operand);

  /// Memory that lasts for the current kernel.
  Slot scratch(std::int64_t floats);
  Slot constant(Tensor value);
  bool is_input(Slot slot) const {
    return schedule_.buffers[slot].home == Schedule::Buffer::Home::Input;
  }

  void add(Step step) { schedule_.steps.push_back({std::move(step), kernel_}); }

  /// A step that may be chained to its neighbours. No other step of the kernel may read its input,
  /// unless that was asked for again.
  void add_rows(RowStep step);

  /// Says what the current kernel runs by for these shapes, where that is not its rule's name.
  void note(std::string implementation) { notes_[kernel_] = std::move(implementation); }
  /// Empty for a kernel that has said nothing, and "view" for one without steps.
  std::vector<std::string> implementations() const;

  /// Ends the current kernel. All slots that one kernel asks for are distinct memory.
  void next_kernel() { ++kernel_; }

  /// After the last kernel.
  void add_outputs(const std::vector<PortUse>& uses);

  Schedule finish() &&;

 private:
  static constexpr std::size_t no_kernel = SIZE_MAX;

  struct Places {
    Layout made_in = Layout::RowMajor;
    Slot as_made;
    /// The same elements in the other layout, once something has needed them.
    Slot converted;
    /// It counts only while there is no `as_made`.
    View deferred;
    /// The kernel that made it.
    std::size_t maker = no_kernel;
  };

  Slot add_buffer(Schedule::Buffer buffer, std::size_t bytes);
  std::size_t bytes_of(OperandIndex operand) const;
  Schedule::Output add_output(std::size_t port, PortUse use);
  void link_chains();
  Slot touch(Slot slot);
  Slot copy_of(OperandIndex operand, Layout layout, std::size_t kernel);

  const Graph& graph_;
  Facts facts_;
  Table<OperandIndex, Places> places_;
  Table<Slot, Lifetime> lifetimes_;
  Table<Slot, std::size_t> times_read_;
  std::size_t kernel_ = 0;
  std::map<std::size_t, std::string> notes_;
  /// By their places among the steps.
  std::map<std::size_t, RowStep> row_steps_;
  Schedule schedule_;
};

}  // namespace stagewise::cpu
