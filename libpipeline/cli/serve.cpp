// `stagewise serve`

#include <future>

#include "graph/base/snapshots.hpp"
#include "graph/base/text.hpp"
#include "libpipeline/cli/flags/command.hpp"
#include "libpipeline/cli/terminal/daemon.hpp"
#include "libpipeline/cli/terminal/interruption.hpp"
#include "libpipeline/io/cache_folder.hpp"
#include "libpipeline/report/words.hpp"
#include "libpipeline/serve/service.hpp"

namespace stagewise::cli {
namespace {

using serve::Level;
using serve::Scheme;

/// Each argument is NAME=PATH, or a path whose file gives the name.
std::map<std::string, std::filesystem::path> named_models(const std::vector<std::string>& words) {
  std::map<std::string, std::filesystem::path> named;
  for (const std::string& word : words) {
    std::error_code missing;
    const std::size_t sign =
        std::filesystem::exists(word, missing) ? std::string::npos : word.find('=');
    const std::filesystem::path path = word.substr(sign + 1);
    const std::string name =
        sign != std::string::npos ? word.substr(0, sign) : serve::default_name(path);
    if (name.empty() || path.empty() || name != legible(name)) {
      fail("{} is not NAME=MODEL, with a name of printable letters", quote(word));
    }
    if (!named.emplace(name, path).second) {
      fail("two models are called {}; name them as NAME=MODEL", quote(name));
    }
  }
  return named;
}

std::map<Scheme, cluster::Address> ports_of(const ServeFlags& flags) {
  if (flags.http.empty() && flags.grpc.empty()) {
    return {{Scheme::Http, {"127.0.0.1", 8000}}, {Scheme::Grpc, {"127.0.0.1", 8001}}};
  }
  std::map<Scheme, cluster::Address> ports;
  for (const auto& [scheme, text] :
       {std::pair(Scheme::Http, flags.http), std::pair(Scheme::Grpc, flags.grpc)}) {
    if (!text.empty()) {
      ports.emplace(scheme, cluster::Address::parse(text));
    }
  }
  return ports;
}

/// Stagewise's cache; or empty where there is none, as in many containers.
std::filesystem::path snapshot_folder() try { return io::cache_folder(""); } catch (const Error&) {
  return {};
}

serve::ServiceOptions service_options(const Command& command) {
  const ServeFlags& flags = command.serve;
  return {{named_models(flags.models), flags.repository},
          {command.options, command.text.language, flags.limits.queue},
          flags.poll,
          flags.allows_control,
          flags.sequence_idle};
}

}  // namespace

int serve_models(const Command& command) {
  const Endings endings;
  allow_many_descriptors();
  limit_malloc_arenas();
  serve::configure_log(command.log);
  start_taking_snapshots(snapshot_folder());
  const ServeFlags& flags = command.serve;
  const auto ports = ports_of(flags);
  const serve::Access access(flags.access,
                             mapped(ports, [](const auto& port) { return port.second; }));
  serve::Traffic traffic(flags.limits);
  std::optional<serve::Service> service;
  serve::Server server(traffic, flags.access.tls);  // After the service, so that it stops first.

  // Loading may take minutes, and no request is lost if a signal ends it.
  std::future<void> loading = std::async(
      std::launch::async, [&] { service.emplace(traffic, access, service_options(command)); });
  const auto has_loaded = [&] {
    return loading.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  };
  if (!endings.wait_until(has_loaded)) {
    std::_Exit(0);
  }
  loading.get();

  std::vector<std::string> places;
  places.reserve(ports.size());
  for (const auto& [scheme, address] : ports) {
    places.push_back(fmt::format("{}{}://{}", scheme == Scheme::Http ? "http" : "grpc",
                                 flags.access.tls.certificate.empty() ? "" : "s",
                                 server.listen(address, scheme, *service).text()));
  }
  serve::write_line(stdout,
                    fmt::format("serving {} on {}", say_count(service->model_count(), "model"),
                                joined(places, " and ")));
  endings.wait();

  serve::log(Level::Info, "draining " + say_count(traffic.connections, "connection"));
  server.drain();
  if (!endings.wait_until([&] { return traffic.connections == 0; }, command.drain_seconds)) {
    serve::log(Level::Error, "ending with requests under way");
    std::_Exit(1);  // A run may never return.
  }
  // A client that has not closed its side may still be reading its last response.
  endings.wait_until([&] { return traffic.sockets == 0; }, 0.5);
  exit_soon(0);
  return 0;
}

}  // namespace stagewise::cli
