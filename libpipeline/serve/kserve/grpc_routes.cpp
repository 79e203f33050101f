// Which gRPC method asks for what.

#include "libpipeline/serve/kserve/descriptions.hpp"
#include "libpipeline/serve/kserve/messages.hpp"
#include "libpipeline/serve/kserve/routes.hpp"

namespace stagewise::serve::kserve {
namespace {

using inference::ModelRequest;

/// From the bytes of a request to those of its response.
using Method = std::string (*)(Resources&, std::string_view);

std::string health(bool is_good) {
  inference::HealthResponse response;
  response.set_ready(is_good);
  return response.SerializeAsString();
}

std::shared_ptr<ServedModel> model_named(const Resources& resources, std::string_view bytes) {
  const auto request = parse_message<ModelRequest>(bytes);
  return resources.store.find(request.name(), request.version());
}

std::string model_ready(Resources& resources, std::string_view bytes) try {
  return health(model_named(resources, bytes)->is_ready());
} catch (const Refusal& refusal) {
  if (refusal.status() != Status::NotFound) {
    throw;
  }
  return health(false);
}

/// The name of the model to load or to unload.
std::string model_to_control(std::string_view bytes) {
  const auto request = parse_message<inference::RepositoryModelRequest>(bytes);
  for (const auto& parameter : request.parameters()) {
    // With the others, a client could send a model or its configuration.
    if (parameter.first != "unload_dependents") {
      fail("the parameter {} is not supported by this server", quote(parameter.first));
    }
  }
  return request.model_name();
}

const std::map<std::string_view, Method>& methods() {
  static const std::map<std::string_view, Method> all{
      {"ServerLive", [](Resources&, std::string_view) { return health(true); }},
      {"ServerReady", [](Resources& resources,
                         std::string_view) { return health(why_not_ready(resources).empty()); }},
      {"ModelReady", model_ready},
      {"ServerMetadata",
       [](Resources&, std::string_view) {
         return serialise_json(server_metadata(), inference::ServerMetadataResponse());
       }},
      {"ModelMetadata",
       [](Resources& resources, std::string_view bytes) {
         return serialise_json(model_metadata(resources, *model_named(resources, bytes)),
                               inference::ModelMetadataResponse());
       }},
      {"ModelConfig",
       [](Resources& resources, std::string_view bytes) {
         return serialise_json(
             {{"config", model_config(resources, *model_named(resources, bytes))}},
             inference::ModelConfigResponse());
       }},
      {"ModelStatistics",
       [](Resources& resources, std::string_view bytes) {
         const auto request = parse_message<ModelRequest>(bytes);
         return serialise_json(model_statistics(resources, request.name(), request.version()),
                               inference::ModelStatisticsResponse());
       }},
      {"RepositoryIndex",
       [](Resources& resources, std::string_view bytes) {
         const auto request = parse_message<inference::RepositoryIndexRequest>(bytes);
         return serialise_json({{"models", repository_index(resources, request.ready())}},
                               inference::RepositoryIndexResponse());
       }},
      {"RepositoryModelLoad",
       [](Resources& resources, std::string_view bytes) {
         resources.store.load(model_to_control(bytes));
         return std::string();
       }},
      {"RepositoryModelUnload", [](Resources& resources, std::string_view bytes) {
         resources.store.unload(model_to_control(bytes));
         return std::string();
       }}};
  return all;
}

}  // namespace

GrpcReader open_grpc(Resources& resources, const std::shared_ptr<GrpcCall>& call) {
  constexpr std::string_view service = "/inference.GRPCInferenceService/";
  const std::string_view path = call->head().path;
  const std::string_view name = path.starts_with(service) ? path.substr(service.size()) : "";
  if (name == "ModelInfer") {
    return open_infer(resources, call);
  }
  if (name == "ModelStreamInfer") {
    return open_stream_infer(resources, call);
  }
  const auto method = methods().find(name);
  if (method == methods().end()) {
    call->head().refuse_path();
  }
  const auto queue =
      name.starts_with("RepositoryModel") ? &Resources::control : &Resources::inspect;
  return {[&resources, call, queue, answer = method->second](Body body) {
    (resources.*queue)(*call, [&resources, call, answer, body = std::move(body)]() mutable {
      resources.traffic.inflate(body);
      call->send(answer(resources, body.bytes), true);
    });
  }};
}

}  // namespace stagewise::serve::kserve
