#pragma once

#include <deque>
#include <future>
#include <optional>
#include <variant>

#include "actors/gate.hpp"
#include "graph/value.hpp"

namespace stagewise {

/// How a request ended.
using Outcome = std::variant<Tensors, Failure>;

void fulfil(std::promise<Tensors>& promise, Outcome outcome);

/// The requests in flight. It numbers them, and fulfils their promises in that order whatever the
/// order in which they end.
class Ledger {
 public:
  /// Returns the request's number. The pass is given up when the promise is fulfilled.
  std::uint64_t open(std::promise<Tensors> promise, Gate::Pass pass);

  /// Does nothing for a request that has ended already.
  void close(std::uint64_t request, Outcome outcome);

  /// Ends every open request.
  void close_all(const Failure& failure);

 private:
  struct Entry {
    Gate::Pass pass;
    std::promise<Tensors> promise;
    std::optional<Outcome> outcome;
  };

  std::uint64_t oldest_ = 0;
  std::deque<Entry> entries_;
};

}  // namespace stagewise
