#include "actors/threads/affinity.hpp"

#include <unistd.h>

#include "graph/base/error.hpp"

namespace stagewise {

void check_cores(const std::vector<int>& cores) {
  cpu_set_t allowed{};
  sched_getaffinity(getpid(), sizeof allowed, &allowed);
  for (const int core : cores) {
    if (core < 0 || core >= CPU_SETSIZE || !CPU_ISSET(core, &allowed)) {
      fail("core {} is not among the {} that this process may use", core, CPU_COUNT(&allowed));
    }
  }
}

Binding::Binding(const std::vector<int>& cores) {
  if (cores.empty()) {
    return;
  }
  cpu_set_t wanted{};
  for (const int core : cores) {
    CPU_SET(core, &wanted);
  }
  is_bound_ = sched_getaffinity(0, sizeof before_, &before_) == 0 &&
              sched_setaffinity(0, sizeof wanted, &wanted) == 0;
}

Binding::~Binding() {
  if (is_bound_) {
    sched_setaffinity(0, sizeof before_, &before_);
  }
}

}  // namespace stagewise
