#include "actors/worker/worker.hpp"

#include <unistd.h>

#include <ctime>
#include <fstream>
#include <random>

#include "actors/worker/session.hpp"
#include "graph/base/error.hpp"
#include "graph/base/non_copyable.hpp"
#include "graph/tensor/memory.hpp"

namespace stagewise::cluster {

/// Each has a link, and so a descriptor. docs/limits.md lists it.
constexpr std::size_t most_pipelines = 256;

namespace {

Token random_token() {
  std::random_device random;
  return Token{random()} << 32 | random();
}

std::chrono::nanoseconds processor_time() {
  timespec time{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

std::int64_t resident_bytes() {
  std::int64_t all_pages = 0;
  std::int64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> all_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

}  // namespace

/// Knows which session each link belongs to.
class Worker::Sessions : NonCopyable {
 public:
  explicit Sessions(WorkerOptions options)
      : options_(std::move(options)),
        cache_(options_.cache_folder, options_.cache_bytes),
        pool_(ComputePool::shared(options_.threads)) {
    make_strand();                       // So that the actors' threads start here too.
    const std::lock_guard lock(mutex_);  // Links may come before the network is in its place.
    network_.emplace(
        options_.keys, options_.listen,
        LinkHandlers{
            [this](LinkId link, const Payload& payload) { receive(link, decode(payload)); },
            [this](LinkId link, const std::string& reason) { on_close(link, reason); }});
  }

  ~Sessions() {
    std::unique_lock lock(mutex_);
    is_draining_ = true;
    while (!leases_.empty()) {
      evict(leases_.begin()->first, "the worker is ending");
    }
    emptied_.wait(lock, [this] { return leaving_ == 0; });
    has_ended_ = true;
  }

  std::uint16_t port() const { return network_->port(); }

  void drain() {
    const std::lock_guard lock(mutex_);
    is_draining_ = true;
    for (const auto& [token, lease] : leases_) {
      network_->send(lease.coordinator, encode(Leaving()), Urgency::Urgent);
    }
  }

  std::size_t pipelines() const {
    const std::lock_guard lock(mutex_);
    return leases_.size();
  }

  std::vector<PipelineStatus> status() const {
    const std::lock_guard lock(mutex_);
    std::vector<PipelineStatus> pipelines;
    pipelines.reserve(leases_.size());
    for (const auto& [token, lease] : leases_) {
      pipelines.push_back({lease.session->name(), lease.session->totals().read()});
    }
    return pipelines;
  }

 private:
  struct Lease {
    LinkId coordinator;
    ActorOwner<Session> session;
    std::string title;
  };

  void receive(LinkId link, Message message) {
    const std::lock_guard lock(mutex_);
    if (has_ended_) {
      return;
    }
    if (const auto found = tokens_.find(link); found != tokens_.end()) {
      const Lease& lease = leases_.at(found->second);
      if (link != lease.coordinator && !std::holds_alternative<Values>(message)) {
        fail("a peer sent a message out of turn");
      }
      lease.session->take(link, std::move(message));
    } else if (const auto* const hello = std::get_if<Hello>(&message)) {
      greet(link, *hello);
    } else if (std::holds_alternative<Inquiry>(message)) {
      network_->send(link, encode(describe()));
    } else {
      fail("it did not begin with a greeting");
    }
  }

  Status describe() const {
    Status all{.release = STAGEWISE_VERSION,
               .is_draining = is_draining_,
               .threads = options_.threads,
               .uptime = Clock::now() - started_at_,
               .processor_time = processor_time(),
               .resident_bytes = resident_bytes(),
               .free_bytes = options_.free_memory(),
               .backends = options_.backends};
    for (const auto& [token, lease] : leases_) {
      Status::Pipeline pipeline{lease.session->name(), lease.title};
      for (const auto& [stage, metrics] : lease.session->totals().read()) {
        pipeline.stages.push_back(static_cast<std::uint32_t>(stage));
        pipeline.runs += metrics.requests;
        pipeline.failures += metrics.failures;
        pipeline.waiting += metrics.queue_depth;
      }
      all.pipelines.push_back(std::move(pipeline));
    }
    // In the order in which they came: their names end in that number.
    std::ranges::sort(all.pipelines, {}, [](const Status::Pipeline& pipeline) {
      return std::pair(pipeline.name.size(), pipeline.name);
    });
    return all;
  }

  void greet(LinkId link, Hello hello) {
    hello.silence =
        std::clamp<Network::Duration>(hello.silence, 2 * Network::heartbeat, std::chrono::hours(1));
    if (hello.token ? !leases_.contains(*hello.token) : is_draining_) {
      network_->send(link, encode(Leaving()));
      return;
    }
    network_->set_silence(link, hello.silence);
    if (hello.token) {
      tokens_[link] = *hello.token;
      network_->send(link, encode(Echo{Clock::now()}));
      return;
    }
    try {
      admit(link, hello);
    } catch (...) {
      network_->send(link, encode(Leaving{current_error_message()}));
    }
  }

  void admit(LinkId link, const Hello& hello) {
    if (leases_.size() >= most_pipelines) {
      fail("the worker has {} pipelines, which is its limit", leases_.size());
    }
    const Token token = random_token();
    const auto ask_out = [this, token](const std::string& reason) {
      const std::lock_guard lock(mutex_);
      evict(token, reason);
    };
    leases_[token] = {
        link,
        ActorOwner<Session>(new Session({options_, *network_, cache_, ask_out},
                                        fmt::format("pipeline {}", ++last_session_), link, hello)),
        hello.title};
    tokens_[link] = token;
    network_->send(link,
                   encode(Welcome{token, options_.advertised ? options_.advertised->text() : "",
                                  options_.threads, options_.gflops, options_.free_memory(),
                                  options_.modules, options_.backends, instance_}));
  }

  void on_close(LinkId link, const std::string& reason) {
    const std::lock_guard lock(mutex_);
    if (const auto entry = tokens_.extract(link);
        entry && leases_.at(entry.mapped()).coordinator == link) {
      evict(entry.mapped(), reason);
    }
  }

  void evict(Token token, const std::string& reason) {
    auto lease = leases_.extract(token);
    if (!lease) {
      return;
    }
    std::erase_if(tokens_, [&](const auto& entry) {
      if (entry.second == token) {
        network_->close(entry.first);
      }
      return entry.second == token;
    });
    ++leaving_;
    // Its end waits for its runs, which the network's thread must not.
    std::shared_ptr<Session> evicted = std::move(lease.mapped().session);
    calls_.post([this, reason, session = std::move(evicted)]() mutable {
      const std::string name = session->name();
      session.reset();
      release_spare_memory();
      options_.log({Event::Kind::Change, name, "freed: " + reason});
      const std::lock_guard lock(mutex_);
      --leaving_;
      emptied_.notify_all();
    });
  }

  WorkerOptions options_;
  Token instance_ = random_token();
  Clock::time_point started_at_ = Clock::now();
  WeightCache cache_;
  /// Held so that its threads start with the worker, where a failure can be told.
  std::shared_ptr<ComputePool> pool_;
  mutable std::mutex mutex_;
  std::condition_variable emptied_;
  std::map<Token, Lease> leases_;
  /// Of coordinators' and peers' links.
  std::map<LinkId, Token> tokens_;
  /// Sessions that are being destroyed.
  std::size_t leaving_ = 0;
  std::uint64_t last_session_ = 0;
  bool is_draining_ = false;
  /// The network is being destroyed. Messages may still come, but none can be answered.
  bool has_ended_ = false;
  ThreadPool& calls_ = ThreadPool::for_calls();
  std::optional<Network> network_;  // Last, so that its handlers end first.
};

Worker::Worker(WorkerOptions options) : sessions_(std::make_unique<Sessions>(std::move(options))) {}

Worker::~Worker() = default;

std::uint16_t Worker::port() const {
  return sessions_->port();
}

void Worker::drain() {
  sessions_->drain();
}

std::size_t Worker::pipelines() const {
  return sessions_->pipelines();
}

std::vector<PipelineStatus> Worker::status() const {
  return sessions_->status();
}

}  // namespace stagewise::cluster
