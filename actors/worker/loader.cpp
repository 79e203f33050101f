#include "actors/worker/loader.hpp"

#include "actors/threads/affinity.hpp"
#include "graph/base/error.hpp"
#include "graph/tensor/memory.hpp"

namespace stagewise::cluster {
namespace {

/// Together they keep a link busy, and bound what waits for the disk.
constexpr std::uint64_t slice_bytes = 256 << 10;
constexpr std::size_t slices_ahead = 8;

}  // namespace

Loader::Loader(const WeightCache& cache, Unpack unpack, std::function<void(const Want&)> ask)
    : cache_(cache), unpack_(std::move(unpack)), ask_(std::move(ask)) {}

Loader::~Loader() {
  std::unique_lock lock(mutex_);
  is_ending_ = true;
  changed_.notify_all();
  lock.unlock();
  thread_.wait_for_posted();
}

void Loader::load(std::shared_ptr<const Prepare> order, std::function<void(Result)> done) {
  thread_.post([this, order = std::move(order), done = std::move(done)] {
    Result result{{order->version}, Programs(order->plan.subgraphs.size())};
    std::erase_if(programs_, [](const auto& entry) { return entry.second.expired(); });
    const std::int64_t missing = missing_bytes(*order);
    room_ = missing > 0 ? cache_.make_room(missing) : 0;
    for (const auto& [stage, manifest] : order->manifests) {
      try {
        result.programs[stage] = program_for(*order, stage, result);
        result.ready.programs[stage] = result.programs[stage]->describe();
      } catch (...) {
        result = {{order->version, {}, stage_context(stage) + current_error_message()}};
        break;
      }
    }
    if (result.bytes_received > 0) {
      cache_.make_room(0);  // Others may have been storing too.
    }
    release_spare_memory();
    done(std::move(result));
  });
}

std::int64_t Loader::missing_bytes(const Prepare& order) const {
  std::set<BlobKey> keys;
  for (const auto& [stage, manifest] : order.manifests) {
    keys.insert(manifest.begin(), manifest.end());
  }
  return sum_of<std::int64_t>(keys, [&](const BlobKey& key) {
    return cache_.touch(key) ? 0 : WeightCache::footprint(key.size);
  });
}

void Loader::supply(Slice slice) {
  const std::lock_guard lock(mutex_);
  slices_.push_back(std::move(slice));
  changed_.notify_all();
}

std::shared_ptr<const Program> Loader::program_for(const Prepare& order, SubgraphIndex stage,
                                                   Result& result) {
  const Manifest& manifest = order.manifests.at(stage);
  std::weak_ptr<const Program>& known = programs_[{order.plan_number, stage, manifest}];
  std::shared_ptr<const Program> program = known.lock();
  if (!program) {
    check_cores(order.plan.subgraphs[stage].scheduling.cores);
    known = program = unpack_(fetch(manifest, result));
  }
  return program;
}

Payload Loader::fetch(const Manifest& manifest, Result& result) {
  // Answers may still be due to a fetch that failed.
  for (wants_.clear(); asked_ > 0 || is_ending_;) {
    next_slice();
  }
  std::map<BlobKey, std::optional<Blob>> blobs;
  for (const BlobKey& key : manifest) {
    blobs.try_emplace(key);
  }
  for (auto& [key, blob] : blobs) {
    blob = cache_.find(key);
    (blob ? result.bytes_cached : result.bytes_received) += static_cast<std::int64_t>(key.size);
    // A damaged file is replaced, and takes no more room than it did.
    room_ += !blob && cache_.touch(key) ? WeightCache::footprint(key.size) : 0;
    for (std::uint64_t offset = 0; !blob && offset < key.size; offset += slice_bytes) {
      wants_.push_back({key, offset, std::min(slice_bytes, key.size - offset)});
    }
  }
  if (!wants_.empty()) {
    Tensor held;
    const auto source = [&] {
      held = next_slice();
      return held ? std::as_const(held).bytes() : std::span<const std::byte>();
    };
    for (auto& [key, blob] : blobs) {
      blob = blob ? blob : cache_.store(key, room_, source);
    }
    release_spare_memory();
  }
  Payload payload = mapped(manifest, [&](const BlobKey& key) { return *blobs.at(key); });
  return payload;
}

Tensor Loader::next_slice() {
  ask_ahead();
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return is_ending_ || !slices_.empty(); });
  if (is_ending_) {
    fail("the pipeline has gone");
  }
  Tensor bytes = std::move(slices_.front().bytes);
  slices_.pop_front();
  --asked_;
  return bytes;
}

void Loader::ask_ahead() {
  for (; asked_ < slices_ahead && !wants_.empty(); ++asked_) {
    ask_(wants_.front());
    wants_.pop_front();
  }
}

}  // namespace stagewise::cluster
