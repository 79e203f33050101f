#include "actors/request/budget.hpp"

namespace stagewise {

std::int64_t bytes_in(const Tensor& tensor) {
  std::int64_t bytes = std::ssize(tensor.bytes());
  if (const std::vector<Tensor>* const items = tensor.items()) {
    for (const Tensor& item : *items) {
      bytes += std::ssize(item.bytes());
    }
  }
  return bytes;
}

std::int64_t bytes_in(const Value& value) {
  if (const auto* const tensor = std::get_if<Tensor>(&value)) {
    return bytes_in(*tensor);
  }
  std::int64_t bytes = 0;
  if (const auto* const items = std::get_if<Items>(&value)) {
    for (const Tensor& item : items->tensors) {
      bytes += bytes_in(item);
    }
  }
  return bytes;
}

std::int64_t bytes_in(const std::vector<Value>& values) {
  std::int64_t bytes = 0;
  for (const Value& value : values) {
    bytes += bytes_in(value);
  }
  return bytes;
}

std::int64_t bytes_in(const Tensors& tensors) {
  std::int64_t bytes = 0;
  for (const auto& [name, tensor] : tensors) {
    bytes += bytes_in(tensor);
  }
  return bytes;
}

class Budget::Held {
 public:
  Held(Budget& budget, std::int64_t bytes, bool is_unread)
      : budget_(budget), bytes_(bytes), is_unread_(is_unread) {
    count(bytes_);
  }
  Held(const Held&) = delete;
  Held& operator=(const Held&) = delete;
  ~Held() {
    count(-bytes_);
    budget_.wake_watchers();
  }

 private:
  void count(std::int64_t change) {
    budget_.used_ += change;
    if (is_unread_) {
      budget_.unread_ += change;
    }
  }

  Budget& budget_;
  std::int64_t bytes_;
  bool is_unread_;
};

std::int64_t Budget::cost_of(const Tensors& outputs) {
  constexpr std::int64_t bookkeeping = 1024;
  return bytes_in(outputs) + bookkeeping;
}

Charge Budget::charge(std::int64_t bytes) {
  return bytes > 0 ? std::make_shared<Held>(*this, bytes, false) : nullptr;
}

Charge Budget::charge_unread(const Tensors& outputs) {
  return std::make_shared<Held>(*this, cost_of(outputs), true);
}

bool Budget::admits(std::int64_t bytes, bool is_alone, bool is_excused) const {
  const std::int64_t unread = unread_;
  const std::int64_t counted = (is_alone ? unread : used_.load()) - (is_excused ? unread : 0);
  const bool is_oversized = bytes > limit_;
  return is_oversized ? is_alone && counted < limit_ : counted <= limit_ - bytes;
}

bool Budget::lets_grow(std::uint64_t request) const {
  return used_ < limit_ || (request == oldest_ && (unread_ < limit_ || oldest_is_excused_));
}

void Budget::set_oldest(std::uint64_t request, bool is_excused) {
  if (oldest_ != request || oldest_is_excused_ != is_excused) {
    oldest_ = request;
    oldest_is_excused_ = is_excused;
    wake_watchers();
  }
}

void Budget::watch(const void* watcher, std::function<void()> wake) {
  const std::lock_guard lock(mutex_);
  watchers_[watcher] = std::move(wake);
  is_watched_ = true;
}

void Budget::forget(const void* watcher) {
  const std::lock_guard lock(mutex_);
  watchers_.erase(watcher);
}

void Budget::wake_watchers() {
  if (is_watched_) {
    const std::lock_guard lock(mutex_);
    is_watched_ = false;
    for (const auto& [watcher, wake] : watchers_) {
      wake();
    }
    watchers_.clear();
  }
}

}  // namespace stagewise
