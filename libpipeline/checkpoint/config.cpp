#include "libpipeline/checkpoint/config.hpp"

#include <algorithm>
#include <array>

#include "graph/base/error.hpp"

namespace stagewise::checkpoint {
namespace {

/// Far above any real model's. They bound what a damaged file can make us allocate.
constexpr std::int64_t most_layers = 4096;
constexpr std::int64_t largest_head = 4096;

enum class Windows : std::uint8_t {
  Never,
  /// In every layer, if "sliding_window" is set.
  Everywhere,
  /// From layer "max_window_layers" on, if "use_sliding_window" is true.
  InLaterLayers,
};

/// Whether projections have biases. `Stated` leaves it to config.json.
enum class Biases : std::uint8_t { Never, Always, Stated };

/// How a family differs from the others, and what transformers assumes for keys that are left out.
struct Family {
  std::string_view model_type;
  std::string_view architecture;
  Biases qkv_biases = Biases::Never;
  Biases output_biases = Biases::Never;
  Biases mlp_biases = Biases::Never;
  Windows windows = Windows::Never;
  bool has_head_norms = false;
  bool has_fused_matrices = false;
  double usual_epsilon = 1e-6;
  std::optional<std::int64_t> usual_window;
  std::optional<std::int64_t> usual_head_size;
};

constexpr std::array families{Family{.model_type = "llama",
                                     .architecture = "LlamaForCausalLM",
                                     .qkv_biases = Biases::Stated,
                                     .output_biases = Biases::Stated,
                                     .mlp_biases = Biases::Stated},
                              Family{.model_type = "mistral",
                                     .architecture = "MistralForCausalLM",
                                     .windows = Windows::Everywhere,
                                     .usual_window = 4096},
                              Family{.model_type = "qwen2",
                                     .architecture = "Qwen2ForCausalLM",
                                     .qkv_biases = Biases::Always,
                                     .windows = Windows::InLaterLayers,
                                     .usual_window = 4096},
                              Family{.model_type = "qwen3",
                                     .architecture = "Qwen3ForCausalLM",
                                     .qkv_biases = Biases::Stated,
                                     .output_biases = Biases::Stated,
                                     .windows = Windows::InLaterLayers,
                                     .has_head_norms = true,
                                     .usual_window = 4096,
                                     .usual_head_size = 128},
                              Family{.model_type = "phi3",
                                     .architecture = "Phi3ForCausalLM",
                                     .windows = Windows::Everywhere,
                                     .has_fused_matrices = true,
                                     .usual_epsilon = 1e-5}};

const Family& family_of(const Fields& fields) {
  const std::string type = fields.text("model_type");
  const auto* const family = std::ranges::find(families, type, &Family::model_type);
  if (family == families.end()) {
    fail("the model type {} is not supported; these are: {}", quote(type),
         quote_all(mapped(families, &Family::model_type)));
  }
  if (fields.has("architectures")) {
    for (const std::string& architecture : fields.texts("architectures")) {
      if (architecture != family->architecture) {
        fail("the architecture {} is not supported; of its family, only {} is", quote(architecture),
             quote(family->architecture));
      }
    }
  }
  return *family;
}

void refuse_other_decoders(const Fields& fields) {
  for (const char* const key : {"quantization_config", "quantization"}) {
    if (fields.has(key)) {
      fail(
          "the checkpoint is already quantised ({}); take the original, which is quantised on load",
          printable(fields.object(key).text("quant_method", key)));
    }
  }
  if (const std::string activation = fields.text("hidden_act", "silu");
      activation != "silu" && activation != "swish") {
    fail("the activation {} is not supported; only \"silu\" is", quote(activation));
  }
  if (!fields.flag("is_causal", true)) {
    fail("\"is_causal\" is false, but only causal attention is supported");
  }
  if (!fields.object("per_layer_config").keys().empty()) {
    fail("\"per_layer_config\" is not supported");
  }
}

std::optional<std::int64_t> window_size(const Fields& fields, const Family& family) {
  if (family.windows == Windows::Never || fields.is_null("sliding_window") ||
      (family.windows == Windows::InLaterLayers && !fields.flag("use_sliding_window", false))) {
    return {};
  }
  return fields.has("sliding_window") ? fields.count("sliding_window") : family.usual_window;
}

std::vector<std::optional<std::int64_t>> windows_of(const Fields& fields, const Family& family) {
  const std::int64_t layers = fields.count("num_hidden_layers");
  if (layers > most_layers) {
    fail("\"num_hidden_layers\" is {}, but the limit is {}", layers, most_layers);
  }
  const std::optional<std::int64_t> window = window_size(fields, family);
  if (!fields.has("layer_types")) {
    const std::int64_t first =
        family.windows == Windows::InLaterLayers ? fields.count("max_window_layers", 28, 0) : 0;
    std::vector windows(layers, window);
    std::fill_n(windows.begin(), std::min(first, layers), std::nullopt);
    return windows;
  }
  const std::vector<std::string> types = fields.texts("layer_types");
  if (std::ssize(types) != layers) {
    fail("\"layer_types\" has {} entries, but there are {} layers", types.size(), layers);
  }
  return mapped(types, [&](const std::string& type) -> std::optional<std::int64_t> {
    if (type == "full_attention") {
      return {};
    }
    if (type != "sliding_attention") {
      fail("the layer type {} is not supported", quote(type));
    }
    if (!window) {
      fail("\"layer_types\" has \"sliding_attention\", but the model has no sliding window");
    }
    return window;
  });
}

}  // namespace

Config parse_config(std::string_view text, std::int64_t context) {
  const Fields fields = Fields::parse(text);
  const Family& family = family_of(fields);
  refuse_other_decoders(fields);
  const auto has_biases = [&](Biases biases, const std::string& key) {
    return biases == Biases::Always || (biases == Biases::Stated && fields.flag(key, false));
  };
  Config config{
      .vocabulary = fields.count("vocab_size"),
      .hidden = fields.count("hidden_size"),
      .intermediate = fields.count("intermediate_size"),
      .heads = fields.count("num_attention_heads"),
      .windows = windows_of(fields, family),
      .epsilon = static_cast<float>(fields.positive("rms_norm_eps", family.usual_epsilon)),
      .is_tied = fields.flag("tie_word_embeddings", false),
      .has_qkv_bias = has_biases(family.qkv_biases, "attention_bias"),
      .has_output_bias = has_biases(family.output_biases, "attention_bias"),
      .has_mlp_bias = has_biases(family.mlp_biases, "mlp_bias"),
      .has_head_norms = family.has_head_norms,
      .has_fused_matrices = family.has_fused_matrices};
  config.kv_heads = fields.count("num_key_value_heads", config.heads);
  if (config.heads % config.kv_heads != 0) {
    fail("\"num_attention_heads\" is {}, which is no multiple of the {} \"num_key_value_heads\"",
         config.heads, config.kv_heads);
  }
  config.head_size =
      fields.count("head_dim", family.usual_head_size.value_or(config.hidden / config.heads));
  if (config.head_size > largest_head) {
    fail("a head has {} numbers, but the limit is {}", config.head_size, largest_head);
  }
  config.rope = read_rope(fields, config.head_size, context);
  return config;
}

}  // namespace stagewise::checkpoint
