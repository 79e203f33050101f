#include "actors/protocol/request_flow.hpp"

#include <algorithm>

#include "graph/tensor/tensor.hpp"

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
    if (plan.subgraphs[stage].scheduling.in_order) {
      ordered_stages_.push_back(stage);
    }
  }
}

void RequestFlow::start(Start request) {
  const Errand& errand = request.errand;
  for (const SubgraphIndex stage : ordered_stages_) {
    send_(stage, {.errand = errand, .kind = Delivery::Kind::Notice});
  }
  std::vector<Value> values;
  values.reserve(inputs_.size());
  for (const std::string& name : inputs_) {
    values.emplace_back(std::move(request.inputs.at(name)));
  }
  // These go at once, so only the stages that read the state wait for the request before.
  input_routes_.dispatch(errand, std::move(values), request.charge, send_);
  if (plan_.states.empty()) {
    return;
  }

  const auto stream = request.stream ? request.stream : std::make_shared<StreamState>();
  for (std::size_t state = stream->values.size(); state < plan_.states.size(); ++state) {
    stream->values.emplace_back(plan_.states[state].initial);
  }
  stream->turns.push_back(errand);
  if (stream->turns.size() == 1) {
    state_routes_.dispatch(errand, stream->values, nullptr, send_);
  }
  streams_[errand.ticket.request] = stream;
}

std::optional<Completion> RequestFlow::receive(Delivery delivery) {
  const Ticket& ticket = delivery.errand.ticket;
  std::optional<std::vector<PortValue>> arrivals =
      results_.add(ticket, std::move(delivery.arrivals));
  if (!arrivals) {
    return std::nullopt;
  }
  const std::vector<Value> results = take_values(*arrivals);
  Request& job = *delivery.errand.job;
  // This one step decides both what the caller is told and whether the state moves on.
  std::optional<Completion> ending(std::in_place, ticket.request);
  completion->outcome = job.progress.conclude() ? conclude(job, results) : job.progress.reason();
  if (const auto stream = streams_.extract(ticket.request)) {
    if (std::holds_alternative<Tensors>(completion->outcome)) {
      commit(*stream.mapped(), results);
    }
    hand_on(*stream.mapped());
  }
  completion->charges = std::move(*arrivals);
  return completion;
}

void RequestFlow::sweep() {
  const std::vector<Value> no_state(plan_.states.size(), Skipped());
  std::erase_if(streams_, [&](const auto& entry) {
    std::deque<Errand>& turns = entry.second->turns;
    const auto turn = std::ranges::lower_bound(
        turns, entry.first, {}, [](const Errand& errand) { return errand.ticket.request; });
    if (turn == turns.begin() || !turn->job->progress.is_stopped()) {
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

Outcome RequestFlow::conclude(const Request& job, const std::vector<Value>& results) const {
  if (const auto* const failure = find_first<Failure>(results)) {
    return *failure;
  }
  Tensors named;
  std::size_t position = 0;
  for (const auto& [name, port] : plan_.outputs) {
    const auto* const tensor = std::get_if<Tensor>(&results[position]);
    if (tensor != nullptr && !is_absent(*tensor) &&
        (!job.selection || job.selection->results[position])) {
      named.emplace(name, *tensor);
    }
    ++position;
  }
  for (const State& state : plan_.states) {
    named.erase(state.name);
  }
  try {
    job.binding.deliver(named);
  } catch (const Error&) {
    return current_failure();
  }
  return named;
}

}  // namespace stagewise
