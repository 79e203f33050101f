// `stagewise worker` and `stagewise keys`

#include "actors/worker/worker.hpp"

#include <sys/resource.h>

#include <csignal>

#include <stagewise/backend.hpp>

#include "actors/compute_pool.hpp"
#include "actors/control_groups.hpp"
#include "actors/worker/weight_cache.hpp"
#include "libpipeline/backends/available.hpp"
#include "libpipeline/cli/command.hpp"
#include "libpipeline/options.hpp"
#include "libpipeline/remote/machine.hpp"
#include "libpipeline/remote/shipping.hpp"
#include "libpipeline/report/words.hpp"

namespace stagewise::cli {
namespace {

using Steady = std::chrono::steady_clock;

/// Nobody may be reading, which is no reason to stop serving.
void write_line(std::FILE* stream, const std::string& line) {
  std::fputs((line + '\n').c_str(), stream);
  std::fflush(stream);
}

void log(const std::string& line) {
  write_line(stderr, line);
}

/// Empty, with a notice, where there is none to write to, as in many containers.
std::filesystem::path default_cache(std::int64_t bytes) try {
  for (const auto& [variable, within] :
       {std::pair("XDG_CACHE_HOME", "stagewise/weights"), {"HOME", ".cache/stagewise/weights"}}) {
    if (const char* const root = std::getenv(variable); root != nullptr && root[0] == '/') {
      std::filesystem::path folder = std::filesystem::path(root) / within;
      const cluster::WeightCache trial(folder, bytes);
      return folder;
    }
  }
  fail("there is no home folder");
} catch (const Error& error) {
  log(fmt::format("going on without a cache, unless one is given with --cache: {}", error.what()));
  return {};
}

/// A coordinator's word for a backend is only compared with these, since settings may name files.
std::vector<std::string> offered_backends(const Options& options) {
  std::vector<std::string> names = options.backends;
  for (const BackendInfo& backend : names.empty() ? list_backends() : std::vector<BackendInfo>()) {
    if (backend.is_usable) {
      names.push_back(backend.name);
    }
  }
  return names;
}

cluster::WorkerOptions options_of(const Command& command) {
  const WorkerFlags& flags = command.worker;
  const Options& shared = command.options;
  check_executor_options(shared);
  cluster::WorkerOptions options{cluster::Address::parse(flags.listen)};
  cluster::require_safe(options.listen, !shared.keys.empty());
  if (!flags.advertise.empty()) {
    options.advertised = cluster::Address::parse(flags.advertise);
    cluster::require_safe(*options.advertised, !shared.keys.empty());
  }
  if (!shared.keys.empty()) {
    options.keys.emplace(shared.keys);
  }
  options.cache_folder =
      flags.cache.empty() && flags.cache_bytes > 0 ? default_cache(flags.cache_bytes) : flags.cache;
  options.cache_bytes = options.cache_folder.empty() ? 0 : flags.cache_bytes;
  const auto libraries = std::make_shared<const Libraries>(flags.libraries);
  options.modules = libraries->modules();
  const CutOptions offered{.preferences = {offered_backends(shared)}};
  for (const auto& backend : backends_for(offered)) {
    options.backends.insert(backend->name());
  }
  options.make_unpack = [libraries, offered] {
    return make_unpack(backends_for(offered, true), libraries);
  };
  options.threads = shared.threads > 0 ? shared.threads : ComputePool::available_cores();
  options.gflops = measure_gflops();
  options.free_memory = [limit = command.memory] {
    return limit > 0 ? std::min(limit, free_memory()) : free_memory();
  };
  options.log = log;
  return options;
}

/// Each pipeline takes one for its coordinator, and up to two for each other worker.
void allow_many_descriptors() {
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
}

/// The signals that end a worker. They are taken here, and by no thread that starts later.
class Endings {
 public:
  Endings() {
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGTERM);
    sigaddset(&signals_, SIGINT);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
    std::signal(SIGPIPE, SIG_IGN);
  }

  /// Waits a little for one.
  bool take() const {
    const timespec pause{0, 50'000'000};
    return sigtimedwait(&signals_, nullptr, &pause) > 0;
  }

  void wait() const {
    while (sigwaitinfo(&signals_, nullptr) < 0) {
    }
  }

 private:
  sigset_t signals_{};
};

}  // namespace

int worker(const Command& command) {
  const Endings endings;
  allow_many_descriptors();
  const cluster::WorkerOptions options = options_of(command);
  cluster::Worker serving(options);
  write_line(stdout,
             fmt::format("listening on {} with {}, {}",
                         cluster::Address{options.listen.host, serving.port()}.text(),
                         say_count(options.threads, "thread"),
                         options.keys ? "for the holders of its keys" : "for this machine"));
  endings.wait();

  log(fmt::format("draining {}", say_count(serving.pipelines(), "pipeline")));
  serving.drain();
  const Steady::time_point start = Steady::now();
  while (serving.pipelines() > 0) {
    if (endings.take() ||
        Steady::now() - start > std::chrono::duration<double>(command.worker.drain_seconds)) {
      log("ending with requests under way, which their coordinators will run again");
      std::_Exit(1);  // A run may never return.
    }
  }
  return 0;
}

int keys(const Command& command) {
  cluster::make_keys(command.options.keys);
  fmt::print(
      "Wrote a new cluster's keys to {}. Copy that folder to each of its machines, for its owner "
      "alone, and name it with --keys.\n",
      printable(command.options.keys.string()));
  return 0;
}

}  // namespace stagewise::cli
