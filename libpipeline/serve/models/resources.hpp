#pragma once

#include "libpipeline/serve/models/sequences.hpp"
#include "libpipeline/serve/models/store.hpp"
#include "libpipeline/serve/transport/traffic.hpp"

namespace stagewise::serve {

/// What the routes of all protocols work with.
struct Resources {
  Resources(Traffic& shared, ModelSources sources, const LoadOptions& loading,
            Clock::duration sequence_idle, bool may_control);

  /// Has `work` done for the exchange: at once if it reads or writes only a few `bytes` of text,
  /// and otherwise on another thread, since the connection's has other clients.
  void code(Exchange& exchange, std::size_t bytes, std::function<void()> work);
  /// Likewise for reading a body, which is inflated first. Throws if too many wait for that.
  void decode(Exchange& exchange, Body body, std::size_t bytes, std::function<void(Body&)> work);
  /// For work that waits for coordinators or for the disk. Throws if too many wait.
  void inspect(Exchange& exchange, std::function<void()> work);
  /// For loading and unloading. Also throws unless clients may do that.
  void control(Exchange& exchange, std::function<void()> work);

  Traffic& traffic;
  ModelStore store;
  Sequences sequences;

 private:
  bool allows_control_;
  WorkQueue coding_;
  WorkQueue inspecting_{2, 256, "requests for its state"};
  WorkQueue controlling_{1, 64, "requests to load or unload"};
};

}  // namespace stagewise::serve
