#include "libpipeline/serve/models/tensor_model.hpp"

#include <algorithm>

#include <stagewise/builder.hpp>

#include "libpipeline/api/pipeline_state.hpp"
#include "libpipeline/compile/cutting.hpp"
#include "libpipeline/pipeline_file/pipeline_file.hpp"

namespace stagewise::serve {
namespace {

namespace fs = std::filesystem;

fs::path file_in(const fs::path& folder, const ModelConfig& config) {
  if (!config.file_name.empty()) {
    return folder / config.file_name;
  }
  for (const char* const name :
       {"pipeline.yaml", "pipeline.yml", "model.onnx/model.onnx", "model.onnx"}) {
    if (std::error_code missing; exists(folder / name, missing)) {
      return folder / name;
    }
  }
  fail("{} has no model.onnx or pipeline.yaml, and is no language model's or encoder's folder",
       printable(folder.string()));
}

bool all_begin_free(const std::vector<TensorInfo>& inputs, const std::vector<TensorInfo>& outputs) {
  const auto begins_free = [](const TensorInfo& port) {
    return port.shape && !port.shape->empty() && port.shape->front() == free_size;
  };
  return std::ranges::all_of(inputs, begins_free) && std::ranges::all_of(outputs, begins_free);
}

Builder with_states(const Module& model, const std::vector<ModelConfig::State>& states) {
  Builder builder;
  builder.add("model", model);
  for (const ModelConfig::State& state : states) {
    const TensorInfo* const input = find_named(model.inputs(), state.input);
    if (input == nullptr) {
      fail("the state's input_name {} is not among the model's inputs, {}", quote(state.input),
           quote_names(model.inputs()));
    }
    builder.state("model." + state.output, "model." + state.input, {input->type, state.shape});
  }
  for (const TensorInfo& input : model.inputs()) {
    if (std::ranges::count(states, input.name, &ModelConfig::State::input) == 0) {
      builder.input(input.name, {"model." + input.name});
    }
  }
  for (const TensorInfo& output : model.outputs()) {
    builder.output(output.name, "model." + output.name);
  }
  return builder;
}

std::vector<TensorInfo> described_outputs(const Signature& signature) {
  return mapped(signature.outputs, [&](TensorInfo output) {
    if (!output.shape && signature.stated_shapes.contains(output.name)) {
      output.shape = signature.stated_shapes.at(output.name);
    }
    return output;
  });
}

/// Batches and state make a model into a composition, whose cuts belong to its module.
TensorModel compose_configured(const fs::path& file, const ModelConfig& config,
                               const Options& options) {
  if (is_pipeline_file(file)) {
    fail("a pipeline file has its own batches and state, so its config.pbtxt must give none");
  }
  ModelOptions own = model_options_of(options);
  Module model = Module::model(file, own);
  std::vector<TensorInfo> outputs = described_outputs(ModuleAccess::definition(model).signature());
  if (config.batch_delay && all_begin_free(model.inputs(), outputs)) {
    own.batching = {std::max(config.max_batch_size, 1), *config.batch_delay};
    model = Module::model(file, own);
  }
  return {with_states(model, config.states).build(without_model_options(options)),
          std::move(outputs)};
}

TensorModel load_plain(const fs::path& file, const Options& options) {
  TensorModel model{load(file, options)};
  model.outputs = described_outputs(PipelineState::of(model.pipeline).signature);
  return model;
}

}  // namespace

TensorModel load_tensor_model(const fs::path& path, const ModelConfig& config,
                              const Options& options) {
  const fs::path file = is_directory(path) ? file_in(path, config) : path;
  const bool is_plain = config.states.empty() && (!config.batch_delay || config.max_batch_size < 2);
  TensorModel model =
      is_plain ? load_plain(file, options) : compose_configured(file, config, options);
  model.takes_batches = all_begin_free(model.pipeline.inputs(), model.outputs) &&
                        (!config.is_given || config.max_batch_size > 0);
  return model;
}

}  // namespace stagewise::serve
