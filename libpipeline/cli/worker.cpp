// `stagewise worker` and `stagewise keys`

#include "actors/worker/worker.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include <stagewise/backend.hpp>

#include "actors/cluster/child_worker.hpp"
#include "actors/threads/control_groups.hpp"
#include "actors/worker/weight_cache.hpp"
#include "libpipeline/cli/flags/command.hpp"
#include "libpipeline/cli/terminal/daemon.hpp"
#include "libpipeline/cli/terminal/interruption.hpp"
#include "libpipeline/compile/backend_registry.hpp"
#include "libpipeline/core/options.hpp"
#include "libpipeline/io/cache_folder.hpp"
#include "libpipeline/io/text_file.hpp"
#include "libpipeline/remote/machine.hpp"
#include "libpipeline/remote/shipping.hpp"
#include "libpipeline/remote/workers.hpp"
#include "libpipeline/report/words.hpp"
#include "libpipeline/serve/worker_monitor.hpp"

namespace stagewise::cli {
namespace {

using serve::Level;

void log_event(const cluster::Event& event) {
  static constexpr std::array levels{Level::Debug, Level::Info, Level::Warning};
  serve::log(levels.at(static_cast<std::size_t>(event.kind)),
             fmt::format("{}: {}", event.pipeline, event.text), {{"request", event.request}});
}

/// Empty, with a notice, where there is none to write to, as in many containers.
std::filesystem::path default_cache(std::int64_t bytes) try {
  std::filesystem::path folder = io::cache_folder("weights");
  const cluster::WeightCache trial(folder, bytes);
  return folder;
} catch (const Error& error) {
  serve::log(
      Level::Warning,
      fmt::format("going on without a cache, unless one is given with --cache: {}", error.what()));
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
  options.keys = keys_in(shared);
  options.cache_folder =
      flags.cache.empty() && flags.cache_bytes > 0 ? default_cache(flags.cache_bytes) : flags.cache;
  options.cache_bytes = options.cache_folder.empty() ? 0 : flags.cache_bytes;
  const auto libraries = std::make_shared<Libraries>(flags.libraries);
  // This forks, so it comes before the imports, which may start threads.
  options.backends = offered_backends(shared);
  for (const std::string& module : flags.python_modules) {
    libraries->import_module(module);
  }
  options.modules = libraries->modules();
  options.make_unpack = [libraries, offered = options.backends] {
    return make_unpack(offered, libraries);
  };
  options.threads = threads_in(shared);
  options.gflops = measure_gflops();
  options.free_memory = [limit = command.memory] {
    return limit > 0 ? std::min(limit, free_memory()) : free_memory();
  };
  options.log = flags.is_child ? [](const cluster::Event&) {} : log_event;
  return options;
}

/// The worker's HTTP port.
struct MonitorPort {
  MonitorPort(const cluster::Worker& worker, const ServeFlags& flags)
      : address(cluster::Address::parse(flags.http)),
        monitor(worker, serve::Access(flags.access, {address})),
        server(traffic, flags.access.tls) {
    address = server.listen(address, serve::Scheme::Http, monitor);
  }

  cluster::Address address;
  // No request here has a body, and the pipelines need the descriptors.
  serve::Traffic traffic{{.body_bytes = 0, .connections = 64}};
  serve::WorkerMonitor monitor;
  serve::Server server;
};

}  // namespace

int worker(const Command& command) {
  const Endings endings;
  // Each pipeline takes one for its coordinator, and up to two for each other worker.
  allow_many_descriptors();
  serve::configure_log(command.log);
  const cluster::WorkerOptions options = options_of(command);
  cluster::Worker serving(options);
  if (command.worker.is_child) {
    cluster::serve_parent(serving.port());
    std::_Exit(0);
  }
  std::optional<MonitorPort> port;
  if (!command.serve.http.empty()) {
    port.emplace(serving, command.serve);
  }
  serve::write_line(stdout,
                    fmt::format("listening on {} with {}, {}{}",
                                cluster::Address{options.listen.host, serving.port()}.text(),
                                say_count(options.threads, "thread"),
                                options.keys ? "for the holders of its keys" : "for this machine",
                                port ? "; metrics on " + port->address.text() : ""));
  endings.wait();

  serve::log(Level::Info, "draining " + say_count(serving.pipelines(), "pipeline"));
  if (port) {
    port->monitor.note_draining();
  }
  serving.drain();
  if (!endings.wait_until([&] { return serving.pipelines() == 0; }, command.drain_seconds)) {
    serve::log(Level::Error,
               "ending with requests under way, which their coordinators will run again");
    std::_Exit(1);  // A run may never return.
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
