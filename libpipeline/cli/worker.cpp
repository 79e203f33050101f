// `stagewise worker` and `stagewise keys`

#include "actors/worker/worker.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <mutex>

#include <stagewise/backend.hpp>

#include "actors/cluster/child_worker.hpp"
#include "actors/threads/compute_pool.hpp"
#include "actors/threads/control_groups.hpp"
#include "actors/worker/weight_cache.hpp"
#include "libpipeline/cli/flags/command.hpp"
#include "libpipeline/cli/terminal/interruption.hpp"
#include "libpipeline/compile/backend_registry.hpp"
#include "libpipeline/core/options.hpp"
#include "libpipeline/io/cache_folder.hpp"
#include "libpipeline/io/text_file.hpp"
#include "libpipeline/remote/machine.hpp"
#include "libpipeline/remote/shipping.hpp"
#include "libpipeline/report/words.hpp"

namespace stagewise::cli {
namespace {

using Steady = std::chrono::steady_clock;

/// Drops the line if the stream is full. Nobody may be reading, which is no reason to stop serving.
void write_line(std::FILE* stream, const std::string& line) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  // A pipe that has any room takes this much without waiting.
  const std::string text = line.substr(0, PIPE_BUF - 1) + '\n';
  if (pollfd output{fileno(stream), POLLOUT}; poll(&output, 1, 0) > 0) {
    std::ignore = write(output.fd, text.data(), text.size());
  }
}

void log(const std::string& line) {
  write_line(stderr, line);
}

/// Empty, with a notice, where there is none to write to, as in many containers.
std::filesystem::path default_cache(std::int64_t bytes) try {
  std::filesystem::path folder = io::cache_folder("weights");
  const cluster::WeightCache trial(folder, bytes);
  return folder;
} catch (const Error& error) {
  log(fmt::format("going on without a cache, unless one is given with --cache: {}", error.what()));
  return {};
}

/// The backends that start without settings. A short-lived copy of this process tries them, since
/// a plug-in cannot be unloaded and takes up to a hundred megabytes.
std::set<std::string> usable_backends() {
  std::array<int, 2> ends{};
  const pid_t copy = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (copy < 0) {
    fail_at_runtime("cannot start a process: {}", std::generic_category().message(errno));
  }
  if (copy == 0) {
    for (const BackendInfo& backend : list_backends()) {
      if (backend.is_usable) {
        dprintf(ends[1], "%s\n", backend.name.c_str());
      }
    }
    std::_Exit(0);
  }
  close(ends[1]);
  std::string lines;
  for (char next = 0; read(ends[0], &next, 1) > 0;) {
    lines += next;
  }
  close(ends[0]);
  waitpid(copy, nullptr, 0);
  if (lines.empty()) {
    fail("a backend's plug-in crashed as it started; name those to offer with --backend");
  }
  const std::vector<std::string> names = io::filled_lines(lines);
  return {names.begin(), names.end()};
}

/// A coordinator's word for a backend is only compared with these, since settings may name files.
std::set<std::string> offered_backends(const Options& options) {
  if (options.backends.empty()) {
    return usable_backends();
  }
  std::set<std::string> names;
  for (const auto& backend : backends_for({.preferences = {options.backends}})) {
    names.insert(backend->name());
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
  options.backends = offered_backends(shared);
  options.make_unpack = [libraries, offered = options.backends] {
    return make_unpack(offered, libraries);
  };
  options.threads = shared.threads > 0 ? shared.threads : ComputePool::available_cores();
  options.gflops = measure_gflops();
  options.free_memory = [limit = command.memory] {
    return limit > 0 ? std::min(limit, free_memory()) : free_memory();
  };
  options.log = flags.is_child ? [](const std::string&) {} : log;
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
  if (command.worker.is_child) {
    cluster::serve_parent(serving.port());
    std::_Exit(0);
  }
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
  exit_soon(0);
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
