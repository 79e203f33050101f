#include "actors/net/address.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>

#include "graph/base/error.hpp"
#include "graph/base/text.hpp"

namespace stagewise::cluster {

Address Address::parse(std::string_view text) {
  const std::string_view whole = trimmed(text);
  const std::size_t colon = whole.rfind(':');
  const std::string digits(whole.substr(colon + 1));
  std::string_view host = colon == std::string_view::npos ? "" : whole.substr(0, colon);
  const bool is_bracketed = host.starts_with('[') && host.ends_with(']');
  host = is_bracketed ? host.substr(1, host.size() - 2) : host;

  Address address;
  const char* const end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, address.port);
  const auto is_allowed = [&](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '.' || letter == '-' || letter == '_' ||
           (letter == ':' && is_bracketed);
  };
  if (error != std::errc() || stop != end || !std::ranges::all_of(host, is_allowed)) {
    fail("{} is not HOST:PORT, with a port up to 65535", quote(text));
  }
  address.host = lower_case(host);
  if (address.host.empty() || address.host == "localhost") {
    address.host = "127.0.0.1";
  }
  return address;
}

bool Address::is_loopback() const {
  in_addr four{};
  in6_addr six{};
  return (inet_pton(AF_INET, host.c_str(), &four) == 1 && ntohl(four.s_addr) >> 24 == 127) ||
         (inet_pton(AF_INET6, host.c_str(), &six) == 1 && IN6_IS_ADDR_LOOPBACK(&six));
}

bool Address::is_numeric() const {
  in6_addr either{};
  return inet_pton(AF_INET, host.c_str(), &either) == 1 ||
         inet_pton(AF_INET6, host.c_str(), &either) == 1;
}

std::string Address::text() const {
  return host.find(':') != std::string::npos ? fmt::format("[{}]:{}", host, port)
                                             : fmt::format("{}:{}", host, port);
}

}  // namespace stagewise::cluster
