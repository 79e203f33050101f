#pragma once

#include "libpipeline/io/json.hpp"
#include "libpipeline/serve/models/resources.hpp"

/// KServe's answers about the server and its models, as the JSON that HTTP carries. gRPC's messages
/// have the same fields. These may wait, so they are for `Resources::inspect`.
namespace stagewise::serve::kserve {

/// Why the server should get no traffic; empty if it should.
std::string why_not_ready(const Resources& resources);

io::Json server_metadata();
io::Json model_metadata(const Resources& resources, ServedModel& model);
io::Json model_config(const Resources& resources, ServedModel& model);
/// With no name, of all models; with no version, of all that are in service.
io::Json model_statistics(const Resources& resources, const std::string& name,
                          const std::string& version);
io::Json repository_index(const Resources& resources, bool only_ready);

}  // namespace stagewise::serve::kserve
