#include "libpipeline/serve/kserve/infer.hpp"

#include <algorithm>

#include "graph/tensor/strings.hpp"
#include "libpipeline/api/pipeline_state.hpp"

namespace stagewise::serve::kserve {
namespace {

/// Nothing for a request outside any sequence, which is what Triton takes 0 and "" for.
std::optional<Sequences::Step> step_in(Fields& parameters) {
  Sequences::Step step{.is_start = parameters.flag("sequence_start").value_or(false),
                       .is_end = parameters.flag("sequence_end").value_or(false)};
  const Json* const id = parameters.find("sequence_id");
  if (id == nullptr || *id == 0 || *id == Json("")) {
    if (step.is_start || step.is_end) {
      parameters.refuse("sequence_id", "must be neither 0 nor empty at a sequence's start or end");
    }
    return std::nullopt;
  }
  step.id = io::to_text(*id);
  if ((!id->is_number_integer() && !id->is_string()) || step.id.size() > most_id_bytes) {
    parameters.refuse("sequence_id",
                      fmt::format("must be a whole number, or up to {} letters", most_id_bytes));
  }
  return step;
}

/// Triton's level 1 goes first, and 0 stands for the model's default level.
int priority_in(Fields& parameters, const ModelConfig& config) {
  const std::int64_t level = parameters.integer("priority", 0).value_or(0);
  return level == 0 ? 0
                    : static_cast<int>(
                          std::max<std::int64_t>(config.default_priority_level - level, INT32_MIN));
}

std::optional<Clock::time_point> deadline_in(Fields& parameters, Clock::time_point arrived,
                                             std::optional<Clock::time_point> given) {
  const std::chrono::microseconds timeout(parameters.integer("timeout", 0).value_or(0));
  if (timeout.count() == 0 || timeout > longest_timeout) {
    return given;
  }
  return std::min(given.value_or(Clock::time_point::max()), arrived + timeout);
}

/// A request between its submission and its end.
struct Inference {
  InferOutcome conclude(Outcome outcome) {
    if (sequence) {
      sequence->last_used = Clock::now();
    }
    if (const auto* const failure = std::get_if<Failure>(&outcome)) {
      Refusal refusal(*failure);
      job.end(refusal.status());
      return refusal;
    }
    ServedModel& model = job.model();
    auto& outputs = std::get<Tensors>(outcome);
    InferResponse response{model.name(), model.version(), std::move(request.id)};
    for (const std::string& name : request.outputs) {
      if (const auto found = outputs.find(name); found != outputs.end()) {
        response.outputs.emplace_back(name, std::move(found->second));
      }
    }
    job.end(Status::Ok, rows);
    if (!request.inputs.empty()) {
      model.keep_sample(std::move(request.inputs));
    }
    return response;
  }

