#include "actors/cluster/survey.hpp"

#include <algorithm>
#include <future>
#include <thread>

#include "actors/net/resolver.hpp"
#include "actors/threads/thread_pool.hpp"
#include "graph/base/error.hpp"

namespace stagewise::cluster {
namespace {

constexpr std::chrono::milliseconds load_period{500};

/// The workers that the entries stand for. Those of a name that was not found have a problem.
std::vector<Surveyed> workers_at(const std::vector<Address>& entries, Network::Duration silence) {
  using Lookup = std::packaged_task<std::vector<Address>()>;
  std::vector<std::future<std::vector<Address>>> lookups;
  for (const Address& entry : entries) {
    const auto lookup = std::make_shared<Lookup>([entry] { return of_one_family(resolve(entry)); });
    lookups.push_back(lookup->get_future());
    ThreadPool::for_calls().post([lookup] { (*lookup)(); });
  }
  const Clock::time_point deadline = Clock::now() + silence;
  std::vector<Surveyed> workers;
  for (std::size_t place = 0; place < entries.size(); ++place) {
    try {
      if (lookups[place].wait_until(deadline) != std::future_status::ready) {
        fail("the lookup of its name gave no answer");
      }
      const std::vector<Address> found = lookups[place].get();
      for (const Address& address : found.size() > 1 ? found : std::vector{entries[place]}) {
        workers.push_back({address});
      }
    } catch (const Error& error) {
      workers.push_back({.address = entries[place], .problem = error.what()});
    }
  }
  return workers;
}

double load_between(const Status& before, const Status& after) {
  const auto seconds = [](auto time) { return std::chrono::duration<double>(time).count(); };
  const double used = seconds(after.processor_time) - seconds(before.processor_time);
  const double offered = (seconds(after.uptime) - seconds(before.uptime)) * after.threads;
  return offered > 0 ? std::clamp(used / offered, 0.0, 1.0) : 0;
}

class Survey {
 public:
  Survey(std::vector<Surveyed> workers, const std::optional<Keys>& keys, Network::Duration silence)
      : workers_(std::move(workers)), silence_(silence), network_(keys) {
    const std::lock_guard lock(mutex_);
    for (Surveyed& worker : workers_) {
      if (worker.problem.empty()) {
        links_[network_.dial(worker.address, silence, handlers_for(worker))] = &worker;
      }
    }
  }

  /// Asks those that have had no problem, and waits for their answers.
  std::vector<Surveyed> ask() {
    std::unique_lock lock(mutex_);
    for (const auto& [link, worker] : links_) {
      if (worker->problem.empty()) {
        awaited_.insert(link);
        network_.send(link, encode(Inquiry()));
      }
    }
    // A silent link ends sooner, with a better reason.
    answered_.wait_for(lock, 2 * silence_, [this] { return awaited_.empty(); });
    for (const LinkId link : std::exchange(awaited_, {})) {
      links_.at(link)->status.reset();
      links_.at(link)->problem = "it is connected, but gave no status";
      network_.close(link);
    }
    return workers_;
  }

 private:
  LinkHandlers handlers_for(Surveyed& worker) {
    LinkHandlers handlers;
    handlers.open = [this, &worker](LinkId, std::uint32_t version) {
      const std::lock_guard lock(mutex_);
      worker.protocol = version;
    };
    handlers.receive = [this, &worker](LinkId link, const Payload& payload) {
      const Message message = decode(payload);
      const auto* const status = std::get_if<Status>(&message);
      const std::lock_guard lock(mutex_);
      if (status == nullptr || awaited_.erase(link) == 0) {
        fail("it answered out of turn");
      }
      worker.load = worker.status ? load_between(*worker.status, *status) : 0;
      worker.status = *status;
      answered_.notify_all();
    };
    handlers.close = [this, &worker](LinkId link, std::string reason) {
      const std::lock_guard lock(mutex_);
      worker.status.reset();
      worker.problem = std::move(reason);
      awaited_.erase(link);
      answered_.notify_all();
    };
    return handlers;
  }

  std::mutex mutex_;
  std::condition_variable answered_;
  std::vector<Surveyed> workers_;
  std::map<LinkId, Surveyed*> links_;
  std::set<LinkId> awaited_;
  Network::Duration silence_;
  Network network_;  // Last, so that its handlers end first.
};

}  // namespace

std::vector<Surveyed> survey(const std::vector<Address>& entries, const std::optional<Keys>& keys,
                             Network::Duration silence) {
  Survey asking(workers_at(entries, silence), keys, silence);
  asking.ask();
  std::this_thread::sleep_for(load_period);
  return asking.ask();
}

}  // namespace stagewise::cluster
