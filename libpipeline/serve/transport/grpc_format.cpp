#include "libpipeline/serve/transport/grpc_format.hpp"

#include <charconv>

namespace stagewise::serve {
namespace {

/// A byte that says whether the message is compressed, and its size with the high byte first.
constexpr std::size_t prefix_bytes = 5;

int grpc_code_of(Status status) {
  switch (status) {
    case Status::Ok:
      return 0;
    case Status::Cancelled:
      return 1;
    case Status::Invalid:
      return 3;  // INVALID_ARGUMENT
    case Status::TooSlow:
    case Status::TimedOut:
      return 4;  // DEADLINE_EXCEEDED
    case Status::NotFound:
      return 5;
    case Status::Forbidden:
      return 7;  // PERMISSION_DENIED
    case Status::TooLarge:
    case Status::HeaderTooLarge:
      return 8;  // RESOURCE_EXHAUSTED
    case Status::WrongMethod:
    case Status::UnknownEncoding:
    case Status::Unimplemented:
      return 12;
    case Status::Overloaded:
    case Status::Unavailable:
      return 14;
    case Status::Unauthenticated:
      return 16;
    case Status::Internal:
      break;
  }
  return 13;
}

std::string percent_encoded(std::string_view text) {
  // Clients refuse trailers of more than 8 KiB.
  constexpr std::size_t longest = 4096;
  std::string encoded;
  for (const unsigned char byte : text) {
    encoded += byte >= ' ' && byte <= '~' && byte != '%' ? std::string(1, static_cast<char>(byte))
                                                         : fmt::format("%{:02X}", byte);
    if (encoded.size() > longest) {
      break;
    }
  }
  return encoded;
}

}  // namespace

Metadata trailers_for(const std::optional<Refusal>& refusal) {
  if (!refusal) {
    return {{"grpc-status", "0"}};
  }
  Metadata trailers{{"grpc-status", std::to_string(grpc_code_of(refusal->status()))},
                    {"grpc-message", percent_encoded(refusal->what())}};
  if (invites_retry(refusal->status())) {
    trailers.emplace_back("grpc-retry-pushback-ms", "1000");
  }
  return trailers;
}

std::optional<Clock::duration> parse_grpc_timeout(std::string_view text) {
  if (text.empty()) {
    return std::nullopt;
  }
  static const std::map<char, double> unit_seconds{{'H', 3600}, {'M', 60},   {'S', 1},
                                                   {'m', 1e-3}, {'u', 1e-6}, {'n', 1e-9}};
  std::uint32_t count = 0;
  const auto [end, error] = std::from_chars(&text.front(), &text.back(), count);
  if (error != std::errc() || end != &text.back() || !unit_seconds.contains(text.back())) {
    fail("the grpc-timeout {} is not a number and a unit", quote(text));
  }
  return std::chrono::duration_cast<Clock::duration>(std::min<std::chrono::duration<double>>(
      std::chrono::duration<double>(count * unit_seconds.at(text.back())), longest_timeout));
}

std::string with_prefix(std::string_view message) {
  std::string framed(1, '\0');
  for (int shift = 24; shift >= 0; shift -= 8) {
    framed += static_cast<char>(message.size() >> shift);
  }
  return std::move(framed.append(message));
}

std::optional<Body> MessageReader::read(std::string_view& bytes) {
  const auto move_into = [&bytes](std::string& target, std::size_t size) {
    const std::string_view part = bytes.substr(0, size - target.size());
    target += part;
    bytes.remove_prefix(part.size());
    return target.size() == size;
  };
  if (prefix_.size() < prefix_bytes) {
    if (!move_into(prefix_, prefix_bytes)) {
      return std::nullopt;
    }
    begin_message();
  }
  const bool is_whole = move_into(body_.bytes, size_);
  traffic_.recharge(body_);
  if (!is_whole) {
    return std::nullopt;
  }
  prefix_.clear();
  return std::exchange(body_, {});
}

void MessageReader::begin_message() {
  if (prefix_[0] != 0 && (prefix_[0] != 1 || coding_.empty())) {
    fail("a message says that it is compressed, but the call names no grpc-encoding");
  }
  size_ = 0;
  for (const unsigned char byte : prefix_.substr(1)) {
    size_ = size_ << 8 | byte;
  }
  traffic_.require_room(size_);
  body_.coding = prefix_[0] != 0 ? coding_ : "";
  body_.bytes.reserve(size_);
}

}  // namespace stagewise::serve
