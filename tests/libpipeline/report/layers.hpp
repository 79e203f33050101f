#pragma once

#include <set>

#include <stagewise/report.hpp>

namespace stagewise::test {

/// Those that the report's nodes stand for, and those that it lists as optimised out.
inline std::multiset<std::string> accounted_layers(const Report& report) {
  std::multiset<std::string> layers;
  for (const Report::Node& node : report.nodes) {
    layers.insert(node.original_names.begin(), node.original_names.end());
  }
  for (const Report::RemovedLayer& layer : report.optimised_out) {
    layers.insert(layer.name);
  }
  return layers;
}

}  // namespace stagewise::test
