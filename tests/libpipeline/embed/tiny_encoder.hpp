#pragma once

#include "libpipeline/embed/encoder.hpp"
#include "tests/libpipeline/text/tokenizer/samples.hpp"
#include "tests/support/sketch.hpp"

/// Folders of tiny encoders, whose results a test can work out.
namespace stagewise::test {

using embed::Encoder;
using Vector = std::vector<float>;

/// Each input but the mask picks a row of one table, and a token's own vector is the sum of those.
/// Its state is that, plus the own vectors of all tokens that the mask shows.
struct TinyEncoder {
  static constexpr std::int64_t width = 4;

  struct Form {
    std::vector<std::string> inputs = {"input_ids", "attention_mask", "token_type_ids"};
    ElementType type = ElementType::Int64;
    Shape shape = {free_size, free_size};
  };

  TinyEncoder() : TinyEncoder(Form()) {}
  explicit TinyEncoder(const Form& form) {
    write("tokenizer.json", tokenizers::word_piece().dump());
    std::map<std::string, OperandIndex> inputs;
    for (const std::string& name : form.inputs) {
      inputs[name] = sketch.input(name, Tensor(form.type, {1, 1}), form.shape);
    }
    states = sketch.add("Gather", {sketch.constant(table), inputs.at("input_ids")});
    for (const auto& [name, input] : inputs) {
      if (name != "input_ids" && name != "attention_mask") {
        states = sketch.add("Add", {states, sketch.add("Gather", {sketch.constant(table), input})});
      }
    }
    OperandIndex seen = states;
    if (inputs.contains("attention_mask")) {
      const OperandIndex mask =
          sketch.add("Cast", {inputs.at("attention_mask")}, {{"to", std::int64_t{1}}});
      seen = sketch.add("Mul", {states, sketch.add("Unsqueeze", {mask, sketch.list({2})})});
    }
    states = sketch.add("Add", {states, sketch.add("ReduceSum", {seen, sketch.list({1})})});
  }

  void write(const std::string& name, std::string_view contents) const {
    write_file(folder / name, contents);
  }

  /// modules.json, with a Transformer and then those of sentence-transformers, in 1_Pooling and so
  /// on.
  void write_modules(const std::vector<std::string>& types) const {
    nlohmann::json modules{{{"path", ""}, {"type", "sentence_transformers.models.Transformer"}}};
    for (const std::string& type : types) {
      modules.push_back({{"path", fmt::format("{}_{}", modules.size(), type)},
                         {"type", "sentence_transformers.models." + type}});
    }
    write("modules.json", modules.dump());
  }

  /// Writes model.onnx, with `operand` as one more output.
  void give(const std::string& name, OperandIndex operand) {
    sketch.output(sketch.named(name, "Identity", {operand}));
    sketch.save(folder / "model.onnx");
  }

  /// The state of the first token, cut to so many values.
  OperandIndex first_state(std::int64_t values = width) {
    const OperandIndex zero = sketch.constant(Tensor::of<std::int64_t>({}, {0}));
    const OperandIndex first = sketch.add("Gather", {states, zero}, {{"axis", std::int64_t{1}}});
    return sketch.add("Slice", {first, sketch.list({0}), sketch.list({values}), sketch.list({1})});
  }

  /// It gives the tokens' states, unless it has been given another output.
  Encoder load(const Options& options = {}) {
    if (sketch.graph.outputs.empty()) {
      give("last_hidden_state", states);
    }
    return {folder.path(), options};
  }

  /// The states for those ids, and for the rows that the other input picks, which by default are 0.
  std::vector<Vector> states_of(const Integers& ids, Integers others = {}) const {
    others.resize(ids.size());
    const std::span<const float> rows = table.values<float>();
    std::vector<Vector> result(ids.size(), Vector(width));
    for (std::size_t token = 0; token < ids.size(); ++token) {
      for (std::int64_t column = 0; column < width; ++column) {
        const float own = rows[ids[token] * width + column] + rows[others[token] * width + column];
        result[token][column] += own;
        for (Vector& state : result) {
          state[column] += own;
        }
      }
    }
    return result;
  }

  Folder folder;
  Tensor table = random_floats({16, width}, 1);
  Sketch sketch;
  OperandIndex states;
};

inline Vector encoded(Encoder& encoder, std::string_view text,
                      std::optional<std::string_view> pair = {}) {
  return encoder.result(encoder.pipeline().run(encoder.prepare(text, pair).tensors));
}

inline Integers row_of(const Encoder::Input& input, const std::string& name = "input_ids") {
  return to_vector<std::int64_t>(input.tensors.at(name));
}

inline Vector weighted_sum(const std::vector<Vector>& states, const Vector& weights) {
  Vector sum(states.at(0).size());
  for (std::size_t token = 0; token < states.size(); ++token) {
    for (std::size_t column = 0; column < sum.size(); ++column) {
      sum[column] += weights.at(token) * states[token][column];
    }
  }
  return sum;
}

inline Vector unit(const Vector& vector) {
  const float squares = sum_of<float>(vector, [](float value) { return value * value; });
  return weighted_sum({vector}, {1 / std::sqrt(squares)});
}

inline Vector unit_mean(const std::vector<Vector>& states) {
  return unit(weighted_sum(states, Vector(states.size(), 1)));
}

}  // namespace stagewise::test

#define CHECK_VECTOR(actual, ...)                                             \
  CHECK_RIGHT(::stagewise::Tensors{{"v", ::stagewise::test::floats(actual)}}, \
              ::stagewise::Tensors{{"v", ::stagewise::test::floats(__VA_ARGS__)}})
