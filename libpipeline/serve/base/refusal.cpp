#include "libpipeline/serve/base/refusal.hpp"

#include "graph/base/text.hpp"

namespace stagewise::serve {
namespace {

std::string short_line(std::string_view message) {
  constexpr std::size_t end_bytes = 500;
  return message.size() <= 2 * end_bytes ? legible(message)
                                         : legible(message.substr(0, end_bytes)) + "…" +
                                               legible(message.substr(message.size() - end_bytes));
}

Status status_of(ErrorKind kind, Fault fault) {
  switch (kind) {
    case ErrorKind::Failed:
      return fault == Fault::Request ? Status::Invalid : Status::Unavailable;
    case ErrorKind::Full:
    case ErrorKind::Dropped:
      return Status::Overloaded;
    case ErrorKind::Closed:
      return Status::Unavailable;
    case ErrorKind::Cancelled:
      return Status::Cancelled;
    case ErrorKind::TimedOut:
      return Status::TimedOut;
  }
  return Status::Internal;
}

}  // namespace

Refusal::Refusal(Status status, std::string_view message, std::string parameter)
    : Error(short_line(message)), status_(status), parameter_(std::move(parameter)) {}

Refusal::Refusal(const Failure& failure)
    : Refusal(status_of(failure.kind, failure.fault), failure.message) {}

Refusal current_refusal() {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return refusal;
  } catch (const Error& error) {
    return {status_of(error.kind(), error.fault()), error.what()};
  } catch (...) {
    return {current_fault() == Fault::Runtime ? Status::Unavailable : Status::Internal,
            current_error_message()};
  }
}

}  // namespace stagewise::serve
