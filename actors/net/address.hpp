#pragma once

#include <cstdint>
#include <string>
#include <string_view>

/// The address of a worker, as users write it.
namespace stagewise::cluster {

struct Address {
  /// Reads HOST:PORT or [IPV6]:PORT. A port alone, and "localhost", mean 127.0.0.1.
  static Address parse(std::string_view text);

  bool operator==(const Address&) const = default;

  /// By its spelling. No name is looked up, since it might lead elsewhere the next time.
  bool is_loopback() const;
  /// Whether the host is an IP address, and not a name.
  bool is_numeric() const;
  std::string text() const;

  std::string host;
  std::uint16_t port = 0;
};

}  // namespace stagewise::cluster
