#pragma once

#include "graph/base/text.hpp"
#include "graph/ir/graph.hpp"

/// For passes that put new operations in the place of old ones.
namespace stagewise {

/// Takes all operations out of a graph. The pass then adds those that stay, and new ones, in order.
class Editor {
 public:
  explicit Editor(Graph& graph);

  Graph& graph() const { return graph_; }
  /// The operations as they were, and how they were linked.
  Table<OperationIndex, Operation>& old() { return old_; }
  const Table<OperationIndex, Operation>& old() const { return old_; }
  const Links& links() const { return links_; }
  /// The old operation that makes the operand, if it is of that type; or else null.
  const Operation* maker(OperandIndex operand, std::string_view type) const;
  /// The only old operation that needs the operand; or else null.
  const Operation* sole_reader(OperandIndex operand) const;

  /// These name what they add after `origin`, whose opset a standard operation also gets.
  OperandIndex operand(const Operation& origin, std::string_view role, Fact fact = {});
  OperandIndex constant(const Operation& origin, std::string_view role, const Tensor& value) {
    return operand(origin, role, Fact::of(value));
  }
  OperandIndex add(const Operation& origin, std::string type, std::vector<OperandIndex> inputs,
                   Attributes attributes = {});

  Operation& last() { return *std::prev(graph_.operations.end()); }
  /// Has the operation that was added last make the outputs of `origin`.
  void stand_in_for(const Operation& origin);

 private:
  Graph& graph_;
  Links links_;
  Table<OperationIndex, Operation> old_;
  UniqueNames names_;
};

}  // namespace stagewise