  Job job;
  /// It keeps its inputs only while the model wants a sample.
  InferRequest request;
  std::shared_ptr<Sequences::Sequence> sequence;
  std::function<void(InferOutcome)> done;
  std::uint64_t rows = 1;
};

/// Throws for what is wrong with the request, so that a wrong one never starts or ends a sequence.
void check(ServedModel& model, InferRequest& request) {
  Pipeline& pipeline = model.pipeline();
  PipelineState::of(pipeline).check(request.inputs, {.outputs = request.outputs});
  if (request.outputs.empty()) {
    request.outputs = mapped(pipeline.outputs(), &TensorInfo::name);
  }
  for (const TensorInfo& output : pipeline.outputs()) {
    if (output.is_sequence && std::ranges::count(request.outputs, output.name) > 0) {
      fail("output {} is a sequence of tensors, which KServe cannot carry; ask for other outputs",
           quote(output.name));
    }
  }
}

void submit(Exchange& exchange, const std::shared_ptr<Inference>& inference,
            RequestOptions options) {
  ServedModel& model = inference->job.model();
  InferRequest& request = inference->request;
  options.outputs = request.outputs;
  check(model, request);
  if (model.takes_batches() && !model.pipeline().inputs().empty()) {
    inference->rows = request.inputs.at(model.pipeline().inputs()[0].name).shape().at(0);
  }
  options.priority = inference->job.priority();
  options.stream = inference->sequence ? &inference->sequence->stream : nullptr;
  options.order = inference->sequence ? Order::Submission : Order::Completion;
  // A callback would cost one more thread's waking on the way to the connection's.
  auto receiver = [held = exchange.shared_from_this(), open = inference](Outcome ended) mutable {
    held->post([one = std::move(open), outcome = std::move(ended)]() mutable {
      one->done(one->conclude(std::move(outcome)));
    });
  };
  const CallerHints hints{.is_brief = !inference->sequence && model.is_brief(request.inputs),
                          .label = exchange.head().id};
  if (hints.is_brief) {
    options.stop = {};  // It ends before the connection's thread could see a hang-up.
  }
  Tensors inputs = model.wants_sample() ? request.inputs : std::exchange(request.inputs, {});
  PipelineState::of(model.pipeline())
      .submit(std::move(inputs), options, std::move(receiver), hints);
}

}  // namespace

void InferRequest::add_input(const std::string& name, Fields own_parameters,
                             const std::function<Tensor()>& read) {
  own_parameters.allow_only("shared_memory_region", {});
  if (inputs.contains(name)) {
    fail("input {} is given twice", quote(name));
  }
  inputs[name] = within("input", name, read);
}

void InferRequest::add_output(const std::string& name, Fields own_parameters) {
  own_parameters.allow_only("shared_memory_region", {});
  own_parameters.allow_only("classification", {0});
  if (outputs.size() == most_outputs) {
    refuse(Status::TooLarge, "the request asks for more than {} outputs", outputs.size());
  }
  if (std::ranges::count(outputs, name) == 0) {
    outputs.push_back(name);
  }
}

std::size_t InferResponse::bytes() const {
  return sum_of<std::size_t>(outputs, [](const auto& one) { return total_bytes(one.second); });
}

void infer(Resources& resources, Exchange& exchange, InferRequest request,
           std::function<void(InferOutcome)> done) {
  if (request.id.size() > most_id_bytes) {
    fail("the id has {} bytes, but the limit is {}", request.id.size(), most_id_bytes);
  }
  const Clock::time_point arrived = request.arrived;
  const Json given = std::move(request.parameters);
  Fields parameters(given, "parameters");
  const RequestOptions options{.deadline = deadline_in(parameters, arrived, request.deadline),
                               .stop = exchange.hang_up(),
                               .when_full = WhenFull::Enqueue};
  // The tensors take the place of the bytes that they were read from.
  request.charge = resources.traffic.charge(Budget::cost_of(request.inputs));

  const auto find_model = [&] {
    std::shared_ptr<ServedModel> model = resources.store.find(request.model, request.version);
    model->require_kind(ModelKind::Tensors);
    return model;
  };
  const auto start = [&](const std::shared_ptr<ServedModel>& model,
                         const std::shared_ptr<Sequences::Sequence>& sequence) {
    if (!request.version.empty() && request.version != model->version()) {
      fail("the sequence runs on version {}, and not on {}", model->version(),
           quote(request.version));
    }
    const int priority = priority_in(parameters, model->config());
    const std::shared_ptr<Inference> inference(
        new Inference{{model, arrived, priority}, std::move(request), sequence, std::move(done)});
    submit(exchange, inference, options);
  };
  if (const std::optional<Sequences::Step> step = step_in(parameters)) {
    resources.sequences.advance(std::string(request.model), *step, find_model,
                                [&](const auto& sequence) { start(sequence->model, sequence); });
  } else {
    start(find_model(), nullptr);
  }
}

}  // namespace stagewise::serve::kserve
