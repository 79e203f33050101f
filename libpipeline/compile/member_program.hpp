#pragma once

#include <stagewise/plan_info.hpp>

#include "graph/backend/backend.hpp"

/// The wrapper that makes a stage's program a part of a named module.
namespace stagewise {

/// What a composition adds to one stage of a module.
struct Membership {
  /// Empty for a lone model, which needs no wrapper.
  std::string module;
  /// The ports after so many are only waited for.
  std::size_t own_inputs = 0;
  /// The module's port that each of these input ports is. A source's shape may be known only when
  /// it arrives, and a model was compiled on trust of its own.
  std::vector<std::pair<std::size_t, TensorInfo>> expected;
};

/// It names the module in its errors, and refuses inputs that the module's ports do not allow.
std::shared_ptr<const Program> make_member_program(Membership membership,
                                                   std::shared_ptr<const Program> inner);

}  // namespace stagewise
