#include "actors/request_flow.hpp"

#include <algorithm>

namespace stagewise {

RequestFlow::RequestFlow(const Plan& plan, Send send)
    : plan_(plan), send_(std::move(send)), results_(plan.outputs.size()) {
  for (const auto& [name, ports] : plan.inputs) {
    if (const auto state = std::ranges::find(plan.states, name, &State::name);
        state != plan.states.end()) {
      state_routes_.add(state - plan.states.begin(), ports);
    } else {
      input_routes_.add(inputs_.size(), ports);
      inputs_.push_back(name);
    }
  }
  for (const SubgraphIndex stage : plan.subgraphs.indices()) {
    if (plan.subgraphs[stage].inputs.empty()) {
      input_routes_.include(stage);
    }
  }
}

void RequestFlow::start(const Errand& errand, Tensors inputs, std::shared_ptr<StreamState> stream) {
  std::vector<Value> values;
  values.reserve(inputs_.size());
  for (const std::string& name : inputs_) {
    values.emplace_back(std::move(inputs.at(name)));
  }
  // These go at once, so only the stages that read the state wait for the request before.
  input_routes_.dispatch(errand, values, send_);
  if (plan_.states.empty()) {
    return;
  }

  stream = stream ? stream : std::make_shared<StreamState>();
  for (std::size_t state = stream->values.size(); state < plan_.states.size(); ++state) {
    stream->values.emplace_back(plan_.states[state].initial);
  }
  stream->turns.push_back(errand);
  if (stream->turns.size() == 1) {
    state_routes_.dispatch(errand, stream->values, send_);
  }
  streams_[errand.ticket.request] = std::move(stream);
}

std::optional<Outcome> RequestFlow::receive(Delivery delivery) {
  const Ticket& ticket = delivery.errand.ticket;
  std::optional<std::vector<Value>> results = results_.add(ticket, std::move(delivery.arrivals));
  if (!results) {
    return std::nullopt;
  }
  if (const auto stream = streams_.extract(ticket.request)) {
    hand_on(*stream.mapped(), *results);
  }
  return conclude(std::move(*results));
}

void RequestFlow::hand_on(StreamState& stream, const std::vector<Value>& results) const {
  const bool succeeded = find_first<Failure>(results) == nullptr;
  for (std::size_t state = 0; succeeded && state < plan_.states.size(); ++state) {
    const Value& next = results[plan_.result_position(plan_.states[state].name)];
    if (std::holds_alternative<Tensor>(next)) {
      stream.values[state] = next;
    }
  }
  stream.turns.pop_front();
  if (!stream.turns.empty()) {
    state_routes_.dispatch(stream.turns.front(), stream.values, send_);
  }
}

Outcome RequestFlow::conclude(std::vector<Value> results) const {
  if (const auto* const failure = find_first<Failure>(results)) {
    return *failure;
  }
  Tensors named;
  auto next = results.begin();
  for (const auto& [name, port] : plan_.outputs) {
    if (auto* const tensor = std::get_if<Tensor>(&*next++)) {
      named.emplace(name, std::move(*tensor));
    }
  }
  for (const State& state : plan_.states) {
    named.erase(state.name);
  }
  return named;
}

}  // namespace stagewise
