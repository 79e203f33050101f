#pragma once

#include <deque>
#include <future>
#include <memory>

#include <stagewise/plan_info.hpp>
#include <stagewise/request.hpp>

/// Ways of feeding a pipeline, which `Pipeline` opens. Once that is closed or gone, submitting
/// through them throws an `Error` of kind `Closed`, and their results can still be read.
namespace stagewise {

namespace detail {
struct Lane;
struct PipelineState;
class QueueState;
}  // namespace detail

/// Requests that hand their state on to each other, in the order of submission. Use one from one
/// thread at a time. Destroying it closes it; its requests in flight go on.
class Stream {
 public:
  Stream(Stream&& other) noexcept = default;
  Stream& operator=(Stream&& other) noexcept = default;

  /// As `Pipeline::submit`, with this as `options.stream`.
  std::future<Tensors> submit(Tensors inputs, RequestOptions options = {});

  /// Later requests start from the initial state again.
  void reset();
  void close() { lane_.reset(); }

 private:
  friend class Pipeline;
  friend struct detail::PipelineState;

  explicit Stream(std::weak_ptr<detail::PipelineState> pipeline);

  std::weak_ptr<detail::PipelineState> pipeline_;
  std::shared_ptr<const detail::Lane> lane_;
};

struct NumberedResult : Result {
  /// What `Queue::push` returned.
  std::uint64_t number = 0;
};

/// Requests whose results are pulled, by any threads. Unread results count against the pipeline's
/// bytes, so a reader that stops also stops the pipeline. Destroying it discards them.
class Queue {
 public:
  Queue(Queue&& other) noexcept = default;
  Queue& operator=(Queue&& other) noexcept = default;

  /// As `Pipeline::submit`, but in the queue's order. The numbers rise from 0.
  std::uint64_t push(Tensors inputs, RequestOptions options = {});

  /// Waits for a result. Nothing once the queue is closed and every result has been read.
  std::optional<NumberedResult> pop();
  /// Nothing if none is ready.
  std::optional<NumberedResult> try_pop();

  void close();

 private:
  friend class Pipeline;

  Queue(const std::shared_ptr<detail::PipelineState>& pipeline, Order order);

  std::weak_ptr<detail::PipelineState> pipeline_;
  std::shared_ptr<detail::QueueState> state_;
};

/// A stream that is driven step by step, as TVM's pipeline executor is, from one thread at a time.
class Stepper {
 public:
  /// The tensor is copied, and serves every run until it is set again.
  void set_input(const std::string& name, const Tensor& tensor);
  /// A copy of what was set.
  Tensor get_input(const std::string& name) const;

  /// Submits the inputs as they are now, without waiting for the result.
  void run(const RequestOptions& options = {});

  /// Waits for the oldest run that has not been read. Throws its error, or if there is none.
  Tensors get_output();
  /// Whether `get_output` would not wait.
  bool has_output() const;

  /// The runs that have not been read.
  std::size_t in_flight() const { return results_.size(); }

 private:
  friend class Pipeline;

  Stepper(Stream stream, std::vector<TensorInfo> known);

  Stream stream_;
  std::vector<TensorInfo> known_;
  Tensors inputs_;
  std::deque<std::future<Tensors>> results_;
};

}  // namespace stagewise
