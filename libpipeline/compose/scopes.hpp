#pragma once

#include "libpipeline/compose/netlist.hpp"

/// Which modules run once for each item of which fan-out.
namespace stagewise {

/// What is wrong with the way that fan-outs and gathers pair up.
std::vector<std::string> scope_mistakes(const Netlist& netlist);

/// Joins each gather of a flat netlist to its fan-out's count, and leads each value that an item
/// reads from outside through the fan-out. Then all inputs of a stage have the same ticket.
Netlist connect_scopes(Netlist flat);

}  // namespace stagewise
