#include "actors/request/budget.hpp"

#include "graph/base/mapped.hpp"
#include "graph/base/non_copyable.hpp"
#include "graph/tensor/strings.hpp"

namespace stagewise {

std::int64_t bytes_in(const Tensor& tensor) {
  return total_bytes(tensor);
}

std::int64_t bytes_in(const Value& value) {
  if (const auto* const tensor = std::get_if<Tensor>(&value)) {
    return bytes_in(*tensor);
  }
  const auto* const items = std::get_if<Items>(&value);
  return items != nullptr ? sum_of<std::int64_t>(items->tensors, total_bytes) : 0;
}

std::int64_t bytes_in(const std::vector<Value>& values) {
  return sum_of<std::int64_t>(values, [&](const Value& value) { return bytes_in(value); });
}

std::int64_t bytes_in(const Tensors& tensors) {
  return sum_of<std::int64_t>(tensors, [](const auto& entry) { return bytes_in(entry.second); });
}

class Budget::Held : NonCopyable {
 public:
  Held(Budget& budget, std::int64_t bytes, int priority, bool is_unread)
      : budget_(budget.shared_from_this()),
        bytes_(bytes),
        priority_(priority),
        is_unread_(is_unread) {
    count(bytes_);
  }
  ~Held() {
    count(-bytes_);
    budget_->wake_watchers();
  }

 private:
  void count(std::int64_t change) {
    budget_->used_ += change;
    budget_->shared_->used.add(priority_, change);
    if (is_unread_) {
      budget_->unread_.add(priority_, change);
    }
  }

  std::shared_ptr<Budget> budget_;
  std::int64_t bytes_;
  int priority_;
  bool is_unread_;
};

Budget::Budget(std::int64_t limit, const std::string& name) {
  static std::mutex mutex;
  static auto* const named = new std::map<std::string, std::weak_ptr<Shared>>;
  shared_->limit = limit;
  if (!name.empty()) {
    const std::lock_guard lock(mutex);
    std::erase_if(*named, [](const auto& entry) { return entry.second.expired(); });
    const std::shared_ptr<Shared> earlier = (*named)[name].lock();
    (*named)[name] = shared_ = earlier ? earlier : shared_;
  }
}

std::int64_t Budget::cost_of(const Tensors& outputs) {
  constexpr std::int64_t bookkeeping = 1024;
  return bytes_in(outputs) + bookkeeping;
}

Charge Budget::charge(std::int64_t bytes, int priority) {
  return bytes > 0 ? std::make_shared<Held>(*this, bytes, priority, false) : nullptr;
}

Charge Budget::charge_unread(const Tensors& outputs, int priority) {
  return std::make_shared<Held>(*this, cost_of(outputs), priority, true);
}

bool Budget::admits(std::int64_t bytes, int priority, bool is_alone, bool is_excused) const {
  const std::int64_t unread = unread_.counted_for(priority);
  const std::int64_t counted =
      (is_alone ? unread : shared_->used.counted_for(priority)) - (is_excused ? unread : 0);
  const bool is_oversized = bytes > limit();
  return is_oversized ? is_alone && counted < limit() : counted <= limit() - bytes;
}

bool Budget::lets_grow(const Rank& request) const {
  const auto is_oldest = [&] {
    return request.number == oldest_ || request.number == oldest_of_highest_;
  };
  return shared_->used.counted_for(request.priority) < limit() ||
         (is_oldest() && !waits_for_reader(request.priority));
}

bool Budget::waits_for_reader(int priority) const {
  return unread_.counted_for(priority) >= limit() && !oldest_is_excused_;
}

void Budget::set_oldest(const Oldest& oldest, bool is_excused) {
  if (oldest_ != oldest.of_all || oldest_of_highest_ != oldest.of_highest_priority ||
      oldest_is_excused_ != is_excused) {
    oldest_ = oldest.of_all;
    oldest_of_highest_ = oldest.of_highest_priority;
    oldest_is_excused_ = is_excused;
    wake_watchers();
  }
}

void Budget::watch(const void* watcher, std::function<void()> wake) {
  const std::lock_guard lock(shared_->mutex);
  shared_->watchers[watcher] = std::move(wake);
  shared_->is_watched = true;
}

void Budget::wake_watchers() {
  if (shared_->is_watched) {
    const std::lock_guard lock(shared_->mutex);
    shared_->is_watched = false;
    for (const auto& [watcher, wake] : shared_->watchers) {
      wake();
    }
    shared_->watchers.clear();
  }
}

}  // namespace stagewise
