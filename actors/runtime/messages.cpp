#include "actors/runtime/messages.hpp"

#include "graph/base/error.hpp"

namespace stagewise {

void install_handlers(caf::event_based_actor& actor, const Executor::Services& services) {
  actor.set_error_handler([](caf::error&) {});
  actor.set_exception_handler([&services](std::exception_ptr& exception) {
    try {
      std::rethrow_exception(exception);
    } catch (...) {
      services.break_down(runtime_failure("the pipeline has stopped: " + current_error_message()));
    }
    return caf::make_error(caf::sec::runtime_error);
  });
}

}  // namespace stagewise
