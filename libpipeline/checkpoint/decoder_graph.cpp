#include "libpipeline/checkpoint/decoder_graph.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "graph/tensor/shape.hpp"

namespace stagewise::checkpoint {
namespace {

/// One projection whose outputs are those of the parts, side by side.
Projection packed(std::initializer_list<Projection> parts) {
  Projection whole;
  for (const Projection& part : parts) {
    std::ranges::copy(part.matrix, std::back_inserter(whole.matrix));
    std::ranges::copy(part.biases, std::back_inserter(whole.biases));
  }
  return whole;
}

/// "model.layers.0.mlp" for "/model/layers.0/mlp".
std::string weight_prefix(const std::string& scope) {
  std::string name = scope.substr(1);
  std::ranges::replace(name, '/', '.');
  return name;
}

class DecoderBuilder {
 public:
  DecoderBuilder(const Config& config, Weights format, ModelWriter& model)
      : config_(config), format_(format), model_(model) {}

  void build(const DecoderWeights& weights) {
    const OperandIndex ids = model_.input("input_ids", ElementType::Int64, {free_size, free_size});
    add_lengths(model_.input("attention_mask", ElementType::Int64, {free_size, free_size}));
    cosines_ = rope_table("cos_cache", [](double angle) { return std::cos(angle); });
    sines_ = rope_table("sin_cache", [](double angle) { return std::sin(angle); });
    const WrittenMatrix embeddings =
        write_matrix(model_, "model.embed_tokens.weight", weights.embeddings,
                     config_.is_tied ? head_format() : format_, MatrixUse::Table);
    residual_ = add_lookup(model_, "/model/embed_tokens", ids, embeddings);
    for (std::size_t layer = 0; layer < weights.layers.size(); ++layer) {
      const LayerWeights& own = weights.layers[layer];
      const std::string scope = fmt::format("/model/layers.{}", layer);
      update_ = attention(scope + "/attn", layer, own,
                          next_input(scope + "/input_layernorm", own.input_norm));
      update_ =
          mlp(scope + "/mlp", own, next_input(scope + "/post_attention_layernorm", own.mlp_norm));
    }
    const OperandIndex last = skip_norm("/model/norm", weights.final_norm);
    const WrittenMatrix head = config_.is_tied
                                   ? embeddings
                                   : write_matrix(model_, "lm_head.MatMul.weight", weights.head,
                                                  head_format(), MatrixUse::Product);
    model_.output(add_product(model_, "/lm_head", last, head), "logits",
                  {free_size, free_size, config_.vocabulary});
    for (const auto& [name, operand] : presents_) {
      model_.output(operand, name, cache_shape());
    }
  }

 private:
  /// The head's rounding errors go straight into the logits, so it never has fewer than 8 bits.
  Weights head_format() const { return format_ == Weights::Q4 ? Weights::Q8 : format_; }

  Shape cache_shape() const { return {free_size, config_.kv_heads, free_size, config_.head_size}; }

  void add_lengths(OperandIndex mask) {
    const std::string scope = "/model/attn_mask_reformat";
    const Attributes to_int32{{"to", static_cast<std::int64_t>(ElementType::Int32)}};
    const OperandIndex one = model_.list({1});
    const OperandIndex counts =
        model_.add(scope, "ReduceSum", {mask, one}, {{"keepdims", std::int64_t{0}}});
    last_positions_ =
        model_.add(scope + "/Sub", "Cast", {model_.add(scope, "Sub", {counts, one})}, to_int32);
    const OperandIndex width =
        model_.add(scope, "Gather", {model_.add(scope, "Shape", {mask}), model_.scalar(1)});
    total_length_ = model_.add(scope + "/Gather", "Cast", {width}, to_int32);
  }

  OperandIndex rope_table(const std::string& name, double (*wave)(double)) {
    const Rope& rope = config_.rope;
    const OperandIndex table = model_.begin_weight(name, ElementType::Float32,
                                                   {rope.context, std::ssize(rope.frequencies)});
    for (std::int64_t position = 0; position < rope.context; ++position) {
      const std::vector<float> row = mapped(rope.frequencies, [&](double frequency) {
        return static_cast<float>(rope.amplitude * wave(static_cast<double>(position) * frequency));
      });
      model_.append(std::as_bytes(std::span(row)));
    }
    return table;
  }

  /// The parts one after the other, as float32 in every format.
  OperandIndex vector(const std::string& name, const std::vector<StoredTensor>& parts) {
    std::vector<float> values;
    for (const StoredTensor& part : parts) {
      values.resize(values.size() + part.shape[0]);
      part.read(0, std::span(values).last(part.shape[0]));
    }
    return model_.weight(name, Tensor::of({std::ssize(values)}, values));
  }

  OperandIndex norm(const std::string& scope, OperandIndex input, const StoredTensor& gains) {
    return model_.add(scope, "SimplifiedLayerNormalization", {input, vector(gains.name, {gains})},
                      {{"epsilon", config_.epsilon},
                       {"axis", std::int64_t{-1}},
                       {"stash_type", std::int64_t{1}}});
  }

