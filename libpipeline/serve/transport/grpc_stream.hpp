#pragma once

#include <nghttp2/nghttp2.h>

#include <deque>

#include "libpipeline/serve/transport/grpc_format.hpp"
#include "libpipeline/serve/transport/protocol.hpp"

namespace stagewise::serve {

/// A gRPC call as one stream of an HTTP/2 session. All but the virtual functions are for the
/// connection's thread.
class GrpcStream : public GrpcCall {
 public:
  GrpcStream(const Protocol::Context& context, nghttp2_session* session, std::int32_t stream);

  void send(std::optional<std::string> message, bool is_last) override;
  void refuse(const Refusal& refusal) override;

  void add_header(std::string_view name, std::string_view value);
  /// The headers are all there.
  void open();
  void receive(std::string_view bytes);
  void end_input();
  /// False if the whole connection has to go.
  bool tick(Clock::time_point now);
  /// The stream has gone, whether or not the call had ended.
  void close();

 private:
  void stop_reading(const std::optional<Refusal>& reason);
  void queue(std::string framed, bool is_last, const std::optional<Refusal>& refusal);
  /// nghttp2 calls it whenever the client's window has room for more of the response.
  static ssize_t provide(nghttp2_session* session, std::int32_t stream, std::uint8_t* room,
                         std::size_t size, std::uint32_t* flags, nghttp2_data_source* source,
                         void* connection);
  std::size_t fill(std::span<std::uint8_t> room);

  // These are the connection's, so nothing uses them after `close`.
  const Protocol::Context& context_;
  nghttp2_session* session_;
  std::int32_t stream_;

  std::size_t head_bytes_ = 0;
  bool has_head_ = false;
  /// Absent unless more messages are wanted.
  std::optional<MessageReader> messages_;
  GrpcReader reader_;
  Pace receiving_;

  std::deque<Body> outbox_;
  std::size_t sent_of_first_ = 0;
  Pace sending_;
  bool has_responded_ = false;
  bool has_ended_ = false;
  bool has_sent_status_ = false;
  std::optional<Refusal> outcome_;
};

}  // namespace stagewise::serve
