#include "libpipeline/embed/encoder_pipeline.hpp"

#include <algorithm>
#include <numeric>

#include <stagewise/builder.hpp>

#include "graph/tensor/tensor.hpp"
#include "libpipeline/compile/cutting.hpp"
#include "libpipeline/compose/definition.hpp"
#include "libpipeline/compose/recipe.hpp"
#include "libpipeline/core/options.hpp"

namespace stagewise::embed {
namespace {

// A core is at its full rate from about 64 tokens a run. Any more only make an urgent request wait
// longer. docs/embeddings.md has the figures.
constexpr int batch_size = 4;
constexpr std::int64_t longest_batched = 64;
/// With so many under way, most short texts find others of their length.
constexpr int in_flight_per_thread = 16;

constexpr const char* result_name = "result";

bool is_cpu_only(const Options& options) {
  const auto is_cpu = [](const std::string& backend) { return backend == "cpu"; };
  return options.place.empty() && std::ranges::all_of(options.backends, is_cpu);
}

}  // namespace

EncoderPipeline::EncoderPipeline(Model model, EncoderGraph graph, const EncoderFolder& folder,
                                 text::Padding padding, const Options& options)
    : graph_(std::move(graph)),
      padding_(padding),
      first_position_(folder.first_position.value_or(0)),
      has_token_types_(folder.has_token_types),
      pipeline_(build(std::move(model), folder, options)) {}

std::int64_t EncoderPipeline::padding_of(const std::string& input) const {
  return input == "input_ids" ? padding_.token : 0;
}

Module EncoderPipeline::model_module(Model model, const std::filesystem::path& file,
                                     const Options& options) {
  ModelOptions own = model_options_of(options);
  const CutOptions cuts = cutting_of(file, own).cuts;
  const auto define = [&](Model defined) {
    return ModuleAccess::make(define_model(std::move(defined), own, cuts, {}),
                              {Recipe::Model{absolute(file), {}, own}});
  };
  if (!graph_.may_batch) {
    return define(std::move(model));
  }
  // Without a delay, batches are made of the texts that wait for a thread anyway.
  own.batching = {.size = batch_size, .delay = {}};
  for (const auto& [name, type] : graph_.inputs) {
    own.batching.inputs[name].padding = static_cast<double>(padding_of(name));
  }
  const bool is_per_token = graph_.result == EncoderGraph::Result::TokenStates;
  own.batching.outputs[graph_.output].padded_like = is_per_token ? "input_ids" : "";
  Model batched = model;
  // A saved plan is for the file's own operations, and a GPU gains from long texts together too.
  has_batch_key_ = options.plan.empty() && is_cpu_only(options);
  if (has_batch_key_) {
    add_batch_key(batched.graph);
    own.batching.inputs[batch_key_name].axis = std::nullopt;
  }
  try {
    return define(std::move(batched));
  } catch (const Error&) {
    // An export may state free sizes and still have a batch of 1 inside. Any other fault recurs.
    graph_.may_batch = has_batch_key_ = false;
    own.batching = {};
    return define(std::move(model));
  }
}

Pipeline EncoderPipeline::build(Model model, const EncoderFolder& folder, Options options) {
  const Module encoder = model_module(std::move(model), folder.model, options);
  Builder builder;
  builder.add("encoder", encoder);
  for (const TensorInfo& input : encoder.inputs()) {
    builder.input(input.name, {"encoder." + input.name});
  }
  const std::string output = "encoder." + graph_.output;
  if (graph_.result == EncoderGraph::Result::TokenStates) {
    const auto poolings = folder.poolings.empty() ? std::vector{Pooling::Mean} : folder.poolings;
    builder.add("pooling", pooling_module(poolings, encoder.outputs().front().type))
        .connect(output, "pooling.states")
        .input("span", {"pooling.span"})
        .output(result_name, "pooling.pooled");
  } else {
    builder.output(result_name, output);
  }
  // The workers' threads are not known yet, so with those the pipeline chooses.
  if (options.in_flight == 0 && options.workers.empty() && graph_.may_batch) {
    check_executor_options(options);
    options.in_flight = in_flight_per_thread * threads_in(options);
  }
  return builder.build(without_model_options(options));
}

Tensors EncoderPipeline::request_for(const text::Encoding& encoding, std::int64_t unpooled,
                                     std::int64_t more) const {
  const std::int64_t count = std::ssize(encoding.tokens);
  Tensors request;
  for (const auto& [name, type] : graph_.inputs) {
    Tensor row(ElementType::Int64, {1, graph_.length.value_or(count + more)});
    std::ranges::fill(row.values<std::int64_t>(), padding_of(name));
    const std::span<std::int64_t> own = row.values<std::int64_t>().first(count);
    if (name == "input_ids") {
      std::ranges::copy(encoding.tokens, own.begin());
    } else if (name == "attention_mask") {
      std::ranges::fill(own, 1);
    } else if (name == "position_ids") {
      std::iota(own.begin(), own.end(), first_position_);
    } else if (has_token_types_) {
      std::ranges::copy(encoding.type_ids, own.begin());
    }
    request[name] = converted(row, type);
  }
  if (graph_.result == EncoderGraph::Result::TokenStates) {
    request["span"] = Tensor::of<std::int64_t>({2}, {unpooled, count});
  }
  if (has_batch_key_) {
    const std::int64_t own = count > longest_batched ? 1 + long_texts_++ % (1 << 24) : 0;
    request[batch_key_name] = converted(Tensor::of<std::int64_t>({}, {least_batch_key + own}),
                                        graph_.inputs.at("input_ids"));
  }
  return request;
}

std::vector<float> EncoderPipeline::values_in(const Tensors& outputs) {
  const Tensor& result = outputs.at(result_name);
  if (const Shape& shape = result.shape();
      shape.size() > 2 || (shape.size() == 2 && shape[0] != 1)) {
    fail("the model gave the shape {} for one text, and not one row", to_string(shape));
  }
  return to_vector<float>(result);
}

}  // namespace stagewise::embed
