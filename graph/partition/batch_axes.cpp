#include "graph/partition/batch_axes.hpp"

#include <algorithm>

#include "graph/ops/inference.hpp"
#include "graph/partition/typical_shapes.hpp"

namespace stagewise {
namespace {

/// The shapes at a batch of so many rows, and the values that follow from shapes alone.
Facts facts_for_rows(const Graph& graph, const BatchAxes& ports, std::int64_t rows) {
  Facts facts = graph.facts;
  for (const OperandIndex input : graph.inputs) {
    const std::optional<std::size_t> axis = ports.at(graph.names[input]);
    if (std::optional<Shape>& shape = facts[input].shape) {
      shape = typical_shape(shape);
      if (axis) {
        shape->at(*axis) = rows;
      }
    }
  }
  for (const Operation& operation : graph.operations) {
    infer_outputs(operation, facts);
    if (can_evaluate(operation, facts)) {
      evaluate_outputs(operation, facts);
    }
  }
  return facts;
}

/// The one axis in which the shapes differ, if it has 2 rows in one and 3 in the other.
std::optional<std::size_t> axis_of_rows(const Fact& two, const Fact& three) {
  if (!two.shape || !three.shape || !is_fixed(*two.shape)) {
    return std::nullopt;
  }
  Shape grown = *two.shape;
  const auto size = std::ranges::mismatch(grown, *three.shape).in1;
  return size != grown.end() && ++*size == 3 && grown == *three.shape
             ? std::optional<std::size_t>(size - grown.begin())
             : std::nullopt;
}

bool same_value(const Fact& one, const Fact& other) {
  return one.value && other.value && one.shape == other.shape && !one.is_container() &&
         std::ranges::equal(one.value.bytes(), other.value.bytes());
}

/// What in a batch a tensor's elements depend on.
enum class Follows : std::uint8_t { Nothing, Rows, RowNumbers };

Follows what_reads_follow(const Operation& operation, const Table<OperandIndex, Follows>& follows) {
  Follows most = Follows::Nothing;
  for (const OperandIndex read : operation.reads()) {
    // A row's number means nothing in another batch, until it has been used to pick from its own.
    const bool picks = operation.type.starts_with("Gather") && read != operation.input(0);
    most = std::max(most, picks ? std::min(follows[read], Follows::Rows) : follows[read]);
  }
  return most;
}

}  // namespace

BatchAxes find_batch_axes(const Graph& graph, BatchAxes ports) {
  Facts two;
  Facts three;
  try {
    two = facts_for_rows(graph, ports, 2);
    three = facts_for_rows(graph, ports, 3);
  } catch (const Error&) {
    return ports;  // The model does not take the guessed sizes.
  }
  Table<OperandIndex, Follows> follows(graph.names.size());
  for (const OperandIndex input : graph.inputs) {
    follows[input] = ports.at(graph.names[input]) ? Follows::Rows : Follows::Nothing;
  }
  for (const Operation& operation : graph.operations) {
    const Follows most = what_reads_follow(operation, follows);
    const bool counts = operation.is("Range") || operation.is("NonZero") || operation.is("EyeLike");
    for (const OperandIndex made : operation.outputs) {
      follows[made] = same_value(two[made], three[made])               ? Follows::Nothing
                      : counts && two[made].shape != three[made].shape ? Follows::RowNumbers
                                                                       : most;
      const std::optional<std::size_t> axis = axis_of_rows(two[made], three[made]);
      if (follows[made] == Follows::Nothing || (follows[made] == Follows::Rows && axis)) {
        ports.emplace(graph.names[made], axis);
      }
    }
  }
  return ports;
}

}  // namespace stagewise
