#pragma once

#include <stagewise/generation.hpp>

#include "graph/base/non_copyable.hpp"
#include "libpipeline/embed/encoder.hpp"
#include "libpipeline/serve/models/ledger.hpp"
#include "libpipeline/serve/models/tensor_model.hpp"

namespace stagewise::serve {

/// What every model of a server is loaded with.
struct LoadOptions {
  Options pipeline;
  LanguageOptions language;
  /// As in `Limits`.
  std::size_t queue = 1;
};

enum class ModelKind : std::uint8_t { Tensors, Language, Embedding, Reranking };

std::string_view name_of(ModelKind kind);

/// One loaded version of a model. Any thread may use it. Destroying it waits for its requests.
class ServedModel : NonCopyable {
 public:
  /// `path` is a model's file, or a folder that has one, or a language model's or an encoder's.
  ServedModel(std::string name, std::int64_t version, const std::filesystem::path& path,
              ModelConfig config, const LoadOptions& options);
  ~ServedModel();

  const std::string& name() const { return name_; }
  const std::string& version() const { return version_; }
  const ModelConfig& config() const { return config_; }
  std::chrono::system_clock::time_point loaded_at() const { return loaded_at_; }

  ModelKind kind() const;
  /// Throws a `Refusal` that names the routes which serve this model, if it is of another kind.
  void require_kind(ModelKind wanted) const;

  /// For a language model, that of its steps.
  Pipeline& pipeline();
  /// Each only for a model of its kind.
  detail::Generator& generator() { return *generator_; }
  embed::Encoder& encoder() { return *encoder_; }
  Ledger& ledger() { return ledger_; }

  /// As clients are told of them; none for a model that takes text.
  std::vector<TensorInfo> inputs() const {
    return tensors_ ? tensors_->pipeline.inputs() : std::vector<TensorInfo>();
  }
  std::vector<TensorInfo> outputs() const {
    return tensors_ ? tensors_->outputs : std::vector<TensorInfo>();
  }
  bool takes_batches() const { return tensors_ && tensors_->takes_batches; }

  /// Whether each of its stages has a host that is up. It waits for the coordinator.
  bool is_ready();

  /// Runs a request, so that the first client's does not pay for first uses. Throws if the model
  /// seems broken, by a request that `previous`, the version in service, has answered.
  void warm_up(ServedModel* previous);
  /// Whether the warm-up has shown that a request like this one is over in microseconds.
  bool is_brief(const Tensors& inputs) const;
  /// Whether `keep_sample` still wants the inputs of a request that has succeeded.
  bool wants_sample() const { return !has_sample_; }
  void keep_sample(Tensors inputs);

 private:
  void warm_up_tensors(ServedModel* previous);
  /// Why the request failed; nothing if it did not, or was only slow.
  std::optional<Error> try_request(const std::function<Tensors()>& make_inputs);

  std::string name_;
  std::string version_;
  ModelConfig config_;
  std::chrono::system_clock::time_point loaded_at_ = std::chrono::system_clock::now();
  Ledger ledger_;
  // It has one of these three.
  std::optional<TensorModel> tensors_;
  std::unique_ptr<detail::Generator> generator_;
  std::optional<embed::Encoder> encoder_;
  /// Of the inputs of a brief request; negative if none is known.
  std::int64_t brief_bytes_ = -1;

  std::atomic<bool> has_sample_ = false;
  std::mutex sample_mutex_;
  Tensors sample_;
};

/// A request's place in its model's queue. It also keeps that version loaded.
class Job : NonCopyable {
 public:
  /// Throws a `Refusal` if the queue is full.
  Job(std::shared_ptr<ServedModel> model, Clock::time_point arrived, int priority,
      std::size_t places = 1);
  /// A job that has not been ended counts as `Invalid`, since only a wrong request is given up.
  ~Job() { end(Status::Invalid); }

  ServedModel& model() const { return *model_; }
  int priority() const { return priority_; }

  /// Frees the place, and counts the request. Only the first call does anything.
  void end(Status status, std::uint64_t inferences = 1);

 private:
  std::shared_ptr<ServedModel> model_;
  Clock::time_point arrived_;
  int priority_;
  std::size_t places_;
  std::atomic<bool> has_ended_ = false;
};

}  // namespace stagewise::serve
