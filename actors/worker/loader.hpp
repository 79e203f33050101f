#pragma once

#include <condition_variable>

#include "actors/threads/thread_pool.hpp"
#include "actors/wire/messages.hpp"
#include "actors/worker/weight_cache.hpp"
#include "graph/base/non_copyable.hpp"

namespace stagewise::cluster {

/// Fetches and compiles one pipeline's stages, away from its actors, one version after another.
class Loader : NonCopyable {
 public:
  struct Result {
    Ready ready;
    /// By stage; null for those that are elsewhere.
    Programs programs;
    std::int64_t bytes_received = 0;
    std::int64_t bytes_cached = 0;
  };

  /// The cache must outlive it. `ask` is called on its thread.
  Loader(const WeightCache& cache, Unpack unpack, std::function<void(const Want&)> ask);
  /// Gives up, and waits only for a stage that is being compiled.
  ~Loader();

  /// `done` is called on its thread. A stage that is still in use keeps its program.
  void load(std::shared_ptr<const Prepare> order, std::function<void(Result)> done);
  void supply(Slice slice);

 private:
  using Manifest = std::vector<BlobKey>;

  std::shared_ptr<const Program> program_for(const Prepare& order, SubgraphIndex stage,
                                             Result& result);
  Payload fetch(const Manifest& manifest, Result& result);
  /// What the order's blobs that are not in the cache would take there.
  std::int64_t missing_bytes(const Prepare& order) const;
  Tensor next_slice();
  void ask_ahead();

  const WeightCache& cache_;
  Unpack unpack_;
  std::function<void(const Want&)> ask_;
  std::map<std::tuple<std::uint32_t, SubgraphIndex, Manifest>, std::weak_ptr<const Program>>
      programs_;
  /// Those that have not been asked for, and how many have but were not yet taken.
  std::deque<Want> wants_;
  std::size_t asked_ = 0;
  /// What the present order may still add to the cache.
  std::int64_t room_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Slice> slices_;
  std::atomic<bool> is_ending_ = false;
  TaskQueue thread_{1};
};

}  // namespace stagewise::cluster
