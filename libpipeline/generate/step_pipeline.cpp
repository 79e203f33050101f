#include "libpipeline/generate/step_pipeline.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "actors/threads/control_groups.hpp"
#include "libpipeline/api/load.hpp"
#include "libpipeline/compile/backend_registry.hpp"
#include "libpipeline/core/options.hpp"
#include "libpipeline/remote/workers.hpp"

namespace stagewise::generate {
namespace {

/// [1, records, their words]
template <typename Record>
Tensor words_of(const std::vector<Record>& records) {
  Tensor words = allocate_tensor(ElementType::Int64,
                                 {1, std::ssize(records), sizeof(Record) / sizeof(std::int64_t)});
  std::ranges::copy(std::as_bytes(std::span(records)), words.bytes().begin());
  return words;
}

Tensor row_of(const Integers& numbers) {
  return Tensor::of({1, std::ssize(numbers)}, numbers);
}

/// The free memory of each host that stages may go to.
Integers memory_of_hosts(const cluster::Cluster* workers) {
  Integers memory;
  for (const cluster::HostState& host :
       workers != nullptr ? workers->hosts() : cluster::HostStates()) {
    if (host.profile.is_known && host.profile.name != cluster::coordinator_name) {
      memory.push_back(host.memory_bytes);
    }
  }
  return memory.empty() ? Integers{free_memory()} : memory;
}

}  // namespace

StepPipeline::StepPipeline(const std::filesystem::path& file, const LanguageOptions& language,
                           Options options) {
  if (!options.plan.empty() || !options.inputs.empty() || !options.outputs.empty()) {
    fail("a language model runs whole, and takes stages or cuts but no saved plan");
  }
  check_executor_options(options);
  Cutting cutting = cutting_of(file, options);
  const Backends backends = backends_for(cutting.cuts, !options.workers.empty());
  state_ = std::make_shared<PipelineState>(options, file.filename());
  const Integers memory = memory_of_hosts(state_->workers.get());
  pipeline_ = with_context(naming(file), [&] {
    StepGraph graph(read_model(file).graph, language.context, language.cache_type);
    vocabulary_ = graph.vocabulary();
    page_bytes_ = graph.page_bytes();
    size_cache(language, std::reduce(memory.begin(), memory.end()));
    CutOptions& cuts = cutting.cuts;
    if (cuts.stages == 0 && cuts.cuts.empty()) {
      cuts.stages = cuts.spread = std::min(std::ssize(memory), graph.layers());
    }
    const std::int64_t runners = state_->workers ? std::ssize(memory) : threads_in(options);
    depth_ = options.in_flight > 0 ? options.in_flight
                                   : std::min(static_cast<std::int64_t>(cuts.spread), runners);
    return open_model(state_, file, {std::move(graph).with_pages(pages_)}, backends, cuts);
  });
}

void StepPipeline::size_cache(const LanguageOptions& language, std::int64_t memory) {
  const std::int64_t usual =
      std::min(16 * ceil_divide(language.context, page_tokens), memory / 4 / page_bytes_);
  pages_ =
      std::min(language.cache_bytes > 0 ? language.cache_bytes / page_bytes_ : usual, most_pages);
  if (pages_ < 1) {
    fail("the cache has no room for one page, which takes {} bytes for {} tokens", page_bytes_,
         page_tokens);
  }
}

std::uint64_t StepPipeline::replays() const {
  return state_->workers ? state_->workers->replays() : 0;
}

void StepPipeline::submit(const Step& step, Receiver receiver) {
  // Each set of sizes gets a schedule of its own, so this list comes in few lengths.
  Integers history = step.history;
  history.resize(std::bit_ceil(history.size()));
  Tensors inputs{{port::places, words_of(step.places)},
                 {port::picks, row_of(step.picks)},
                 {port::draws, words_of(step.draws)},
                 {port::history, Tensor::of({std::ssize(history)}, history)}};
  for (const TensorInfo& input : state_->signature.inputs) {
    if (input.name == port::tokens) {
      inputs[input.name] = converted(row_of(step.tokens), input.type);
    } else if (input.name == port::positions) {
      inputs[input.name] = converted(row_of(mapped(step.places, &Place::position)), input.type);
    }
  }
  state_->submit(
      std::move(inputs),
      {.stop = stopper_.get_token(), .when_full = WhenFull::Enqueue, .priority = step.priority},
      std::move(receiver));
}

}  // namespace stagewise::generate
