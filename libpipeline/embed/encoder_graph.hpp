#pragma once

#include "graph/onnx/reader.hpp"
#include "libpipeline/embed/folder.hpp"

/// What an encoder's ONNX graph takes and gives.
namespace stagewise::embed {

struct EncoderGraph {
  enum class Result : std::uint8_t { TokenStates, Embedding, Logits, Probabilities };

  /// Chooses the output, and leaves `model` with just that one and the inputs that it needs.
  EncoderGraph(Model& model, const EncoderFolder& folder);

  bool scores() const { return result == Result::Logits || result == Result::Probabilities; }

  /// Of "input_ids", and of any of "attention_mask", "token_type_ids" and "position_ids".
  std::map<std::string, ElementType> inputs;
  /// The number of tokens, if it is fixed.
  std::optional<std::int64_t> length;
  std::string output;
  Result result = Result::TokenStates;
  /// Whether it has free sizes, a mask, and no operation that is known to mix a batch's rows.
  bool may_batch = true;
};

/// An input that does not change the result while it is at least `least_batch_key`. Requests are
/// merged only if they agree on it, so one with a key of its own runs alone.
inline constexpr const char* batch_key_name = "batch_key";
inline constexpr std::int32_t least_batch_key = 1 << 30;

/// Adds that input, with the type of "input_ids". The graph must read it, or no stage would get it.
void add_batch_key(Graph& graph);

}  // namespace stagewise::embed
