#include "actors/executor.hpp"
#include "graph/plan/order.hpp"

namespace stagewise {
namespace {

Outcome walk(const Deployment& deployment, const Tensors& inputs, const RunContext& context) {
  const Plan& plan = deployment.plan();
  Table<SubgraphIndex, std::vector<Value>> waiting;
  for (const Subgraph& subgraph : plan.subgraphs) {
    waiting.add(std::vector<Value>(subgraph.inputs.size()));
  }
  const auto send = [&](const Value& value, const std::vector<Port>& ports) {
    for (const Port& port : ports) {
      waiting[port.subgraph][port.index] = value;
    }
  };

  for (const auto& [name, ports] : plan.inputs) {
    send(inputs.at(name), ports);
  }
  std::vector<Value> results(plan.outputs.size());
  for (const SubgraphIndex stage : order_subgraphs(plan)) {
    const auto outputs = deployment.run(stage, std::exchange(waiting[stage], {}), context);
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      const OutputPort& port = plan.subgraphs[stage].outputs[index];
      send(outputs[index], port.consumers);
      if (port.is_result) {
        results[plan.result_position(port.name)] = outputs[index];
      }
    }
  }
  return deployment.outcome(std::move(results));
}

class LinearExecutor : public Executor {
 public:
  explicit LinearExecutor(std::shared_ptr<ComputePool> pool) : pool_(std::move(pool)) {}

  std::future<Tensors> submit(Request request) override {
    std::promise<Tensors> promise;
    if (const auto* const inputs = std::get_if<Tensors>(&request.inputs)) {
      pool_->execute([&] { fulfil(promise, walk(*request.deployment, *inputs, *pool_)); });
    } else {
      fulfil(promise, std::get<Failure>(request.inputs));
    }
    return promise.get_future();
  }

 private:
  std::shared_ptr<ComputePool> pool_;
};

}  // namespace

std::unique_ptr<Executor> make_linear_executor(std::shared_ptr<ComputePool> pool) {
  return std::make_unique<LinearExecutor>(std::move(pool));
}

}  // namespace stagewise
