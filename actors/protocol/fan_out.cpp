#include "actors/protocol/fan_out.hpp"

#include <algorithm>

#include "graph/base/error.hpp"

namespace stagewise {
namespace {

/// A fan-out that failed or was skipped has no items.
std::size_t count_in(const Value& count) {
  const auto* const tensor = std::get_if<Tensor>(&count);
  return tensor != nullptr ? tensor->values<std::int64_t>()[0] : 0;
}

}  // namespace

ItemWindow::ItemWindow(const Subgraph& fan_out, std::size_t window)
    : window_(window), gathers_(fan_out.outputs[count_port].consumers.size()) {
  for (std::size_t port = 0; port < fan_out.outputs.size(); ++port) {
    (port == count_port ? count_routes_ : item_routes_).add(port, fan_out.outputs[port].consumers);
  }
}

void ItemWindow::open(const Ticket& ticket, std::vector<Value> outputs, Charge charge,
                      const Send& send) {
  count_routes_.dispatch(ticket, {outputs[count_port]}, nullptr, send);
  const std::size_t count = count_in(outputs[count_port]);
  Round round{ticket, std::move(outputs), std::move(charge), count};
  release(rounds_.emplace(ticket, std::move(round)).first, send);
}

void ItemWindow::credit(const Ticket& ticket, const Send& send) {
  if (const auto entry = rounds_.find(ticket); entry != rounds_.end()) {
    ++entry->second.credits;
    release(entry, send);
  }
}

void ItemWindow::release(Rounds::iterator entry, const Send& send) {
  Round& round = entry->second;
  for (; round.released < std::min(round.count, window_ + round.credits / gathers_);
       ++round.released) {
    Ticket item = round.ticket;
    item.item.push_back(static_cast<std::uint32_t>(round.released));
    std::vector<Value> values(round.outputs.size());
    for (std::size_t port = count_port + 1; port < values.size(); ++port) {
      Tensor& tensor = std::get<Items>(round.outputs[port]).tensors[round.released];
      values[port] = value_or_skipped(std::exchange(tensor, {}));
    }
    item_routes_.dispatch(std::move(item), std::move(values), round.charge, send);
  }
  if (round.released == round.count) {
    rounds_.erase(entry);
  }
}

ItemCollector::ItemCollector(const Plan& plan, SubgraphIndex gather)
    : ports_(plan.subgraphs[gather].inputs.size()), join_(ports_) {
  for (const SubgraphIndex stage : plan.subgraphs.indices()) {
    const Subgraph& subgraph = plan.subgraphs[stage];
    if (subgraph.role == Role::FanOut &&
        std::ranges::count(subgraph.outputs[count_port].consumers, Port{gather, count_port}) > 0) {
      fan_out_ = stage;
    }
  }
}

std::optional<std::vector<PortValue>> ItemCollector::add(Ticket& ticket,
                                                         std::vector<PortValue> arrived,
                                                         const Send& send) {
  if (arrived.front().port == count_port) {
    rounds_[ticket].count = std::move(arrived.front().value);
  } else {
    if (!join_.is_waiting_for(ticket)) {
      arrived.push_back({count_port, Tensor()});  // An item has no count of its own.
    }
    std::optional<std::vector<PortValue>> values = join_.add(ticket, std::move(arrived));
    if (!values) {
      return std::nullopt;
    }
    const std::uint32_t number = ticket.item.back();
    ticket.item.pop_back();
    rounds_[ticket].items.emplace(number, std::move(*values));
    send({.ticket = ticket, .kind = Delivery::Kind::Credit, .to = fan_out_});
  }

  const auto entry = rounds_.find(ticket);
  const Round& round = entry->second;
  if (!round.count || round.items.size() < count_in(*round.count)) {
    return std::nullopt;
  }
  return assemble(std::move(rounds_.extract(entry).mapped()));
}

std::vector<PortValue> ItemCollector::assemble(Round round) const {
  std::vector<PortValue> inputs{{count_port, *round.count}};
  for (std::size_t port = count_port + 1; port < ports_; ++port) {
    inputs.push_back({port, Items()});
  }
  for (auto& [number, arrived] : round.items) {
    const std::vector<Value> values = take_values(arrived);
    if (const auto* const failure = find_first<Failure>(values)) {
      inputs[count_port].value.emplace<Failure>(*failure).message.insert(
          0, fmt::format("item {}, ", number));
      break;
    }
    for (std::size_t port = count_port + 1; port < ports_ && find_first<Skipped>(values) == nullptr;
         ++port) {
      std::get<Items>(inputs[port].value).tensors.push_back(std::get<Tensor>(values[port]));
    }
  }
  // What is left of the items is their charges.
  inputs[count_port].charge = std::make_shared<Round>(std::move(round));
  return inputs;
}

}  // namespace stagewise
