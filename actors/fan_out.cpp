#include "actors/fan_out.hpp"

#include <algorithm>

#include "graph/error.hpp"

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

void ItemWindow::open(const Errand& errand, std::vector<Value> outputs, const Send& send) {
  count_routes_.dispatch(errand, outputs, send);
  const std::size_t count = count_in(outputs[count_port]);
  release(batches_.emplace(errand.ticket, Batch{errand, std::move(outputs), count}).first, send);
}

void ItemWindow::credit(const Ticket& ticket, const Send& send) {
  if (const auto entry = batches_.find(ticket); entry != batches_.end()) {
    ++entry->second.credits;
    release(entry, send);
  }
}

void ItemWindow::release(Batches::iterator entry, const Send& send) {
  Batch& batch = entry->second;
  for (; batch.released < std::min(batch.count, window_ + batch.credits / gathers_);
       ++batch.released) {
    Errand item = batch.errand;
    item.ticket.item.push_back(static_cast<std::uint32_t>(batch.released));
    std::vector<Value> values(batch.outputs.size());
    for (std::size_t port = count_port + 1; port < values.size(); ++port) {
      Tensor& tensor = std::get<Items>(batch.outputs[port]).tensors[batch.released];
      values[port] = value_or_skipped(std::exchange(tensor, {}));
    }
    item_routes_.dispatch(item, values, send);
  }
  if (batch.released == batch.count) {
    batches_.erase(entry);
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

std::optional<std::vector<Value>> ItemCollector::add(Errand& errand, std::vector<Arrival> arrivals,
                                                     const Send& send) {
  if (arrivals.front().port == count_port) {
    batches_[errand.ticket].count = std::move(arrivals.front().value);
  } else {
    if (!join_.is_waiting_for(errand.ticket)) {
      arrivals.push_back({count_port, Tensor()});  // An item has no count of its own.
    }
    std::optional<std::vector<Value>> values = join_.add(errand.ticket, std::move(arrivals));
    if (!values) {
      return std::nullopt;
    }
    const std::uint32_t number = errand.ticket.item.back();
    errand.ticket.item.pop_back();
    batches_[errand.ticket].items.emplace(number, std::move(*values));
    send(fan_out_, {.errand = errand, .is_credit = true});
  }

  const auto entry = batches_.find(errand.ticket);
  const Batch& batch = entry->second;
  if (!batch.count || batch.items.size() < count_in(*batch.count)) {
    return std::nullopt;
  }
  return assemble(batches_.extract(entry).mapped());
}

std::vector<Value> ItemCollector::assemble(const Batch& batch) const {
  std::vector<Value> inputs(ports_, Items());
  inputs[count_port] = *batch.count;
  for (const auto& [number, values] : batch.items) {
    if (const auto* const failure = find_first<Failure>(values)) {
      inputs[count_port] = Failure{fmt::format("item {}, {}", number, failure->message)};
      break;
    }
    for (std::size_t port = count_port + 1; port < ports_ && find_first<Skipped>(values) == nullptr;
         ++port) {
      std::get<Items>(inputs[port]).tensors.push_back(std::get<Tensor>(values[port]));
    }
  }
  return inputs;
}

}  // namespace stagewise
