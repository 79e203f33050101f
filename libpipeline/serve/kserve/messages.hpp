#pragma once

#include "libpipeline/io/json.hpp"
#include "libpipeline/serve/kserve/service.pb.h"

/// Between the bytes of gRPC's messages and protobuf's classes.
namespace stagewise::serve::kserve {

/// Throws for bytes that are no such message, or that have more than `most_values` fields.
void parse_message(std::string_view bytes, google::protobuf::Message& message);

template <typename Message>
Message parse_message(std::string_view bytes) {
  Message message;
  parse_message(bytes, message);
  return message;
}

/// The bytes of a message of that type, with the fields that the JSON gives.
std::string serialise_json(const io::Json& json, google::protobuf::Message&& message);

}  // namespace stagewise::serve::kserve
