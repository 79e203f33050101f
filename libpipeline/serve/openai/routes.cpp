#include "libpipeline/serve/openai/routes.hpp"

#include <algorithm>
#include <array>

namespace stagewise::serve::openai {
namespace {

struct Route {
  std::string_view path;
  ModelKind kind;
  void (*start)(Request, Fields&);
};

constexpr std::string_view second_rerank_path = "/v2/rerank";  // Cohere's newer client asks there.

constexpr auto routes = std::to_array<Route>({
    {"/v1/chat/completions", ModelKind::Language, complete_chat},
    {"/v1/completions", ModelKind::Language, complete_text},
    {"/v1/embeddings", ModelKind::Embedding, embed_texts},
    {"/v1/rerank", ModelKind::Reranking, rerank},
    {second_rerank_path, ModelKind::Reranking, rerank},
});

Json describe(const ServedModel& model) {
  return {{"id", model.name()},
          {"object", "model"},
          {"created", unix_seconds(model.loaded_at())},
          {"owned_by", "stagewise"},
          {"model_version", model.version()}};
}

Json list_models(const ModelStore& store) {
  Json models = Json::array();
  for (const auto& model : store.in_service()) {
    if (models.empty() || models.back()["id"] != model->name()) {
      models.push_back(describe(*model));
    }
  }
  return {{"object", "list"}, {"data", models}};
}

/// As in vLLM, a lower `priority` goes first. OpenAI's own tiers are -1 and 1 on that scale.
int priority_in(Fields& fields) {
  fields.allow_only("service_tier", {"auto", "default", "scale", "priority", "flex"});
  const std::string tier = fields.text("service_tier").value_or("");
  const int of_tier = tier == "priority" ? -1 : tier == "flex" ? 1 : 0;
  return -static_cast<int>(fields.integer("priority", -INT32_MAX, INT32_MAX).value_or(of_tier));
}

void start(const Route& route, Resources& resources, const std::shared_ptr<HttpExchange>& exchange,
           Body& body) {
  const Json json = parse_json(std::exchange(body.bytes, {}));
  Fields fields(json);
  std::shared_ptr<ServedModel> model = resources.store.find(fields.required_text("model"));
  model->require_kind(route.kind);
  fields.ignore({"user"});
  route.start({resources, exchange, std::move(model), priority_in(fields), std::move(body.charge)},
              fields);
}

}  // namespace

bool has_path(std::string_view path) {
  return path.starts_with("/v1/") || path == second_rerank_path;
}

std::string explain(const Refusal& refusal) {
  const Status status = refusal.status();
  const char* const type = status == Status::Overloaded ? "rate_limit_error"
                           : number_of(status) < 500    ? "invalid_request_error"
                                                        : "server_error";
  const Json code = status == Status::Unauthenticated ? Json("invalid_api_key")
                    : status == Status::NotFound && refusal.parameter() == "model"
                        ? Json("model_not_found")
                        : Json();
  const Json parameter = refusal.parameter().empty() ? Json() : Json(refusal.parameter());
  return io::to_text(
      {{"error",
        {{"message", refusal.what()}, {"type", type}, {"param", parameter}, {"code", code}}}});
}

void serve_http(Resources& resources, const std::shared_ptr<HttpExchange>& exchange,
                const std::string& path, Body body) {
  constexpr std::string_view one_model = "/v1/models/";
  if (path == "/v1/models" || path.starts_with(one_model)) {
    exchange->head().require_method("GET");
    exchange->respond(
        {.body = io::to_text(path.size() > one_model.size()
                                 ? describe(*resources.store.find(path.substr(one_model.size())))
                                 : list_models(resources.store))});
    return;
  }
  const auto* const route = std::ranges::find(routes, path, &Route::path);
  if (route == routes.end()) {
    exchange->head().refuse_path();
  }
  exchange->head().require_method("POST");
  const std::size_t size = body.bytes.size();
  resources.decode(*exchange, std::move(body), size, [route, &resources, exchange](Body& whole) {
    start(*route, resources, exchange, whole);
  });
}

Json Request::heading(std::string_view object) const {
  return {{"object", object}, {"model", model->name()}, {"model_version", model->version()}};
}

std::int64_t unix_seconds(std::chrono::system_clock::time_point time) {
  return std::chrono::duration_cast<std::chrono::seconds>(time.time_since_epoch()).count();
}

}  // namespace stagewise::serve::openai
