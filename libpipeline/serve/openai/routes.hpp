#pragma once

#include "libpipeline/serve/base/fields.hpp"
#include "libpipeline/serve/models/resources.hpp"

/// OpenAI's routes, and the one for reranking that Jina and Cohere have. See
/// docs/serving-openai.md.
namespace stagewise::serve::openai {

/// Whether the decoded path is one whose clients expect OpenAI's form of errors.
bool has_path(std::string_view path);
std::string explain(const Refusal& refusal);

void serve_http(Resources& resources, const std::shared_ptr<HttpExchange>& exchange,
                const std::string& path, Body body);

/// A request to one of the routes below, with what they all have in common read from it.
struct Request {
  /// The fields with which each response begins.
  Json heading(std::string_view object) const;

  Resources& resources;
  std::shared_ptr<HttpExchange> exchange;
  std::shared_ptr<ServedModel> model;
  int priority = 0;
  /// Hold it until the request has ended.
  Charge charge;
};

/// Each starts the work or throws, and answers later.
void complete_chat(Request request, Fields& fields);
void complete_text(Request request, Fields& fields);
void embed_texts(Request request, Fields& fields);
void rerank(Request request, Fields& fields);

std::int64_t unix_seconds(std::chrono::system_clock::time_point time);

}  // namespace stagewise::serve::openai
