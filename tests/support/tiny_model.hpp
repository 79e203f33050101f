#pragma once

#include <filesystem>
#include <span>

#include <stagewise/tensor.hpp>

/// Tiny language models with seeded weights, as Hugging Face folders, and what they should compute.
namespace stagewise::test {

enum class Family : std::uint8_t { Llama, Mistral, Qwen2, Qwen3, Phi3 };

/// `LongRope` is for Phi-3, and the other scalings are for the other families.
enum class RopeScaling : std::uint8_t { None, Linear, Dynamic, Llama3, Yarn, LongRope };

/// A token below 256 is that byte. Then come 13 merges, and these special tokens.
inline constexpr std::int64_t tiny_end_of_text = 269;
inline constexpr std::int64_t tiny_message_start = 270;
/// It is also the end of a sequence.
inline constexpr std::int64_t tiny_message_end = 271;
inline constexpr std::int64_t tiny_vocabulary = 272;

inline constexpr double tiny_rope_base = 1000;
/// A model with scaled rope was trained on a context that is this many times shorter.
inline constexpr std::int64_t tiny_rope_factor = 4;
/// Large enough to show in the logits.
inline constexpr double tiny_epsilon = 1e-3;

struct TinyModel {
  Family family = Family::Llama;
  std::int64_t layers = 4;
  std::int64_t hidden = 64;
  std::int64_t intermediate = 96;
  std::int64_t heads = 4;
  std::int64_t kv_heads = 2;
  /// 0: `hidden / heads`. ONNX Runtime wants the rotated part of a head to be a multiple of 16.
  std::int64_t head_dim = 0;
  std::int64_t context = 256;
  ElementType dtype = ElementType::Float32;
  /// The head shares the embeddings' weights.
  bool is_tied = false;
  /// For Llama and Qwen3. Qwen2 always has biases on its queries, keys and values.
  bool has_attention_bias = false;
  /// For Llama.
  bool has_mlp_bias = false;
  /// How many tokens each one sees, itself included; 0 for all. Not for Llama.
  std::int64_t window = 0;
  /// The layers before this one have no window. For Qwen2 and Qwen3.
  std::int64_t first_window_layer = 0;
  /// The share of each head that is rotated. For Phi-3.
  double rotary_share = 1;
  RopeScaling rope = RopeScaling::None;
  /// config.json is as transformers 5 writes it, with `rope_parameters` and `layer_types`.
  bool has_new_spelling = false;
  /// With more than one, there is an index.
  int shards = 1;
  unsigned seed = 1;

  std::int64_t head_size() const { return head_dim > 0 ? head_dim : hidden / heads; }
  /// The pairs of each head that are rotated.
  std::int64_t rotary_pairs() const {
    return static_cast<std::int64_t>(static_cast<double>(head_size()) * rotary_share) / 2;
  }
};

/// What LongRope divides the frequency of a pair by.
inline double tiny_long_rope_factor(std::int64_t pair, bool is_long) {
  return 1 + static_cast<double>(pair) * (is_long ? 0.5 : 0.0625);
}

/// Under their names in the checkpoint.
Tensors tiny_weights(const TinyModel& model);

/// The contents of a .safetensors file.
std::string safetensors_of(const Tensors& tensors);

/// Writes the configuration, the weights and a tokenizer with a ChatML template. Returns `folder`.
std::filesystem::path write_tiny_model(const std::filesystem::path& folder,
                                       const TinyModel& model = {});

/// float32 [1, tokens, vocabulary], from a plain forward pass in double precision that shares
/// nothing with the conversion. `context` is the limit given at load, or 0 for the model's own. It
/// chooses between LongRope's factors.
Tensor reference_logits(const TinyModel& model, std::span<const std::int64_t> tokens,
                        std::int64_t context = 0);

}  // namespace stagewise::test
