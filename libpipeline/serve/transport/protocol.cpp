#include "libpipeline/serve/transport/protocol.hpp"

#include "libpipeline/report/words.hpp"

namespace stagewise::serve {

void Protocol::Context::screen(Head& head) const {
  head.id = request_id_for(head);
  if (is_surplus) {
    refuse(Status::Unavailable, "the server has {} connections, which is its --max-connections",
           traffic.limits().connections);
  }
  handler.screen(head);
}

Refusal Protocol::Context::too_slow() const {
  const std::chrono::duration<double> timeout = traffic.limits().client_timeout;
  return {Status::TooSlow,
          fmt::format("the request paused for {} s, or came at less than {} a second",
                      timeout.count(), say_bytes(least_bytes_a_second))};
}

bool Protocol::Context::has_idled(Clock::time_point since, Clock::time_point now) const {
  // Long enough for a request that is on its way to arrive and be answered.
  constexpr std::chrono::milliseconds grace{500};
  return now - since > (is_surplus || traffic.is_draining ? grace : traffic.limits().idle_timeout);
}

}  // namespace stagewise::serve
