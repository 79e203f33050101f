#include "tests/support/tiny_model.hpp"

#include <nlohmann/json.hpp>
#include <random>

#include "graph/base/error.hpp"
#include "graph/base/text.hpp"
#include "graph/tensor/shape.hpp"
#include "graph/tensor/tensor.hpp"
#include "libpipeline/io/bytes.hpp"
#include "tests/support/folder.hpp"

namespace stagewise::test {
namespace {

using nlohmann::json;

/// Draws each tensor from its name and the model's seed, the same with any standard library.
struct SeededWeights {
  void add(const std::string& name, const Shape& shape, double mean, double deviation) {
    std::vector<unsigned> seeds(name.begin(), name.end());
    seeds.push_back(model.seed);
    std::seed_seq sequence(seeds.begin(), seeds.end());
    std::mt19937 engine(sequence);
    Tensor values(ElementType::Float32, shape);
    for (float& value : values.values<float>()) {
      // The sum of three even draws from -1 to 1 is bell-shaped, with a deviation of 1.
      const auto sum = static_cast<double>(std::uint64_t{engine()} + engine() + engine());
      value = static_cast<float>(mean + deviation * (sum * 0x1p-31 - 3));
    }
    tensors[name] = converted(values, model.dtype);
  }

  /// Its outputs are `gain` times as large as its inputs.
  void add_linear(const std::string& name, std::int64_t outputs, std::int64_t inputs, double gain,
                  bool has_bias) {
    add(name + ".weight", {outputs, inputs}, 0, gain / std::sqrt(inputs));
    if (has_bias) {
      add(name + ".bias", {outputs}, 0, 0.3);
    }
  }

  void add_layer(const std::string& layer) {
    const std::int64_t hidden = model.hidden;
    const std::int64_t queries = model.heads * model.head_size();
    const std::int64_t keys = model.kv_heads * model.head_size();
    // Attention is then sharp enough to tell positions apart.
    constexpr double sharpness = 1.4;
    add(layer + "input_layernorm.weight", {hidden}, 1, 0.2);
    add(layer + "post_attention_layernorm.weight", {hidden}, 1, 0.2);
    if (model.family == Family::Phi3) {
      add_linear(layer + "self_attn.qkv_proj", queries + 2 * keys, hidden, sharpness, false);
      add_linear(layer + "mlp.gate_up_proj", 2 * model.intermediate, hidden, 1, false);
    } else {
      const bool has_bias = model.has_attention_bias || model.family == Family::Qwen2;
      add_linear(layer + "self_attn.q_proj", queries, hidden, sharpness, has_bias);
      add_linear(layer + "self_attn.k_proj", keys, hidden, sharpness, has_bias);
      add_linear(layer + "self_attn.v_proj", keys, hidden, sharpness, has_bias);
      add_linear(layer + "mlp.gate_proj", model.intermediate, hidden, 1, model.has_mlp_bias);
      add_linear(layer + "mlp.up_proj", model.intermediate, hidden, 1, model.has_mlp_bias);
    }
    if (model.family == Family::Qwen3) {
      add(layer + "self_attn.q_norm.weight", {model.head_size()}, sharpness, 0.2);
      add(layer + "self_attn.k_norm.weight", {model.head_size()}, sharpness, 0.2);
    }
    add_linear(layer + "self_attn.o_proj", hidden, queries, 0.15, model.has_attention_bias);
    add_linear(layer + "mlp.down_proj", hidden, model.intermediate, 0.4, model.has_mlp_bias);
  }

