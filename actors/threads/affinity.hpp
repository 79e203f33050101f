#pragma once

#include <sched.h>

#include <vector>

#include "graph/base/non_copyable.hpp"

/// Binding threads to processors, for modules with cores of their own.
namespace stagewise {

/// Throws unless the process may run on each of these processors.
void check_cores(const std::vector<int>& cores);

/// Binds the calling thread to some processors while it exists. With none it does nothing.
class Binding : NonCopyable {
 public:
  explicit Binding(const std::vector<int>& cores);
  ~Binding();

 private:
  cpu_set_t before_{};
  bool is_bound_ = false;
};

}  // namespace stagewise
