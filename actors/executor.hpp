#pragma once

#include "actors/compute_pool.hpp"
#include "actors/request_flow.hpp"

namespace stagewise {

struct Request {
  /// The request pins what it runs on.
  std::shared_ptr<const Deployment> deployment;
  /// A tensor for each input of the plan, or why the request was refused. A refused request still
  /// takes its turn among the results.
  std::variant<Tensors, Failure> inputs;
  /// Null for a request that stands alone.
  std::shared_ptr<StreamState> stream;
};

/// A way of running plans. Any thread may submit, and destroying one waits for its requests.
class Executor {
 public:
  virtual ~Executor() = default;

  virtual std::future<Tensors> submit(Request request) = 0;
};

/// A coordinator and an actor for each stage. `submit` waits while `in_flight` requests are open,
/// and the futures become ready in the order of submission. As many items of each fan-out run may
/// be under way.
std::unique_ptr<Executor> make_dataflow_executor(std::shared_ptr<ComputePool> pool,
                                                 std::size_t in_flight);

/// Runs the stages one after another on the thread that calls `submit`.
std::unique_ptr<Executor> make_linear_executor(std::shared_ptr<ComputePool> pool);

}  // namespace stagewise
