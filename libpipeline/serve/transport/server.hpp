#pragma once

#include <filesystem>

#include "actors/net/address.hpp"
#include "libpipeline/serve/transport/traffic.hpp"

namespace stagewise::serve {

/// In PEM. Without them, connections are plain.
struct TlsFiles {
  std::filesystem::path certificate;
  std::filesystem::path key;
};

/// The sockets and the threads of a server. Each connection stays on one thread, which moves bytes
/// between its socket and its `Protocol`.
class Server : NonCopyable {
 public:
  /// `traffic` must outlive it. Throws for TLS files that are wrong.
  Server(Traffic& traffic, const TlsFiles& tls);
  ~Server();

  /// Opens a port, and returns the address with the port that it got. The handler must live until
  /// `stop`.
  cluster::Address listen(const cluster::Address& address, Scheme scheme, Handler& handler);

  /// Closes the ports. The connections close as their requests end, which `Traffic` shows.
  void drain();
  /// Closes everything at once.
  void stop();

 private:
  class Sockets;

  std::unique_ptr<Sockets> sockets_;
};

}  // namespace stagewise::serve
