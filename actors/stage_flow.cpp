#include "actors/stage_flow.hpp"

namespace stagewise {

StageFlow::StageFlow(const Plan& plan, SubgraphIndex stage, std::size_t item_window, Send send)
    : send_(std::move(send)),
      concurrency_(plan.subgraphs[stage].concurrency),
      join_(plan.subgraphs[stage].inputs.size()) {
  const Subgraph& subgraph = plan.subgraphs[stage];
  for (std::size_t port = 0; port < subgraph.outputs.size(); ++port) {
    const OutputPort& output = subgraph.outputs[port];
    routes_.add(port, output.consumers);
    if (output.is_result) {
      routes_.add(port, {{SubgraphIndex(), plan.result_position(output.name)}});
    }
  }
  if (subgraph.role == Role::FanOut) {
    fan_out_.emplace(subgraph, item_window);
  } else if (subgraph.role == Role::Gather) {
    gather_.emplace(plan, stage);
  }
}

void StageFlow::receive(Delivery delivery) {
  Errand& errand = delivery.errand;
  if (delivery.is_credit) {
    fan_out_->credit(errand.ticket, send_);
    return;
  }
  auto inputs = gather_ ? gather_->add(errand, std::move(delivery.arrivals), send_)
                        : join_.add(errand.ticket, std::move(delivery.arrivals));
  if (inputs) {
    ready_.emplace(errand.ticket, Run{errand, std::move(*inputs)});
  }
}

std::optional<StageFlow::Run> StageFlow::next_run() {
  if (ready_.empty() || (concurrency_ > 0 && running_ >= concurrency_)) {
    return std::nullopt;
  }
  ++running_;
  return std::move(ready_.extract(ready_.begin()).mapped());
}

void StageFlow::finish(const Errand& errand, std::vector<Value> outputs) {
  --running_;
  if (fan_out_) {
    fan_out_->open(errand, std::move(outputs), send_);
  } else {
    routes_.dispatch(errand, outputs, send_);
  }
}

}  // namespace stagewise
