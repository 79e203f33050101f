#pragma once

#include "graph/backend.hpp"

namespace stagewise {

/// Runs every operation by its plain evaluation. It is slow, and is only there to check others.
std::shared_ptr<const Backend> make_plain_backend();

}  // namespace stagewise
