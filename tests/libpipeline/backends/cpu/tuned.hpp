#pragma once

#include "graph/backend/backend.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/sketch.hpp"

namespace stagewise::test {

inline constexpr float infinity = std::numeric_limits<float>::infinity();

/// Tighter than what users are promised, since these graphs are one kernel deep.
inline constexpr Tolerance kernel_tolerance{.relative = 1e-5, .scaled = 2e-6, .absolute = 1e-7};

/// Checks the cpu backend against the plain evaluation: under every instruction set of this
/// machine, with inputs in either layout, on one thread and on several.
void check_tuned(const Sketch& model, Tolerance tolerance = kernel_tolerance,
                 const Tuning& tuning = {});

/// `check_tuned` for one operation on inputs that arrive with the request.
void check_tuned(const std::string& type, const std::vector<Tensor>& inputs,
                 const Attributes& attributes = {}, Tolerance tolerance = kernel_tolerance);

/// What its kernels say that they ran by for its request, but for views, with spaces between.
std::string implementations(const Sketch& model, const Tuning& tuning = {});

/// The most scratch memory that its request needs.
std::int64_t workspace_bytes(const Sketch& model);

/// How many kernels the backend makes of the model.
std::size_t kernel_count(const Sketch& model);

}  // namespace stagewise::test
