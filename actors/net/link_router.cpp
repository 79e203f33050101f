#include "actors/net/link_router.hpp"

namespace stagewise::cluster {

void Courier::add(LinkId link, Delivery delivery, std::uint64_t recorder) {
  Ticket& ticket = delivery.errand.ticket;
  const auto [entry, is_new] = open_.try_emplace(link);
  Values& values = entry->second;
  if (is_new || values.request != ticket.request) {
    if (!is_new) {
      network_.send(link, encode(std::move(values)), Urgency::Disposable);
    }
    const Request& job = *delivery.errand.job;
    values = {ticket.request, ticket.attempt, job.itinerary, job.selection, job.lane, job.stream};
    if (job.recorder) {
      values.profiling = {recorder, job.recorder->records_nodes(), job.recorded_as};
    }
  }
  Values::Part& part =
      values.parts.emplace_back(Values::Part{delivery.to, delivery.kind, std::move(ticket.item)});
  for (PortValue& arrival : delivery.arrivals) {
    part.arrivals.emplace_back(arrival.port, std::move(arrival.value));
  }
}

void Courier::flush() {
  for (auto& [link, values] : std::exchange(open_, {})) {
    network_.send(link, encode(std::move(values)), Urgency::Disposable);
  }
}

}  // namespace stagewise::cluster
