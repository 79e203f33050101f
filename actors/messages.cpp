#include "actors/messages.hpp"

#include "graph/error.hpp"

namespace stagewise {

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
