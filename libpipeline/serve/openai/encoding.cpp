// Embedding and reranking. Each text is a request of its own to the encoder, which so can batch
// those of a like length from all clients.

#include <algorithm>
#include <numeric>

#include "libpipeline/api/pipeline_state.hpp"
#include "libpipeline/serve/base/json_writer.hpp"
#include "libpipeline/serve/openai/routes.hpp"

namespace stagewise::serve::openai {
namespace {

using Vectors = std::vector<std::vector<float>>;
using Input = embed::Encoder::Input;

/// So many texts take one place in their model's queue.
constexpr std::size_t texts_a_place = 32;

/// The texts of one request, on their way through the encoder.
class Encoding : public std::enable_shared_from_this<Encoding> {
 public:
  /// Gives the response's body from the encoder's results and the number of tokens.
  using Write = std::function<std::string(const Request&, const Vectors&, std::int64_t)>;

  Encoding(Request request, std::size_t count, Write write)
      : request_(std::move(request)),
        job_(request_.model, request_.exchange->head().arrived, request_.priority,
             (count + texts_a_place - 1) / texts_a_place),
        write_(std::move(write)),
        results_(count) {}

  /// `prepare` gives the input of each number. If it throws for any, none starts.
  void start(const std::function<Input(std::size_t)>& prepare) {
    std::vector<Input> inputs;
    while (inputs.size() < results_.size()) {
      tokens_ += inputs.emplace_back(prepare(inputs.size())).tokens;
    }
    const RequestOptions options{.stop = request_.exchange->hang_up(),
                                 .when_full = WhenFull::Enqueue,
                                 .order = Order::Completion,
                                 .priority = request_.priority};
    // Neighbours of a like length make full batches with little padding.
    std::vector<std::size_t> order(inputs.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](std::size_t index) { return inputs[index].tokens; });
    PipelineState& pipeline = PipelineState::of(request_.model->pipeline());
    for (const std::size_t index : order) {
      const auto callback = [self = shared_from_this(), index](const Outcome& outcome) {
        self->take(index, outcome);
      };
      pipeline.submit(std::move(inputs[index].tensors), options,
                      pipeline.entrance.calling(callback, options.priority),
                      {.label = request_.exchange->head().id});
    }
  }

 private:
  // A pipeline's callbacks run one at a time. A refusal hangs up, which stops the other texts.
  void take(std::size_t index, const Outcome& outcome) try {
    if (const auto* const failure = std::get_if<Failure>(&outcome)) {
      throw Refusal(*failure);
    }
    results_[index] = request_.model->encoder().result(std::get<Tensors>(outcome));
    if (++done_ == results_.size()) {
      job_.end(Status::Ok, done_);
      request_.resources.code(
          *request_.exchange, done_ * results_[0].size() * sizeof(float),
          [self = shared_from_this()] {
            self->request_.exchange->respond(
                {.body = self->write_(self->request_, self->results_, self->tokens_)});
          });
    }
  } catch (...) {
    if (!std::exchange(has_failed_, true)) {
      const Refusal refusal = current_refusal();
      job_.end(refusal.status());
      request_.exchange->refuse(refusal);
    }
  }

