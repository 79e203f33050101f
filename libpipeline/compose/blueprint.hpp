#pragma once

#include <stagewise/builder.hpp>

#include "libpipeline/compose/netlist.hpp"

namespace stagewise {

/// What a `Builder` has been told, unchecked.
struct detail::Blueprint {
  struct Part {
    std::string name;
    std::shared_ptr<const Definition> definition;
  };
  struct Link {
    std::string source;
    /// An input port, or a global output's name.
    std::string target;
  };
  struct Loop {
    Link link;
    Tensor initial;
  };
  struct Group {
    std::string name;
    std::string module;
    std::vector<std::string> weights;
  };

  std::vector<Part> modules;
  std::vector<TensorInfo> inputs;
  std::vector<Link> connections;
  std::vector<Link> outputs;
  std::vector<Loop> loops;
  std::vector<Group> groups;
};
using detail::Blueprint;

/// Looks up every name. Throws one error that lists all mistakes.
Netlist resolve(const Blueprint& blueprint);

}  // namespace stagewise
