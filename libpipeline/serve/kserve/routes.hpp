#pragma once

#include "libpipeline/serve/models/resources.hpp"

/// KServe's inference protocol, version 2, with Triton's extensions. See docs/serving-kserve.md.
namespace stagewise::serve::kserve {

/// `path` is the decoded one, and begins with /v2.
void serve_http(Resources& resources, const std::shared_ptr<HttpExchange>& exchange,
                const std::string& path, Body body);

/// An inference over HTTP, in JSON or with binary tensors after the JSON.
void infer_http(Resources& resources, const std::shared_ptr<HttpExchange>& exchange,
                const std::string& model, const std::string& version, Body body);

GrpcReader open_grpc(Resources& resources, const std::shared_ptr<GrpcCall>& call);

/// One inference over gRPC, and a stream of them.
GrpcReader open_infer(Resources& resources, const std::shared_ptr<GrpcCall>& call);
GrpcReader open_stream_infer(Resources& resources, const std::shared_ptr<GrpcCall>& call);

}  // namespace stagewise::serve::kserve
