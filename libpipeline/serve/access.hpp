#pragma once

#include <set>

#include "libpipeline/serve/transport/server.hpp"

/// Who may use a server's ports, or a worker's port for metrics.
namespace stagewise::serve {

struct AccessOptions {
  /// A file with a key on each line; empty for none.
  std::filesystem::path api_keys;
  /// The user knows that anybody who reaches the port may use it.
  bool is_open = false;
  TlsFiles tls;
};

class Access {
 public:
  /// Throws for a file without keys, and for an address beyond loopback that nothing guards.
  Access(const AccessOptions& options, const std::vector<cluster::Address>& addresses);

  /// Throws a `Refusal` unless the request has a key or needs none. Probes of health need none.
  void check(const Head& head) const;

 private:
  /// Comparing hashes tells a client nothing about a key by the time that it takes.
  std::set<std::string> key_hashes_;
};

}  // namespace stagewise::serve
