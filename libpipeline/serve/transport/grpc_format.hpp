#pragma once

#include "libpipeline/serve/transport/traffic.hpp"

/// What gRPC adds to HTTP/2: a prefix before each message, a timeout, and a status at the end.
namespace stagewise::serve {

using Metadata = std::vector<std::pair<std::string_view, std::string>>;

/// The trailers of a call that has succeeded, or has been refused.
Metadata trailers_for(const std::optional<Refusal>& refusal);

/// From a `grpc-timeout`, such as "500m". Nothing if it is empty.
std::optional<Clock::duration> parse_grpc_timeout(std::string_view text);

std::string with_prefix(std::string_view message);

/// Finds the messages in the bytes of a call.
class MessageReader {
 public:
  /// `coding` is that of the messages which say that they are compressed.
  MessageReader(const Traffic& traffic, std::string coding)
      : traffic_(traffic), coding_(std::move(coding)) {}

  /// Takes bytes from the front, until they run out or make a message whole. Throws as soon as a
  /// prefix claims more than the limits allow.
  std::optional<Body> read(std::string_view& bytes);

  bool is_between_messages() const { return prefix_.empty(); }

 private:
  void begin_message();

  const Traffic& traffic_;
  std::string coding_;
  std::string prefix_;
  std::size_t size_ = 0;
  Body body_;
};

}  // namespace stagewise::serve
