#include "libpipeline/serve/models/served_model.hpp"

#include <algorithm>
#include <array>

#include "graph/partition/typical_shapes.hpp"
#include "libpipeline/backends/function/function_program.hpp"
#include "libpipeline/checkpoint/conversion.hpp"
#include "libpipeline/generate/generator.hpp"
#include "libpipeline/serve/base/log.hpp"

namespace stagewise::serve {
namespace {

namespace fs = std::filesystem;

/// A warm-up that takes longer is given up, and says nothing against the model.
constexpr std::chrono::seconds longest_warm_up{30};

/// Handing a request to a compute thread, and its result back, costs about as much.
constexpr std::chrono::microseconds longest_brief_run{50};

/// No first use explains a first run this long, so the model is not run again to see if it is
/// brief.
constexpr std::chrono::milliseconds longest_first_brief_run{250};

/// Safetensors beside a model.onnx are what that was exported from.
bool is_language_folder(const fs::path& path) {
  return exists(path / "genai_config.json") ||
         (checkpoint::is_checkpoint(path) && !exists(path / "model.onnx"));
}

Tensors zeros_for(const std::vector<TensorInfo>& inputs) {
  Tensors zeros;
  for (const TensorInfo& input : inputs) {
    zeros[input.name] = Tensor(input.type, typical_shape(input.shape));
  }
  return zeros;
}

}  // namespace

std::string_view name_of(ModelKind kind) {
  return std::array{"tensors", "language", "embedding", "reranking"}.at(static_cast<int>(kind));
}

ServedModel::ServedModel(std::string name, std::int64_t version, const fs::path& path,
                         ModelConfig config, const LoadOptions& options)
    : name_(std::move(name)),
      version_(std::to_string(version)),
      config_(std::move(config)),
      ledger_(options.queue) {
  Options own = options.pipeline;
  own.failover.on_event = [model = name_, number = version_](const std::string& event) {
    log(Level::Warning, event, {{"model", model}, {"version", number}});
  };
  // A config.pbtxt says that its clients send tensors, even if a tokenizer lies beside the model.
  if (const bool is_folder = is_directory(path);
      is_folder && !config_.is_given && embed::is_encoder_folder(path)) {
    encoder_.emplace(path, own);
  } else if (is_folder && is_language_folder(path)) {
    generator_ = std::make_unique<Generator>(path, options.language, own);
  } else {
    tensors_ = load_tensor_model(path, config_, own);
  }
}

ServedModel::~ServedModel() = default;

ModelKind ServedModel::kind() const {
  return generator_                                   ? ModelKind::Language
         : !encoder_                                  ? ModelKind::Tensors
         : encoder_->task() == embed::Task::Embedding ? ModelKind::Embedding
                                                      : ModelKind::Reranking;
}

void ServedModel::require_kind(ModelKind wanted) const {
  static constexpr std::array routes{"/v2/models/NAME/infer",
                                     "/v1/chat/completions and /v1/completions", "/v1/embeddings",
                                     "/v1/rerank"};
  if (kind() != wanted) {
    throw Refusal(Status::Invalid,
                  fmt::format("model {} is served at {}, and not here", quote(name_),
                              routes.at(static_cast<int>(kind()))),
                  "model");
  }
}

Pipeline& ServedModel::pipeline() {
  return generator_ ? generator_->steps.pipeline()
         : encoder_ ? encoder_->pipeline()
                    : tensors_->pipeline;
}

bool ServedModel::is_ready() {
  const std::vector<HostInfo> hosts = pipeline().hosts();
  std::set<std::size_t> hosted;
  for (const HostInfo& host : hosts) {
    if (host.is_up) {
      hosted.insert(host.stages.begin(), host.stages.end());
    }
  }
  return hosts.empty() || hosted.size() == pipeline().plan().stages.size();
}

void ServedModel::warm_up(ServedModel* previous) {
  if (generator_) {
    generator_->start(std::vector<text::Token>{0}, {.max_tokens = 1})->result();
  } else if (encoder_) {
    const auto pair = kind() == ModelKind::Reranking ? std::optional("text") : std::nullopt;
    encoder_->result(pipeline().run(encoder_->prepare("text", pair).tensors));
  } else {
    warm_up_tensors(previous);
  }
}

void ServedModel::warm_up_tensors(ServedModel* previous) {
  // A function may do more than compute, so it gets no request that a client has not sent to it.
  if (std::ranges::count(tensors_->pipeline.plan().stages, function_backend_name,
                         &StageInfo::backend) > 0) {
    return;
  }
  Tensors sample;
  try {
    if (previous != nullptr) {
      const std::lock_guard lock(previous->sample_mutex_);
      PipelineState::of(tensors_->pipeline).signature.check(previous->sample_);
      sample = previous->sample_;
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the new version takes other inputs.
  }
  const auto real = sample.empty() ? std::nullopt : try_request([&] { return sample; });
  if (!sample.empty() && !real) {
    keep_sample(sample);
  } else if (const auto made_up =
                 try_request([&] { return zeros_for(tensors_->pipeline.inputs()); })) {
    // Zeros of a guessed shape may be wrong for a sound model, but not for one that has no shape
    // to guess and no integer that could be a size.
    const bool are_zeros_fair =
        std::ranges::all_of(tensors_->pipeline.inputs(), [](const auto& input) {
          return input.shape && is_fixed(*input.shape) &&
                 kind_of(input.type) == NumberKind::Floating;
        });
    if (real || (previous != nullptr && are_zeros_fair)) {
      // The fault stays, so that a version which only lacked workers or memory is tried again.
      const Error cause = real.value_or(*made_up);
      throw Error(fmt::format("it loads, but fails when it runs: {}", cause.what()),
                  ErrorKind::Failed, cause.fault());
    }
    log(Level::Debug, "the model takes no zeros, so it starts cold",
        {{"model", name_}, {"version", version_}, {"error", made_up->what()}});
  }
}

std::optional<Error> ServedModel::try_request(const std::function<Tensors()>& make_inputs) try {
  const Tensors inputs = make_inputs();
  const Clock::time_point first = Clock::now();
  tensors_->pipeline.run(inputs, {.deadline = first + longest_warm_up});
  // Caches take a few runs to fill, and a run may be interrupted.
  const Clock::time_point end = Clock::now() + 100 * longest_brief_run;
  const bool may_be_brief = Clock::now() - first < longest_first_brief_run &&
                            PipelineState::of(tensors_->pipeline).has_shortcut();
  for (Clock::time_point start; may_be_brief && brief_bytes_ < 0 && (start = Clock::now()) < end;) {
    PipelineState::of(tensors_->pipeline)
        .submit(inputs, {}, [](const Outcome&) {}, {.is_brief = true});
    brief_bytes_ = Clock::now() - start < longest_brief_run ? bytes_in(inputs) : -1;
  }
  return std::nullopt;
} catch (const Error& error) {
  return error.kind() != ErrorKind::TimedOut ? std::optional(error) : std::nullopt;
}

bool ServedModel::is_brief(const Tensors& inputs) const {
  return bytes_in(inputs) <= brief_bytes_;
}

void ServedModel::keep_sample(Tensors inputs) {
  constexpr std::int64_t largest = std::int64_t{16} << 20;
  if (bytes_in(inputs) <= largest && !has_sample_.exchange(true)) {
    const std::lock_guard lock(sample_mutex_);
    sample_ = std::move(inputs);
  }
}

Job::Job(std::shared_ptr<ServedModel> model, Clock::time_point arrived, int priority,
         std::size_t places)
    : model_(std::move(model)), arrived_(arrived), priority_(priority), places_(places) {
  if (!model_->ledger().try_to_enter(priority, places)) {
    model_->ledger().count(Status::Overloaded, Clock::now() - arrived, 0);
    refuse(Status::Overloaded,
           "the queue of model {} is full; its size is the server's --max-queue",
           quote(model_->name()));
  }
}

void Job::end(Status status, std::uint64_t inferences) {
  if (!has_ended_.exchange(true)) {
    model_->ledger().leave(priority_, places_);
    model_->ledger().count(status, Clock::now() - arrived_, inferences);
  }
}

}  // namespace stagewise::serve
