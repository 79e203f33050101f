#pragma once

#include <algorithm>
#include <list>
#include <mutex>

#include "graph/ir/graph.hpp"

/// What a program works out for each set of input shapes.
namespace stagewise {

/// The inputs' types, shapes and layouts, and the values of those that `steer`, which are on the
/// host.
std::string key_of(const std::vector<Tensor>& inputs, const std::vector<bool>& steer);

/// Of the products among the operations, by their direct algorithms. The shapes must be fixed.
double flops_of(const Graph& graph, const std::vector<OperationIndex>& operations,
                const Facts& facts);

/// Keeps those that were used last. Any thread may use it.
template <typename Schedule>
class Specialised {
 public:
  template <typename Make>
  std::shared_ptr<const Schedule> find(std::string key, const Make& make) const {
    {
      const std::lock_guard lock(mutex_);
      if (const auto found = std::ranges::find(cache_, key, &Cached::key); found != cache_.end()) {
        cache_.splice(cache_.begin(), cache_, found);
        return found->schedule;
      }
    }
    auto schedule = std::make_shared<const Schedule>(make());
    const std::lock_guard lock(mutex_);
    cache_.push_front({std::move(key), schedule});
    cache_.resize(std::min(cache_.size(), capacity));
    return schedule;
  }

 private:
  static constexpr std::size_t capacity = 64;

  struct Cached {
    std::string key;
    std::shared_ptr<const Schedule> schedule;
  };

  mutable std::mutex mutex_;
  /// The most recently used first.
  mutable std::list<Cached> cache_;
};

}  // namespace stagewise
