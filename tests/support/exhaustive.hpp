#pragma once

#include <doctest/doctest.h>

#include "graph/hosts/search.hpp"

namespace stagewise::test {

/// Both are `unlimited` for a plan that is not possible.
struct Worth {
  double period = unlimited;
  double latency = unlimited;
};

Worth worth_of(const MeasuredRow& row, const std::vector<Host>& hosts,
               const std::vector<HostedStage>& stages);

/// Over every set of cuts, every backend for each stage and every way of sharing out the hosts.
Worth best_by_trying_all(const MeasuredRow& row, const std::vector<Host>& hosts,
                         const SearchOptions& options);

/// Equal but for rounding.
inline doctest::Approx exactly(double value) {
  return doctest::Approx(value).epsilon(1e-7).scale(0);
}

}  // namespace stagewise::test
