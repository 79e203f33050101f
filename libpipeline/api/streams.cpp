// The public `Stream`, `Queue` and `Stepper`.

#include <stagewise/streams.hpp>

#include "graph/base/error.hpp"
#include "libpipeline/api/pipeline_state.hpp"

namespace stagewise {
namespace {

/// No two streams of the process share one, since clones share their functions.
std::uint64_t new_stream_number() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

}  // namespace

Stream::Stream(std::weak_ptr<PipelineState> pipeline) : pipeline_(std::move(pipeline)) {
  const std::uint64_t number = new_stream_number();
  lane_ = std::make_shared<const detail::Lane>(detail::Lane{number, number});
}

std::future<Tensors> Stream::submit(Tensors inputs, RequestOptions options) {
  options.stream = this;
  return PipelineState::lock(pipeline_)->submit(std::move(inputs), options);
}

void Stream::reset() {
  if (lane_) {
    lane_ = std::make_shared<const detail::Lane>(detail::Lane{lane_->lane, new_stream_number()});
  }
}

Queue::Queue(const std::shared_ptr<PipelineState>& pipeline, Order order)
    : pipeline_(pipeline), state_(pipeline->open_queue(order)) {}

std::uint64_t Queue::push(Tensors inputs, RequestOptions options) {
  const std::shared_ptr<PipelineState> pipeline = PipelineState::lock(pipeline_);
  const Rank rank = state_->reserve(options.priority);
  const auto keep = [weak = std::weak_ptr(state_), rank](Outcome outcome) {
    if (const auto queue = weak.lock()) {
      queue->settle(rank, std::move(outcome));
    }
  };
  options.order = Order::Completion;
  try {
    pipeline->submit(std::move(inputs), options, keep);
  } catch (...) {
    state_->settle(rank, std::nullopt);
    throw;
  }
  return rank.number;
}

std::optional<NumberedResult> Queue::pop() {
  return state_->pop(true);
}

std::optional<NumberedResult> Queue::try_pop() {
  return state_->pop(false);
}

void Queue::close() {
  state_->close();
}

Stepper::Stepper(Stream stream, std::vector<TensorInfo> known)
    : stream_(std::move(stream)), known_(std::move(known)) {}

void Stepper::set_input(const std::string& name, const Tensor& tensor) {
  const TensorInfo* const input = find_named(known_, name);
  if (input == nullptr) {
    fail("there is no input {}; the inputs are {}", quote(name), quote_names(known_));
  }
  require_fit(tensor, *input, "input");
  inputs_[name] = tensor.clone();
}

Tensor Stepper::get_input(const std::string& name) const {
  if (!inputs_.contains(name)) {
    fail("input {} has not been set", quote(name));
  }
  return inputs_.at(name).clone();
}

void Stepper::run(const RequestOptions& options) {
  results_.push_back(stream_.submit(inputs_, options));
}

Tensors Stepper::get_output() {
  if (results_.empty()) {
    fail("there is no output to get: every run has been read");
  }
  std::future<Tensors> oldest = std::move(results_.front());
  results_.pop_front();
  return oldest.get();
}

bool Stepper::has_output() const {
  return !results_.empty() &&
         results_.front().wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace stagewise
