#pragma once

#include "graph/backend/value.hpp"
#include "graph/base/error.hpp"

/// Why the server does not answer a request as asked, in terms that each protocol can give.
namespace stagewise::serve {

/// The numbers are HTTP's.
enum class Status : std::uint16_t {
  Ok = 200,
  Invalid = 400,
  Unauthenticated = 401,
  Forbidden = 403,
  NotFound = 404,
  WrongMethod = 405,
  TooSlow = 408,
  TooLarge = 413,
  UnknownEncoding = 415,
  Overloaded = 429,
  HeaderTooLarge = 431,
  /// The client has hung up.
  Cancelled = 499,
  Internal = 500,
  Unimplemented = 501,
  Unavailable = 503,
  TimedOut = 504,
};

inline int number_of(Status status) {
  return static_cast<int>(status);
}

/// Whether the same request may succeed in a moment.
inline bool invites_retry(Status status) {
  return status == Status::Overloaded || status == Status::Unavailable;
}

class Refusal : public Error {
 public:
  /// The message may quote anything that a client has sent. It is kept as a short line of UTF-8.
  Refusal(Status status, std::string_view message, std::string parameter = "");
  explicit Refusal(const Failure& failure);

  Status status() const { return status_; }
  /// The field of the request that is at fault; empty if it is not one field.
  const std::string& parameter() const { return parameter_; }

 private:
  Status status_;
  std::string parameter_;
};

template <typename... Arguments>
[[noreturn]] void refuse(Status status, fmt::format_string<Arguments...> format,
                         Arguments&&... arguments) {
  throw Refusal(status, fmt::vformat(format, fmt::make_format_args(arguments...)));
}

/// The exception being handled. An `Error` that blames the request is `Invalid`.
Refusal current_refusal();

}  // namespace stagewise::serve
