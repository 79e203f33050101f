#pragma once

#include <sched.h>

#include <vector>

/// Binding threads to processors, for modules with cores of their own.
namespace stagewise {

/// Throws unless the process may run on each of these processors.
void check_cores(const std::vector<int>& cores);

/// Binds the calling thread to some processors while it exists. With none it does nothing.
class Binding {
 public:
  explicit Binding(const std::vector<int>& cores);
  Binding(const Binding&) = delete;
  Binding& operator=(const Binding&) = delete;
  ~Binding();

 private:
  cpu_set_t before_{};
  bool is_bound_ = false;
};

}  // namespace stagewise
