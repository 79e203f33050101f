#include "actors/protocol/request_flow.hpp"

#include <algorithm>

#include "graph/tensor/tensor.hpp"

namespace stagewise {

RequestFlow::RequestFlow(std::shared_ptr<const Topology> topology, Send send)
    : topology_(std::move(topology)),
      plan_(topology_->plan),
      send_(std::move(send)),
      results_(plan_.outputs.size()) {
  for (std::size_t input = 0; input < topology_->inputs.size(); ++input) {
    input_routes_.add(input, plan_.inputs.at(topology_->inputs[input]));
  }
  for (std::size_t state = 0; state < plan_.states.size(); ++state) {
    state_routes_.add(state, plan_.inputs.at(plan_.states[state].name));
  }
  for (const SubgraphIndex stage : plan_.subgraphs.indices()) {
    if (plan_.subgraphs[stage].inputs.empty()) {
      input_routes_.include(stage);
    }
    if (plan_.subgraphs[stage].scheduling.in_order) {
      ordered_stages_.push_back(stage);
    }
  }
}

RequestFlow::~RequestFlow() {
  for (const auto& [number, stream] : streams_) {
    stream->turns.clear();
  }
}

void RequestFlow::start(Delivery inputs) {
  const Ticket& ticket = inputs.ticket;
  for (const SubgraphIndex stage : ordered_stages_) {
    send_({.ticket = ticket, .kind = Delivery::Kind::Notice, .to = stage});
  }
  // These go at once, so only the stages that read the state wait for the request before.
  const Charge charge = inputs.values.empty() ? nullptr : inputs.values[0].charge;
  input_routes_.dispatch(ticket, take_values(inputs.values), charge, send_);
  if (plan_.states.empty()) {
    return;
  }

  const auto stream =
      ticket.request->state ? ticket.request->state : std::make_shared<StreamState>();
  for (std::size_t state = stream->values.size(); state < plan_.states.size(); ++state) {
    stream->values.emplace_back(plan_.states[state].initial);
  }
  stream->turns.push_back(ticket);
  if (stream->turns.size() == 1) {
    state_routes_.dispatch(ticket, stream->values, nullptr, send_);
  }
  streams_[ticket.number] = stream;
}

std::optional<Completion> RequestFlow::receive(Delivery&& delivery) {
  const Ticket& ticket = delivery.ticket;
  std::optional<std::vector<PortValue>> arrived = results_.add(ticket, std::move(delivery.values));
  if (!arrived) {
    return std::nullopt;
  }
  const std::vector<Value> results = take_values(*arrived);
  Request& request = *delivery.ticket.request;
  // This one step decides both what the caller is told and whether the state moves on.
  std::optional<Completion> completion(std::in_place, ticket.number);
  completion->outcome =
      request.progress.conclude() ? conclude(request, results) : request.progress.reason();
  if (const auto stream = streams_.extract(ticket.number)) {
    if (std::holds_alternative<Tensors>(completion->outcome)) {
      commit(*stream.mapped(), results);
    }
    hand_on(*stream.mapped());
  }
  completion->charges = std::move(*arrived);
  return completion;
}

void RequestFlow::sweep() {
  const std::vector<Value> no_state(plan_.states.size(), Skipped());
  std::erase_if(streams_, [&](const auto& entry) {
    std::deque<Ticket>& turns = entry.second->turns;
    const auto turn = std::ranges::lower_bound(turns, entry.first, {}, &Ticket::number);
    if (turn == turns.begin() || !turn->request->progress.is_stopped()) {
      return false;
    }
    state_routes_.dispatch(*turn, no_state, nullptr, send_);
    turns.erase(turn);
    return true;
  });
}

void RequestFlow::commit(StreamState& stream, const std::vector<Value>& results) const {
  for (std::size_t state = 0; state < plan_.states.size(); ++state) {
    const Value& next = results[plan_.result_position(plan_.states[state].name)];
    if (std::holds_alternative<Tensor>(next)) {
      stream.values[state] = next;
    }
  }
}

void RequestFlow::hand_on(StreamState& stream) const {
  stream.turns.pop_front();
  if (!stream.turns.empty()) {
    state_routes_.dispatch(stream.turns.front(), stream.values, nullptr, send_);
  }
}

Outcome RequestFlow::conclude(const Request& request, const std::vector<Value>& results) const {
  if (const auto* const failure = find_first<Failure>(results)) {
    return *failure;
  }
  Tensors named;
  std::size_t position = 0;
  for (const auto& [name, port] : plan_.outputs) {
    const auto* const tensor = std::get_if<Tensor>(&results[position]);
    if (tensor != nullptr && !is_absent(*tensor) &&
        (!request.selection || request.selection->results[position])) {
      named.emplace(name, *tensor);
    }
    ++position;
  }
  for (const State& state : plan_.states) {
    named.erase(state.name);
  }
  try {
    request.binding.deliver(named);
  } catch (const Error&) {
    return current_failure();
  }
  return named;
}

}  // namespace stagewise
