#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace stagewise {

enum class ErrorKind : std::uint8_t {
  /// Something is wrong with a model, an input or a function.
  Failed,
  /// The pipeline was full, and the request was not taken.
  Full,
  /// The pipeline, stream or queue takes no more requests.
  Closed,
  /// The request made way for a newer one.
  Dropped,
  Cancelled,
  /// The request's deadline passed.
  TimedOut,
};

/// The one exception type. Its message names the cause and where it arose, for example
/// `stage 2, Conv "layer3.conv1": input has 64 channels, the weights expect 128`.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, ErrorKind kind = ErrorKind::Failed)
      : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace stagewise
