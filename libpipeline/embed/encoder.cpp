#include "libpipeline/embed/encoder.hpp"

#include <algorithm>
#include <cmath>

#include "graph/base/mapped_file.hpp"
#include "libpipeline/embed/encoder_pipeline.hpp"
#include "libpipeline/embed/head.hpp"
#include "libpipeline/embed/text_reader.hpp"

namespace stagewise::embed {
namespace {

/// Whether two results differ by no more than rounding explains.
bool are_alike(const std::vector<float>& one, const std::vector<float>& other,
               Precision precision) {
  float scale = 1;
  for (const float value : one) {
    scale = std::max(scale, std::abs(value));
  }
  const float bound = scale * (precision == Precision::Float32 ? 1e-4F : 2e-2F);
  return std::ranges::equal(one, other,
                            [bound](float own, float its) { return std::abs(own - its) <= bound; });
}

}  // namespace

struct Encoder::Parts {
  Parts(const EncoderFolder& folder, Model model, const Options& options)
      : graph(with_context(naming(folder.model), [&] { return EncoderGraph(model, folder); })),
        reader(folder, graph.length),
        unpooled(folder.pools_prompt ? 0 : reader.prompt_tokens()),
        head(read_head(folder, graph)) {
    with_context(naming(folder.model), [&] {
      pipeline.emplace(model, graph, folder, reader.padding(), options);
      if (!passes_trial()) {
        graph.may_batch = false;
        pipeline.emplace(std::move(model), graph, folder, reader.padding(), options);
      }
    });
  }

  /// Runs a text, which tells the dimensions and finds most faults before the first request does.
  /// False if the pipeline batches, and padding changes that text's result in spite of the mask, as
  /// it does through a convolution or in a graph that takes the last column for the last token.
  bool passes_trial() {
    constexpr std::string_view words = "a short trial";
    const text::Encoding tokens =
        reader.read(words, graph.scores() ? std::optional(words) : std::nullopt);
    const auto run = [&](std::int64_t padding) {
      return EncoderPipeline::values_in(
          pipeline->pipeline().run(pipeline->request_for(tokens, unpooled, padding)));
    };
    const std::vector<float> plain = run(0);
    dimensions = std::ssize(head(plain));
    const std::int64_t room = reader.max_tokens() - std::ssize(tokens.tokens);
    return !pipeline->batches() ||
           (room > 0 && are_alike(plain, run(std::min<std::int64_t>(room, 4)),
                                  *pipeline->pipeline().options().precision));
  }

  EncoderGraph graph;
  TextReader reader;
  /// The tokens at the start of a text that the pooling leaves out.
  std::int64_t unpooled;
  Head head;
  std::int64_t dimensions = 0;
  std::optional<EncoderPipeline> pipeline;
};

Encoder::Encoder(const std::filesystem::path& folder, const Options& options) {
  if (!options.inputs.empty() || !options.outputs.empty()) {
    fail("an encoder runs whole, so it cannot be given inputs or outputs");
  }
  const EncoderFolder described(folder);
  Model model = with_context(naming(described.model), [&] { return read_model(described.model); });
  parts_ = std::make_unique<Parts>(described, std::move(model), options);
}

Encoder::Encoder(Encoder&& other) noexcept = default;
Encoder& Encoder::operator=(Encoder&& other) noexcept = default;
Encoder::~Encoder() = default;

Task Encoder::task() const {
  return parts_->graph.scores() ? Task::Reranking : Task::Embedding;
}

std::int64_t Encoder::max_tokens() const {
  return parts_->reader.max_tokens();
}

std::int64_t Encoder::dimensions() const {
  return parts_->dimensions;
}

Encoder::Input Encoder::prepare(std::string_view text, std::optional<std::string_view> pair) const {
  if (pair.has_value() != (task() == Task::Reranking)) {
    fail("{}", pair ? "an embedding model takes one text, and no pair"
                    : "a reranking model takes a query and a document");
  }
  const TextReader::Tokens tokens = parts_->reader.read(text, pair);
  const std::int64_t count = std::ssize(tokens.tokens);
  if (count <= parts_->unpooled) {
    fail("the text has no tokens");
  }
  return {parts_->pipeline->request_for(tokens, parts_->unpooled), count, tokens.is_truncated};
}

Pipeline& Encoder::pipeline() {
  return parts_->pipeline->pipeline();
}

std::vector<float> Encoder::result(const Tensors& outputs) const {
  std::vector<float> values = parts_->head(EncoderPipeline::values_in(outputs));
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    fail("the model gave an infinity or a NaN");
  }
  return values;
}

}  // namespace stagewise::embed