  const TinyModel& model;
  Tensors tensors;
};

/// In the old spelling, it is null if rope is not scaled.
json tiny_rope_scaling(const TinyModel& model) {
  const std::array names{"default", "linear", "dynamic", "llama3", "yarn", "longrope"};
  if (model.rope == RopeScaling::None && !model.has_new_spelling) {
    return {};
  }
  json scaling{{model.has_new_spelling ? "rope_type" : "type",
                names.at(static_cast<std::size_t>(model.rope))}};
  if (model.rope == RopeScaling::LongRope) {
    for (std::int64_t pair = 0; pair < model.rotary_pairs(); ++pair) {
      scaling["short_factor"].push_back(tiny_long_rope_factor(pair, false));
      scaling["long_factor"].push_back(tiny_long_rope_factor(pair, true));
    }
  } else if (model.rope != RopeScaling::None) {
    scaling["factor"] = static_cast<double>(tiny_rope_factor);
  }
  if (model.rope == RopeScaling::Llama3 || model.rope == RopeScaling::Yarn) {
    scaling["original_max_position_embeddings"] = model.context / tiny_rope_factor;
  }
  if (model.rope == RopeScaling::Llama3) {
    scaling.update({{"low_freq_factor", 1.0}, {"high_freq_factor", 4.0}});
  }
  return scaling;
}

void add_tiny_windows(const TinyModel& model, json& config) {
  if (model.family != Family::Llama) {
    config["sliding_window"] = model.window > 0 ? json(model.window) : json();
  }
  if (model.family != Family::Qwen2 && model.family != Family::Qwen3) {
    return;
  }
  config["use_sliding_window"] = model.window > 0;
  if (!model.has_new_spelling) {
    config["max_window_layers"] = model.first_window_layer;
    return;
  }
  for (std::int64_t layer = 0; layer < model.layers; ++layer) {
    const bool slides = model.window > 0 && layer >= model.first_window_layer;
    config["layer_types"].push_back(slides ? "sliding_attention" : "full_attention");
  }
}

json tiny_config(const TinyModel& model) {
  const std::array names{"Llama", "Mistral", "Qwen2", "Qwen3", "Phi3"};
  const std::string name = names.at(static_cast<std::size_t>(model.family));
  json config{{"architectures", json::array({name + "ForCausalLM"})},
              {"model_type", lower_case(name)},
              {"vocab_size", tiny_vocabulary},
              {"num_hidden_layers", model.layers},
              {"hidden_size", model.hidden},
              {"intermediate_size", model.intermediate},
              {"num_attention_heads", model.heads},
              {"num_key_value_heads", model.kv_heads},
              {"max_position_embeddings", model.context},
              {"hidden_act", "silu"},
              {"rms_norm_eps", tiny_epsilon},
              {"tie_word_embeddings", model.is_tied},
              {"attention_bias", model.has_attention_bias},
              {"mlp_bias", model.has_mlp_bias},
              {"bos_token_id", tiny_end_of_text},
              {"pad_token_id", tiny_end_of_text},
              {"eos_token_id", tiny_message_end},
              {model.has_new_spelling ? "dtype" : "torch_dtype", name_of(model.dtype)}};
  if (model.head_dim > 0 || model.family == Family::Qwen3) {
    config["head_dim"] = model.head_size();
  }
  config[model.has_new_spelling ? "rope_parameters" : "rope_scaling"] = tiny_rope_scaling(model);
  json& rope = model.has_new_spelling ? config["rope_parameters"] : config;
  rope["rope_theta"] = tiny_rope_base;
  if (model.family == Family::Phi3) {
    rope["partial_rotary_factor"] = model.rotary_share;
    config["original_max_position_embeddings"] =
        model.context / (model.rope == RopeScaling::LongRope ? tiny_rope_factor : 1);
  }
  add_tiny_windows(model, config);
  return config;
}

void write_tiny_shards(const std::filesystem::path& folder, const TinyModel& model) {
  std::map<std::string, Tensors> shards;
  json index{{"metadata", json::object()}};
  int count = 0;
  for (const auto& [name, tensor] : tiny_weights(model)) {
    const std::string file = model.shards == 1
                                 ? "model.safetensors"
                                 : fmt::format("model-{:05}-of-{:05}.safetensors",
                                               count++ % model.shards + 1, model.shards);
    shards[file][name] = tensor;
    index["weight_map"][name] = file;
  }
  for (const auto& [file, tensors] : shards) {
    write_file(folder / file, safetensors_of(tensors));
  }
  if (model.shards > 1) {
    write_file(folder / "model.safetensors.index.json", index.dump(2));
  }
}

json tiny_tokenizer() {
  // A byte that is not printable is spelled with the next unused character from U+0100 on.
  json vocabulary;
  char32_t stand_in = 256;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool is_printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    vocabulary[utf8_of(std::u32string(1, is_printable ? byte : stand_in++))] =
        static_cast<int>(byte);
  }
  const std::vector<std::string> merges{"Ġ t", "h e", "Ġt he", "i n", "e r", "Ġ a", "o n",
                                        "r e", "Ġ s", "a t",   "e n", "o r", "in g"};
  for (std::string token : merges) {
    std::erase(token, ' ');
    vocabulary.emplace(token, vocabulary.size());
  }
  json added;
  for (const auto& [id, content] : {std::pair(tiny_end_of_text, "<|endoftext|>"),
                                    {tiny_message_start, "<|im_start|>"},
                                    {tiny_message_end, "<|im_end|>"}}) {
    added.push_back(json::parse(R"({"single_word": false, "lstrip": false, "rstrip": false,
                                    "normalized": false, "special": true})"));
    added.back().update({{"id", id}, {"content", content}});
  }
  const json byte_level = json::parse(R"({"type": "ByteLevel", "add_prefix_space": false,
                                          "trim_offsets": true, "use_regex": true})");
  return {{"version", "1.0"},
          {"added_tokens", added},
          {"normalizer", nullptr},
          {"pre_tokenizer", byte_level},
          {"post_processor", nullptr},
          {"decoder", byte_level},
          {"model", {{"type", "BPE"}, {"vocab", vocabulary}, {"merges", merges}}}};
}

