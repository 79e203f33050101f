#pragma once

#include "graph/ir/graph.hpp"

/// From a decoder with `past` inputs and `present` outputs to the graph of one step.
///
/// A step is a ragged batch: its rows are tokens of any sequences, side by side along the axis that
/// the model takes for one sequence. Only attention tells them apart, by their places.
namespace stagewise::generate {

/// The ports of a step's graph. The first two are the model's own, and it may lack the second.
namespace port {
inline constexpr const char* tokens = "input_ids";
inline constexpr const char* positions = "position_ids";
/// The model's too, but it becomes a constant.
inline constexpr const char* mask = "attention_mask";
/// A `Place` for each row.
inline constexpr const char* places = "places";
/// The rows after which a token is wanted, a `Draw` for each, and the tokens that those refer to.
inline constexpr const char* picks = "picks";
inline constexpr const char* draws = "draws";
inline constexpr const char* history = "history";
inline constexpr const char* next_tokens = "next_tokens";
inline constexpr const char* logprobs = "logprobs";
}  // namespace port

/// How the names of the operations begin that pick rows.
inline constexpr const char* step_origin_name = "step";

class StepGraph {
 public:
  /// Takes the graph as it was read. Whatever it chooses by a sequence's length, such as Phi-3's
  /// rope factors, is fixed as for `context` tokens. An undefined `cache_type` follows the weights.
  /// Throws for a graph in which anything but attention could mix rows.
  StepGraph(Graph decoder, std::int64_t context, ElementType cache_type);

  std::int64_t vocabulary() const { return vocabulary_; }
  std::int64_t layers() const { return layers_; }
  /// Over all layers.
  std::int64_t page_bytes() const { return page_bytes_; }

  Graph with_pages(std::int64_t pages) &&;

 private:
  void settle_inputs(std::int64_t context);
  void pick_rows();
  OperandIndex add_input(const std::string& name, Shape shape);

  Graph graph_;
  std::int64_t vocabulary_ = 0;
  std::int64_t layers_ = 0;
  std::int64_t page_bytes_ = 0;
};

}  // namespace stagewise::generate
