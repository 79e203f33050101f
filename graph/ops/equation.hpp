#pragma once

#include <map>

#include "graph/ops/operator.hpp"

namespace stagewise {

/// A letter for each axis. Those under an ellipsis get numbers below the letters, from the right.
using Labels = std::string;

/// The equation of an `Einsum`.
struct Equation {
  /// Throws if it does not suit the inputs.
  explicit Equation(const Call& call);

  Shape shape_of(const Labels& labels) const {
    return mapped(labels, [&](char label) { return sizes.at(label); });
  }

  std::vector<Labels> inputs;
  Labels output;
  std::map<char, std::int64_t> sizes;

 private:
  Labels lone_letters(const std::string& text) const;
  void note_sizes(const Call& call);
};

}  // namespace stagewise
