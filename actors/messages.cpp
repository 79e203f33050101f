#include "actors/messages.hpp"

#include <algorithm>

#include "graph/error.hpp"

namespace stagewise {

Delivery Route::pick(const Errand& errand, const std::vector<Value>& values) const {
  Delivery delivery{errand};
  for (const Link& link : links) {
    delivery.arrivals.push_back({link.port, values[link.value]});
  }
  return delivery;
}

Route& route_to(std::vector<Route>& routes, const caf::actor& target) {
  const auto found = std::find_if(routes.begin(), routes.end(),
                                  [&](const Route& route) { return route.target == target; });
  return found != routes.end() ? *found : routes.emplace_back(Route{target});
}

void install_handlers(caf::event_based_actor& actor, std::function<void(Failure)> on_fault) {
  actor.set_error_handler([](caf::error&) {});
  actor.set_exception_handler([on_fault = std::move(on_fault)](std::exception_ptr& exception) {
    try {
      std::rethrow_exception(exception);
    } catch (...) {
      on_fault({"the pipeline has stopped: " + current_error_message()});
    }
    return caf::make_error(caf::sec::runtime_error);
  });
}

}  // namespace stagewise