  Request request_;
  Job job_;
  Write write_;
  Vectors results_;
  std::int64_t tokens_ = 0;
  std::size_t done_ = 0;
  bool has_failed_ = false;
};

/// A list of texts, each of which `text_of` reads.
std::vector<std::string> texts_in(Fields& fields, const std::string& key, const auto& text_of) {
  const Json& given = fields.required(key);
  if (!given.is_array()) {
    return {text_of(given)};
  }
  if (given.empty() || (given.size() > most_texts && !given[0].is_number())) {
    fields.refuse(key, fmt::format("must have from 1 to {} texts", most_texts));
  }
  return mapped(given, text_of);
}

/// Reads whether a text that is too long is to be cut.
bool truncates(Fields& fields, const embed::Encoder& encoder, bool by_default) {
  // vLLM's name for it has the length too, where -1 is the model's own.
  fields.allow_only("truncate_prompt_tokens", {-1, encoder.max_tokens()});
  by_default = by_default || fields.find("truncate_prompt_tokens") != nullptr;
  return fields.flag("truncate").value_or(fields.flag("truncation").value_or(by_default));
}

Input checked(Input input, bool may_be_cut, Fields& fields, const std::string& key,
              std::size_t index) {
  if (input.is_truncated && !may_be_cut) {
    fields.refuse(key, fmt::format(R"(has a text, number {}, of more than the model's {} tokens; )"
                                   R"(shorten it, or ask for that with "truncate": true)",
                                   index, input.tokens));
  }
  return input;
}

/// The object's text, open for more fields.
std::string opened(const Json& object) {
  std::string text = io::to_text(object);
  text.back() = ',';
  return text;
}

std::string write_embeddings(bool is_base64, const Request& request, const Vectors& vectors,
                             std::int64_t tokens) {
  Json heading = request.heading("list");
  heading["usage"] = {{"prompt_tokens", tokens}, {"total_tokens", tokens}};
  std::string text = opened(heading) + R"("data":[)";
  for (std::size_t index = 0; index < vectors.size(); ++index) {
    text += fmt::format(R"({}{{"object":"embedding","index":{},"embedding":)", index > 0 ? "," : "",
                        index);
    const Tensor vector = Tensor::of({std::ssize(vectors[index])}, vectors[index]);
    if (is_base64) {
      text += '"' + base64_of(vector.bytes()) + '"';
    } else {
      append_elements(text, vector);
    }
    text += '}';
  }
  return text + "]}";
}

/// `documents` is empty unless they are to be sent back.
std::string write_ranking(const std::vector<std::string>& documents, std::size_t wanted,
                          const Request& request, const Vectors& scores, std::int64_t tokens) {
  std::vector<std::size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t one) { return scores[one][0]; });
  order.resize(std::min(order.size(), wanted));
  Json response = request.heading("list");
  response["id"] = request.exchange->head().id;
  response["usage"] = {{"prompt_tokens", tokens}, {"total_tokens", tokens}};
  response["results"] = mapped(order, [&](std::size_t index) {
    Json result{{"index", index}, {"relevance_score", scores[index][0]}};
    if (!documents.empty()) {
      result["document"]["text"] = documents[index];
    }
    return result;
  });
  return io::to_text(response);
}

}  // namespace

void embed_texts(Request request, Fields& fields) {
  const embed::Encoder& encoder = request.model->encoder();
  const std::vector<std::string> texts = texts_in(fields, "input", [&](const Json& text) {
    if (text.is_number() || text.is_array()) {
      fields.refuse("input",
                    "has token ids, which would be another tokenizer's; send text. LangChain's "
                    "OpenAIEmbeddings does so with check_embedding_ctx_length=False");
    }
    if (!text.is_string()) {
      fields.refuse("input", "must be a string or a list of strings");
    }
    return text.get<std::string>();
  });
  fields.allow_only("encoding_format", {"float", "base64"});
  fields.allow_only("dimensions", {encoder.dimensions()});
  const bool may_be_cut = truncates(fields, encoder, false);
  fields.refuse_others();
  const auto write = std::bind_front(write_embeddings, fields.text("encoding_format") == "base64");
  std::make_shared<Encoding>(std::move(request), texts.size(), write)
      ->start([&](std::size_t index) {
        return checked(encoder.prepare(texts[index]), may_be_cut, fields, "input", index);
      });
}

void rerank(Request request, Fields& fields) {
  const embed::Encoder& encoder = request.model->encoder();
  const std::string query = fields.required_text("query");
  const std::vector<std::string> documents = texts_in(fields, "documents", [&](const Json& one) {
    const Json& text = one.is_object() && one.contains("text") ? one["text"] : one;
    if (!text.is_string()) {
      fields.refuse("documents", R"(must be a list of strings, or of objects with a "text")");
    }
    return text.get<std::string>();
  });
  const std::size_t wanted = fields.integer("top_n", 1).value_or(INT64_MAX);
  const bool sends_documents = fields.flag("return_documents").value_or(true);
  fields.integer("max_tokens_per_doc", encoder.max_tokens());
  fields.allow_only("max_chunks_per_doc", {1});
  fields.allow_only("rank_fields", {Json::array({"text"})});
  const bool may_be_cut = truncates(fields, encoder, true);
  fields.refuse_others();
  const auto write = std::bind_front(
      write_ranking, sends_documents ? documents : std::vector<std::string>(), wanted);
  std::make_shared<Encoding>(std::move(request), documents.size(), write)
      ->start([&](std::size_t index) {
        return checked(encoder.prepare(query, documents[index]), may_be_cut, fields, "documents",
                       index);
      });
}

}  // namespace stagewise::serve::openai
