#pragma once

#include "actors/protocol/run.hpp"

/// Joining several requests' inputs into a batch, and parting its outputs again.
namespace stagewise {

/// Whether two runs of the stage may share a batch: they have the same weights and priority, and
/// inputs that agree as far as its rule demands.
bool can_merge(SubgraphIndex stage, const Run& one, const Run& other);

/// The same for all runs that can merge with this one, and seldom for any other.
std::size_t merge_hash(SubgraphIndex stage, const Run& run);

/// The range of sizes that some runs have along the axes that are padded. A model on the processor
/// computes on padding as on anything else, and gains little from a batch, so only runs of nearly
/// equal sizes should share one.
class SizeRange {
 public:
  SizeRange(SubgraphIndex stage, const Run& first);

  /// Takes in a run that can merge with the first, unless that would cost too much padding.
  bool try_to_add(const Run& run);

 private:
  Shape sizes_of(const Run& run) const;

  const BatchRule& rule_;
  bool pays_for_padding_;
  Shape least_;
  Shape most_;
};

/// Runs that can merge, as one run of their program.
class Batch {
 public:
  /// Both must outlive it.
  Batch(const BatchRule& rule, const std::vector<Run*>& runs) : rule_(rule), runs_(runs) {}

  std::vector<Value> merge() const;

  /// The share of padding among the elements of the merged inputs that may have some.
  double padding() const;

  /// Each run's share of the program's outputs, in memory of its own. Throws for outputs that are
  /// no tensors or that do not have a row for each of the inputs'.
  std::vector<std::vector<Value>> split(const std::vector<Value>& outputs) const;

 private:
  /// Of the merged input.
  Shape shape_of(std::size_t port) const;
  Tensor merge_port(std::size_t port) const;
  /// The sizes of `whole` that belong to `run`. `padded` is the shape of the merged input whose
  /// padding the port has, if there is one.
  Shape share_of(const Tensor& whole, const BatchRule::Output& port, const Shape& padded,
                 const Run& run) const;

  const BatchRule& rule_;
  const std::vector<Run*>& runs_;
};

}  // namespace stagewise
