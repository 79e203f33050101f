#pragma once

#include "graph/partition/placement.hpp"

/// The backend that `verify` measures the others by.
namespace stagewise {

/// Runs every operation by its plain evaluation. It is slow, and is only there to check others.
std::shared_ptr<const Backend> make_plain_backend();

/// Puts it in place of the last backend, and prefers it. The others only get operators that we
/// lack.
Preferences plainly(Backends& backends);

}  // namespace stagewise
