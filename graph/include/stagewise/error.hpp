#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

/// The exception that all of Stagewise throws.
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

/// Where the cause of an error lies.
enum class Fault : std::uint8_t {
  /// In what was asked for: a model, an input, a function, an option or a deadline. The same
  /// request would fail on any machine.
  Request,
  /// In what runs it: memory, threads, a disk, a device or a worker. Another try may succeed.
  Runtime,
};

/// The one exception type. Its message names the cause and where it arose, for example
/// `stage 2, Conv "layer3.conv1": input has 64 channels, the weights expect 128`.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, ErrorKind kind = ErrorKind::Failed,
                 Fault fault = Fault::Request)
      : std::runtime_error(message), kind_(kind), fault_(fault) {}

  ErrorKind kind() const { return kind_; }
  Fault fault() const { return fault_; }

 private:
  ErrorKind kind_;
  Fault fault_;
};

}  // namespace stagewise
