#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include <stagewise/error.hpp>
#include <stagewise/tensor.hpp>

/// What a caller may ask of one request: its stream, order, deadline and outputs.
namespace stagewise {

class Stream;

/// What a submission does when the pipeline is at its bound on requests or on bytes.
enum class WhenFull : std::uint8_t {
  Wait,
  /// It throws an `Error` of kind `Full`.
  Refuse,
  /// It returns at once, and the request starts when there is room. Of the requests that were
  /// submitted this way and that no stage has begun, the oldest ends as `Dropped`.
  DropOldest,
  /// It returns at once, and the request starts when there is room. Nothing bounds how many wait
  /// like this, so it is for a thread that must not block, such as an event loop's.
  Enqueue,
};

enum class Order : std::uint8_t { Submission, Completion };

struct RequestOptions {
  /// The outputs to compute; if empty, all. Stages that none of them needs do not run.
  std::vector<std::string> outputs = {};
  /// Buffers for some outputs, which then are these tensors. Each must have its output's type and
  /// shape and overlap no input. Leave them alone until the request has ended; after an error their
  /// elements are unspecified.
  Tensors into = {};
  /// Then the request ends as `TimedOut`, even while a stage is busy with it.
  std::optional<std::chrono::steady_clock::time_point> deadline = {};
  /// A stop on its source ends the request as `Cancelled`, likewise. One source may serve many.
  std::stop_token stop = {};
  WhenFull when_full = WhenFull::Wait;
  /// Whether its future or callback waits for those of its stream's earlier requests. One that is
  /// dropped, cancelled or timed out never waits.
  Order order = Order::Submission;
  /// The stream that it belongs to, if any.
  Stream* stream = nullptr;
  /// A higher one goes first wherever requests wait, and its result waits for none of another
  /// priority. Stages with state or `in_order` still see a stream's requests as they were
  /// submitted.
  int priority = 0;
};

/// How a request ended.
struct Result {
  /// Empty after an error.
  Tensors outputs;
  std::optional<Error> error;
};

using Callback = std::function<void(Result)>;

}  // namespace stagewise