  OperandIndex skip_norm(const std::string& scope, const StoredTensor& gains) {
    return model_.add(scope, "com.microsoft.SkipSimplifiedLayerNormalization",
                      {residual_, update_, vector(gains.name, {gains})},
                      {{"epsilon", config_.epsilon}});
  }

  /// Adds the last update to the residual stream, and returns that normalised.
  OperandIndex next_input(const std::string& scope, const StoredTensor& gains) {
    if (!update_) {
      return norm(scope, residual_, gains);
    }
    const OperandIndex normalised = skip_norm(scope, gains);
    residual_ = model_.further_output(3);
    return normalised;
  }

  OperandIndex project(const std::string& scope, OperandIndex input, const Projection& projection) {
    const std::string name = weight_prefix(scope);
    const OperandIndex product =
        add_product(model_, scope, input,
                    write_matrix(model_, name + ".MatMul.weight", projection.matrix, format_,
                                 MatrixUse::Product));
    return projection.biases.empty()
               ? product
               : model_.add(scope, "Add", {product, vector(name + ".Add.bias", projection.biases)});
  }

  OperandIndex head_norm(const std::string& scope, OperandIndex input, std::int64_t heads,
                         const StoredTensor& gains) {
    const OperandIndex each =
        model_.add(scope + "/split", "Reshape", {input, model_.list({0, -1, config_.head_size})});
    return model_.add(scope + "/join", "Reshape",
                      {norm(scope, each, gains), model_.list({0, -1, heads * config_.head_size})});
  }

  /// Without head norms the first has all three, and the others are absent.
  std::array<OperandIndex, 3> queries_keys_values(const std::string& scope, const LayerWeights& own,
                                                  OperandIndex input) {
    if (!config_.has_head_norms) {
      return {project(scope + "/qkv_proj", input, packed({own.queries, own.keys, own.values}))};
    }
    const OperandIndex queries = project(scope + "/q_proj", input, own.queries);
    const OperandIndex keys = project(scope + "/k_proj", input, own.keys);
    const OperandIndex values = project(scope + "/v_proj", input, own.values);
    return {head_norm(scope + "/q_norm", queries, config_.heads, own.query_norm),
            head_norm(scope + "/k_norm", keys, config_.kv_heads, own.key_norm), values};
  }

  OperandIndex attention(const std::string& scope, std::size_t layer, const LayerWeights& own,
                         OperandIndex input) {
    const auto [queries, keys, values] = queries_keys_values(scope, own, input);
    const auto past = [&](std::string_view kind) {
      return model_.input(fmt::format("past_key_values.{}.{}", layer, kind), ElementType::Float32,
                          cache_shape());
    };
    const OperandIndex mixed =
        model_.add(scope, "com.microsoft.GroupQueryAttention",
                   {queries, keys, values, past("key"), past("value"), last_positions_,
                    total_length_, cosines_, sines_},
                   {{"num_heads", config_.heads},
                    {"kv_num_heads", config_.kv_heads},
                    {"scale", static_cast<float>(1 / std::sqrt(config_.head_size))},
                    {"local_window_size", config_.windows[layer].value_or(-1)},
                    {"softcap", 0.0F},
                    {"do_rotary", std::int64_t{1}},
                    {"rotary_interleaved", std::int64_t{0}}});
    presents_.emplace_back(fmt::format("present.{}.key", layer), model_.further_output(1));
    presents_.emplace_back(fmt::format("present.{}.value", layer), model_.further_output(2));
    return project(scope + "/o_proj", mixed, own.output);
  }

  OperandIndex mlp(const std::string& scope, const LayerWeights& own, OperandIndex input) {
    const OperandIndex gate = project(scope + "/gate_proj", input, own.gate);
    const OperandIndex up = project(scope + "/up_proj", input, own.up);
    const OperandIndex sigmoid = model_.add(scope + "/act_fn", "Sigmoid", {gate});
    const OperandIndex silu = model_.add(scope + "/act_fn", "Mul", {gate, sigmoid});
    return project(scope + "/down_proj", model_.add(scope, "Mul", {silu, up}), own.down);
  }

  const Config& config_;
  Weights format_;
  ModelWriter& model_;
  /// What every attention reads.
  OperandIndex last_positions_;
  OperandIndex total_length_;
  OperandIndex cosines_;
  OperandIndex sines_;
  /// The residual stream, and what the last attention or MLP has yet to add to it.
  OperandIndex residual_;
  OperandIndex update_;
  std::vector<std::pair<std::string, OperandIndex>> presents_;
};

}  // namespace

void write_decoder(const Config& config, const DecoderWeights& weights, Weights format,
                   const std::filesystem::path& folder) {
  ModelWriter model(folder);
  DecoderBuilder(config, format, model).build(weights);
  model.commit();
}

}  // namespace stagewise::checkpoint
