#pragma once

#include <set>

#include "graph/plan/plan.hpp"

/// Which values are the same memory as a request's inputs and outputs.
namespace stagewise {

/// Follows reshapes, identities and values that pass through control flow back to where they began.
class Origins {
 public:
  /// The operations must be in topological order.
  explicit Origins(const Graph& graph);

  /// The operands whose memory this one may be: just itself if it is made anew, and several where
  /// control flow decides.
  std::set<OperandIndex> of(OperandIndex operand) const;

 private:
  void add_through(const Operation& operation, const Graph& body);
  void add(OperandIndex operand, OperandIndex source);

  std::map<OperandIndex, std::set<OperandIndex>> aliases_;
};

/// For each output of a subgraph, its `OutputPort::origins`.
std::vector<std::vector<std::size_t>> origins_of_ports(const Graph& subgraph);

/// The caller's memory that a port's value lies in.
struct Alias {
  /// The global inputs that it is, or where control flow decides may be, a view of.
  std::set<std::string> inputs;
  /// The global output whose buffer it is written to, if the request gives one.
  std::optional<std::string> output;
};

/// For each output port of each subgraph. A result is never a view of an input, nor of another.
Table<SubgraphIndex, std::vector<Alias>> find_aliases(const Plan& plan);

}  // namespace stagewise
