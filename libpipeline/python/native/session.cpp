// What `InferenceSession` needs beyond a pipeline: the file's description, overrides, and short
// runs on the caller's thread.

#include <nanobind/stl/filesystem.h>

#include "graph/base/error.hpp"
#include "graph/onnx/described_model.hpp"
#include "graph/onnx/part.hpp"
#include "libpipeline/api/load.hpp"
#include "libpipeline/api/pipeline_state.hpp"
#include "libpipeline/compile/backend_registry.hpp"
#include "libpipeline/core/options.hpp"
#include "libpipeline/pipeline_file/pipeline_file.hpp"
#include "libpipeline/python/native/handle.hpp"
#include "libpipeline/python/native/options.hpp"

namespace stagewise::python {
namespace {

using Names = std::vector<std::string>;
using Sizes = std::map<std::string, std::int64_t>;

/// A model is not refused for a text that nothing may ever read.
nb::object lenient_text(const std::string& bytes) {
  return nb::bytes(bytes.data(), bytes.size()).attr("decode")("utf-8", "replace");
}

/// The fields of the Python class `ModelMetadata`.
nb::dict metadata_of(const ModelDescription& description) {
  nb::dict custom;
  for (const auto& [key, value] : description.metadata) {
    custom[lenient_text(key)] = lenient_text(value);
  }
  nb::dict fields;
  fields["custom_metadata_map"] = custom;
  fields["description"] = lenient_text(description.description);
  fields["domain"] = lenient_text(description.domain);
  fields["graph_description"] = lenient_text(description.graph_description);
  fields["graph_name"] = lenient_text(description.graph_name);
  fields["producer_name"] = lenient_text(description.producer_name);
  if (description.version) {
    fields["version"] = *description.version;
  }
  return fields;
}

/// By port, a list of numbers, names and None.
nb::dict stated_shapes_of(const ModelDescription& description) {
  nb::dict shapes;
  for (const auto& [port, sizes] : description.shapes) {
    nb::list shape;
    for (const StatedSize& size : sizes) {
      shape.append(size.value != free_size ? nb::object(nb::int_(size.value))
                   : size.name.empty()     ? nb::object(nb::none())
                                           : lenient_text(size.name));
    }
    shapes[lenient_text(port)] = shape;
  }
  return shapes;
}

/// As `load`, and it fills in `description`.
Pipeline load_described(const std::filesystem::path& file, const Options& options,
                        const ModelOverrides& overrides, ModelDescription& description) {
  const Cutting cutting = cutting_of(file, options);
  const Backends backends = backends_for(cutting.cuts, !options.workers.empty());
  check_executor_options(options);
  const auto state = std::make_shared<PipelineState>(options, file.filename());
  return with_context(naming(file), [&] {
    DescribedModel read = read_described_model(file, overrides);
    description = std::move(read.description);
    take_part(read.model, cutting.inputs, cutting.outputs);
    return open_model(state, file, std::move(read.model), backends, cutting.cuts);
  });
}

/// A pipeline, its metadata and its stated shapes; None for a pipeline file, which has no such.
nb::object open_described(const std::filesystem::path& file, const nb::dict& given,
                          const Sizes& by_name, const Sizes& by_denotation,
                          const Tensors& weights) {
  if (is_pipeline_file(file)) {
    return nb::none();
  }
  const Options options = pipeline_options(given);
  ModelDescription description;
  Handle handle = [&] {
    const Unlocked unlocked;
    return Handle(load_described(file, options, {by_name, by_denotation, weights}, description));
  }();
  return nb::make_tuple(std::move(handle), metadata_of(description), stated_shapes_of(description));
}

/// Runs a session's requests, and waits for each. Two hand-overs between threads would cost a small
/// model more than its work, but a run on the caller's thread cannot answer Ctrl-C. So a request
/// runs there only if one that was no smaller has just been short.
class Runner {
 public:
  Tensors run(Handle& handle, Tensors inputs, Names outputs) {
    std::int64_t bytes = 0;
    for (const auto& [name, tensor] : inputs) {
      bytes += tensor.items() != nullptr ? std::ssize(*tensor.items()) : std::ssize(tensor.bytes());
    }
    const std::shared_ptr<Pipeline> pipeline = handle.pipeline();
    const Clock::time_point start = Clock::now();
    Tensors results = bytes <= most_short_bytes_ && PipelineState::of(*pipeline).has_shortcut()
                          ? run_here(*pipeline, std::move(inputs), std::move(outputs))
                          : run_elsewhere(handle, inputs, outputs);
    const bool was_short = Clock::now() - start < longest_short_run;
    most_short_bytes_ =
        was_short ? std::max(most_short_bytes_, bytes) : std::min(most_short_bytes_, bytes - 1);
    return results;
  }

 private:
  static constexpr std::chrono::milliseconds longest_short_run{20};

  static Tensors run_elsewhere(Handle& handle, const Tensors& inputs, const Names& outputs) {
    nb::dict options;
    options["outputs"] = outputs;
    return handle.submit(inputs, options, nullptr, nb::none(), true).result();
  }

  /// The entrance has the last word, and still hands over what would gain from the other threads.
  static Tensors run_here(Pipeline& pipeline, Tensors inputs, Names outputs) {
    const auto promise = std::make_shared<std::promise<Result>>();
    std::future<Result> future = promise->get_future();
    {
      const Unlocked unlocked;
      PipelineState::of(pipeline).submit(
          std::move(inputs), {.outputs = std::move(outputs), .order = Order::Completion},
          [promise](Outcome outcome) { promise->set_value(to_result(std::move(outcome))); },
          {.will_wait = true, .is_brief = pipeline.options().threads == 1});
    }
    if (future.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
      wait_for(future);
    }
    release_dropped();
    Result result = future.get();
    if (result.error) {
      throw Error(*result.error);
    }
    return std::move(result.outputs);
  }

  /// The interpreter's lock guards it.
  std::int64_t most_short_bytes_ = -1;
};

/// Whether the inputs and the names of the outputs suit the pipeline's ports.
bool request_fits(const Handle& handle, Tensors inputs, Names outputs) {
  const std::shared_ptr<Pipeline> pipeline = handle.pipeline();
  try {
    PipelineState::of(*pipeline).check(inputs, {.outputs = std::move(outputs)});
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// Unlike `list_backends`, it loads no other backend's libraries.
bool can_start(const std::string& backend) try {
  require_start(*make_backend(backend));
  return true;
} catch (const Error&) {
  return false;
}

}  // namespace

void bind_session(nb::module_& module) {
  module.def("open_described", open_described);
  module.def("request_fits", request_fits);
  module.def("can_start", can_start, WithoutLock());
  nb::class_<Runner>(module, "Runner").def(nb::init<>()).def("run", &Runner::run);
}

}  // namespace stagewise::python
