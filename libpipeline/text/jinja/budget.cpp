#include "libpipeline/text/jinja/budget.hpp"

#include "graph/base/error.hpp"

namespace stagewise::text::jinja {
namespace {

thread_local Budget* current_budget = nullptr;

}  // namespace

Budget::Budget(std::int64_t steps) : outer_(current_budget), steps_allowed_(steps) {
  current_budget = this;
}

Budget::~Budget() {
  current_budget = outer_;
}

void spend(std::size_t steps) {
  if (Budget* const budget = current_budget) {
    budget->steps_ += static_cast<std::int64_t>(steps);
    if (budget->steps_ > budget->steps_allowed_) {
      fail("rendering takes more than the limit of {} steps", budget->steps_allowed_);
    }
  }
}

void hold_memory(std::size_t bytes) {
  if (Budget* const budget = current_budget) {
    budget->bytes_ += static_cast<std::int64_t>(bytes);
    if (budget->bytes_ > most_memory_bytes) {
      fail("rendering takes more than the limit of {} MiB of memory", most_memory_bytes >> 20);
    }
    spend(1 + bytes / 256);
  }
}

void release_memory(std::size_t bytes) {
  if (Budget* const budget = current_budget) {
    budget->bytes_ -= static_cast<std::int64_t>(bytes);
  }
}

Level::Level(int& depth, int most, const char* what) : depth_(depth) {
  if (depth >= most) {
    fail("{} nest deeper than the limit of {} levels", what, most);
  }
  ++depth;
}

}  // namespace stagewise::text::jinja
