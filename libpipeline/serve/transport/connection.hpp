#pragma once

#include <utility>  // Asio needs it first under GCC 12.
//
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/stream.hpp>

#include "libpipeline/serve/transport/protocol.hpp"

namespace stagewise::serve {

using Socket = boost::asio::ip::tcp::socket;

/// Moves bytes between a socket and a protocol. Only the socket's thread may use it.
class Connection : NonCopyable, public std::enable_shared_from_this<Connection> {
 public:
  /// `tls` is null for a plain connection. It counts in `traffic` until its protocol has ended.
  Connection(Socket socket, boost::asio::ssl::context* tls, Traffic& traffic);
  ~Connection() { close(); }

  /// `post` runs work on the socket's thread.
  void start(Scheme scheme, Handler& handler, const Post& post);
  /// As `Protocol::tick`. False once the connection has closed.
  bool tick(Clock::time_point now);
  void close();

 private:
  /// Starts whatever reading or writing the protocol now calls for.
  void pump();
  void read();
  void write();
  /// Closing a socket with unread bytes resets it, and the client could lose the last response.
  /// So this reads and drops what the client still sends, for a while.
  void linger();
  void end_protocol();

  Socket socket_;
  std::optional<boost::asio::ssl::stream<Socket&>> tls_;
  Traffic& traffic_;
  bool is_counted_ = true;
  bool is_surplus_;
  std::unique_ptr<Protocol> protocol_;
  /// For the handshake, and for lingering.
  std::optional<Clock::time_point> deadline_;

  /// Not initialised, so that a connection which is idle takes no memory for it.
  using Buffer = std::array<char, std::size_t{64} << 10>;
  std::unique_ptr<Buffer> input_ = std::make_unique_for_overwrite<Buffer>();
  bool is_reading_ = false;
  bool has_input_ended_ = false;

  /// Empty unless a write is under way.
  Body output_;
  std::size_t written_ = 0;
  Pace pace_;
};

}  // namespace stagewise::serve