json tiny_tokenizer_config() {
  return {{"tokenizer_class", "PreTrainedTokenizerFast"},
          {"bos_token", "<|endoftext|>"},
          {"pad_token", "<|endoftext|>"},
          {"eos_token", "<|im_end|>"},
          {"chat_template",
           "{% for message in messages %}"
           "{{ '<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>\n' }}"
           "{% endfor %}"
           "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"}};
}

}  // namespace

Tensors tiny_weights(const TinyModel& model) {
  SeededWeights weights{model, {}};
  weights.add("model.embed_tokens.weight", {tiny_vocabulary, model.hidden}, 0, 0.25);
  for (std::int64_t layer = 0; layer < model.layers; ++layer) {
    weights.add_layer(fmt::format("model.layers.{}.", layer));
  }
  // With weights of one sign here, a tied model would only repeat its last token.
  weights.add("model.norm.weight", {model.hidden}, 0, 1);
  if (!model.is_tied) {
    weights.add_linear("lm_head", tiny_vocabulary, model.hidden, 2, false);
  }
  return weights.tensors;
}

std::string safetensors_of(const Tensors& tensors) {
  const std::map<ElementType, std::string> dtypes{{ElementType::Float32, "F32"},
                                                  {ElementType::Float16, "F16"},
                                                  {ElementType::BFloat16, "BF16"},
                                                  {ElementType::Int8, "I8"}};
  json header{{"__metadata__", {{"format", "pt"}}}};
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    header[name] = {{"dtype", dtypes.at(tensor.type())},
                    {"shape", tensor.shape()},
                    {"data_offsets", {data.size(), data.size() + tensor.bytes().size()}}};
    data += io::as_text(tensor.bytes());
  }
  std::string text = header.dump();
  text.resize(round_up(std::ssize(text), 8), ' ');
  const std::uint64_t size = text.size();
  return std::string(io::as_text(std::as_bytes(std::span(&size, 1)))) + text + data;
}

std::filesystem::path write_tiny_model(const std::filesystem::path& folder,
                                       const TinyModel& model) {
  write_file(folder / "config.json", tiny_config(model).dump(2));
  write_file(folder / "generation_config.json", json{{"eos_token_id", tiny_message_end}}.dump(2));
  write_file(folder / "tokenizer.json", tiny_tokenizer().dump());
  write_file(folder / "tokenizer_config.json", tiny_tokenizer_config().dump(2));
  write_tiny_shards(folder, model);
  return folder;
}

}  // namespace stagewise::test
