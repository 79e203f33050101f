#include "libpipeline/embed/encoder_graph.hpp"

#include <algorithm>
#include <array>

#include "graph/base/error.hpp"
#include "graph/ir/names.hpp"
#include "graph/onnx/part.hpp"
#include "graph/tensor/shape.hpp"

namespace stagewise::embed {
namespace {

std::optional<Shape> declared_shape(const Model& model, const std::string& output) {
  const auto found = model.annotations.find(output);
  return found != model.annotations.end() ? found->second.shape : std::nullopt;
}

bool ends_in_probabilities(const Graph& graph, const std::string& output) {
  const Links links(graph);
  for (OperandIndex operand = find_operand(graph, output); links.producer[operand];) {
    const Operation& last = graph.operations[links.producer[operand]];
    if (!last.is("Cast") && !last.is("Identity") && !last.is("Squeeze") && !last.is("Reshape")) {
      return last.is("Sigmoid") || last.is("Softmax");
    }
    operand = last.input(0);
  }
  return false;
}

std::pair<std::string, EncoderGraph::Result> choose_output(const Model& model,
                                                           const EncoderFolder& folder) {
  using enum EncoderGraph::Result;
  const std::vector<std::string> outputs = model.graph.names_of(model.graph.outputs);
  const auto has = [&](std::string_view name) { return std::ranges::count(outputs, name) > 0; };
  const auto rank_of = [&](const std::string& name) {
    return declared_shape(model, name).value_or(Shape()).size();
  };
  // A graph's own pooling cannot know where a prompt ends.
  const bool skips_prompt = !folder.pools_prompt && !folder.prompt.empty();
  const bool embeds = folder.is_sentence_transformer || !folder.poolings.empty();
  if (has("sentence_embedding") && !skips_prompt) {
    return {"sentence_embedding", Embedding};
  }
  if (has("logits") && rank_of("logits") < 3 && !embeds) {
    return {"logits", Logits};
  }
  for (const char* const name : {"last_hidden_state", "token_embeddings"}) {
    if (has(name)) {
      return {name, TokenStates};
    }
  }
  if (outputs.size() == 1 && !has("logits")) {
    const std::string& name = outputs.front();
    const std::size_t rank = rank_of(name);
    if (rank == 3) {
      return {name, TokenStates};
    }
    const bool is_one_value = rank == 1 || (rank == 2 && declared_shape(model, name)->at(1) == 1);
    if (!embeds && (folder.is_classifier || folder.is_cross_encoder || is_one_value)) {
      return {name, Logits};
    }
    if (rank == 2 && !skips_prompt) {
      return {name, Embedding};
    }
  }
  fail("it gives {}, but must give {}", quote_all(outputs),
       skips_prompt ? R"("last_hidden_state" or "token_embeddings", so that the prompt is left out)"
       : embeds     ? R"("last_hidden_state", "token_embeddings" or "sentence_embedding")"
                : R"("last_hidden_state", "token_embeddings", "sentence_embedding", or "logits" )"
                  "for a whole text");
}

/// Such an operation takes one scale from all rows of a batch, and from their padding.
bool quantises_dynamically(const Graph& graph) {
  return std::ranges::any_of(graph.operations, [](const Operation& operation) {
    return operation.type.starts_with("DynamicQuantize") ||
           std::ranges::any_of(operation.bodies(), [](const auto& body) {
             return quantises_dynamically(*body.second);
           });
  });
}

void check_input(const std::string& name, const Fact& fact, const EncoderFolder& folder) {
  constexpr std::array known{"input_ids", "attention_mask", "token_type_ids", "position_ids"};
  if (std::ranges::count(known, name) == 0) {
    fail("input {} is not supported; an encoder may take {}", quote(name), quote_all(known));
  }
  const bool is_integer = fact.type == ElementType::Int64 || fact.type == ElementType::Int32;
  if (!is_integer && name != "attention_mask") {
    fail("input {} must be of int64 or int32", quote(name));
  }
  if (fact.shape && (fact.shape->size() != 2 || fact.shape->front() > 1)) {
    fail("input {} has the shape {}, but must take one row of tokens", quote(name),
         to_string(*fact.shape));
  }
  if (name == "position_ids" && !folder.first_position) {
    fail(
        R"(it takes "position_ids", and no config.json with a "model_type" says where they start)");
  }
}

}  // namespace

EncoderGraph::EncoderGraph(Model& model, const EncoderFolder& folder) {
  std::tie(output, result) = choose_output(model, folder);
  if (folder.is_cross_encoder && !scores()) {
    fail("the folder is a CrossEncoder's, but the model gives {} and no scores", quote(output));
  }
  take_part(model, {}, {output});
  model.unused_inputs.clear();
  const Graph& graph = model.graph;
  if (scores() && ends_in_probabilities(graph, output)) {
    result = Result::Probabilities;
  }
  for (const OperandIndex input : graph.inputs) {
    const Fact& fact = graph.facts[input];
    check_input(graph.names[input], fact, folder);
    inputs[graph.names[input]] = fact.type;
    const Shape shape = fact.shape.value_or(Shape{free_size, free_size});
    may_batch = may_batch && shape == Shape{free_size, free_size};
    length = shape[1] != free_size ? shape[1] : length;
  }
  if (!inputs.contains("input_ids")) {
    fail(R"(it does not read "input_ids")");
  }
  if (length && !inputs.contains("attention_mask")) {
    fail(R"(it takes exactly {} tokens, and no "attention_mask" with which to hide padding)",
         *length);
  }
  may_batch = may_batch && inputs.contains("attention_mask") && !quantises_dynamically(graph);
}

void add_batch_key(Graph& graph) {
  // The ids that the model reads become the lesser of the given ids and the key.
  const OperandIndex read = find_operand(graph, "input_ids");
  const Fact fact = std::exchange(graph.facts[read], {});
  graph.names[read] = fmt::format("input_ids/{}", batch_key_name);
  const OperandIndex given = graph.add_operand("input_ids", fact);
  const OperandIndex key = graph.add_operand(batch_key_name, {fact.type, Shape()});
  std::ranges::replace(graph.inputs, read, given);
  graph.inputs.push_back(key);
  graph.operations.add({.name = batch_key_name,
                        .type = "Min",
                        .opset = 13,
                        .inputs = {given, key},
                        .outputs = {read}});
}

}  // namespace stagewise::embed
