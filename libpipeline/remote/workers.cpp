#include "libpipeline/remote/workers.hpp"

#include <dlfcn.h>

#include <algorithm>

#include "graph/hosts/search.hpp"
#include "graph/partition/cut.hpp"
#include "libpipeline/compile/measured_row.hpp"
#include "libpipeline/compose/python_function.hpp"
#include "libpipeline/core/options.hpp"

namespace stagewise {
namespace {

using cluster::Address;

/// The `stagewise` program that was installed with this library, whose folder is `lib` or one
/// below that.
std::filesystem::path own_program() {
  Dl_info library{};
  dladdr(reinterpret_cast<const void*>(&open_cluster), &library);
  const std::filesystem::path above =
      std::filesystem::absolute(library.dli_fname).parent_path() / "..";
  std::error_code missing;
  return exists(above / "bin/stagewise", missing) ? above / "bin/stagewise"
                                                  : above / "../bin/stagewise";
}

std::vector<std::string> child_command(const Options& options, int threads) {
  std::vector<std::string> command = python_command();
  if (command.empty()) {
    command.push_back(own_program());
  }
  command.insert(command.end(), {"worker", "--as-child", "--listen=127.0.0.1:0", "--cache-size=0",
                                 fmt::format("--threads={}", threads)});
  if (!options.keys.empty()) {
    command.push_back("--keys=" + absolute(options.keys).string());
  }
  return command;
}

std::vector<Host> known_workers(const cluster::HostStates& all) {
  std::vector<Host> hosts;
  for (const cluster::HostState& host : all) {
    if (host.profile.is_known && host.profile.name != cluster::coordinator_name) {
      hosts.push_back(host.profile.figures);
    }
  }
  return hosts;
}

}  // namespace

Address address_of_worker(const std::string& text, const Options& options) {
  Address address = Address::parse(text);
  if (address.port == 0) {
    fail("worker {} has port 0, which no worker listens on", quote(text));
  }
  cluster::require_safe(address, !options.keys.empty());
  return address;
}

std::optional<cluster::Keys> keys_in(const Options& options) {
  return options.keys.empty() ? std::nullopt : std::optional(cluster::Keys(options.keys));
}

std::vector<Address> addresses_in(const Options& options) {
  if (std::ssize(options.workers) > limits::planned_hosts) {
    fail("there are {} workers, but the limit is {}", options.workers.size(),
         limits::planned_hosts);
  }
  std::vector<Address> addresses;
  for (const std::string& text : options.workers) {
    const Address address = address_of_worker(text, options);
    if (std::ranges::count(addresses, address) > 0) {
      fail("worker {} is listed twice", address.text());
    }
    addresses.push_back(address);
  }
  return addresses;
}

void check_failover(const Failover& failover) {
  using namespace std::chrono_literals;
  if (failover.tries < 1) {
    fail("tries is {}, but must be at least 1", failover.tries);
  }
  if (failover.silence < 300ms || failover.silence > 1h) {
    fail("the silence after which a worker counts as lost must be from 0.3 s to an hour");
  }
  if (failover.patience < 0s || failover.patience > 24h) {
    fail("the patience for a lost worker must be from 0 s to a day");
  }
}

std::unique_ptr<cluster::Cluster> open_cluster(const Options& options, const std::string& title) {
  if (options.workers.empty()) {
    return nullptr;
  }
  if (options.executor == ExecutorKind::Linear) {
    fail("the linear executor runs on the caller's thread, so it cannot have workers");
  }
  const Failover& failover = options.failover;
  check_failover(failover);
  const int threads = threads_in(options);
  return std::make_unique<cluster::Cluster>(cluster::ClusterOptions{
      addresses_in(options), keys_in(options), options.budget, threads,
      child_command(options, threads), failover.local_fallback, failover.tries, failover.silence,
      failover.patience, failover.on_event, title});
}

HostInfo describe_host(const cluster::HostState& host) {
  const cluster::HostProfile& profile = host.profile;
  const bool has_answered = profile.is_known || host.gflops > 0;
  return {.name = profile.name,
          .is_up = profile.is_usable,
          .problem = host.problem,
          .stages = mapped(host.stages, [](SubgraphIndex stage) { return stage.position(); }),
          .threads = has_answered ? profile.figures.threads : 0,
          .gflops = host.gflops,
          .memory_bytes = host.memory_bytes,
          .link_bytes_per_second = host.bandwidth,
          .weight_bytes_sent = host.bytes_sent,
          .backends = {profile.backends.begin(), profile.backends.end()}};
}

int threads_of(const cluster::HostStates& hosts) {
  const std::vector<Host> known = known_workers(hosts);
  const auto threads = sum_of<std::size_t>(
      known, [&](const Host& host) { return std::min(host.threads, limits::threads); });
  const std::size_t listed = hosts.size() - 1;
  if (listed == 0) {
    return hosts[0].profile.figures.threads;
  }
  return static_cast<int>(known.empty() ? listed : threads * listed / known.size());
}

CutOptions cut_for(const cluster::Cluster& workers, const Graph& graph, const Backends& backends,
                   const Tuning& tuning, CutOptions asked) {
  std::vector<Host> hosts = known_workers(workers.hosts());
  if (!asked.assigned.empty() || !asked.cuts.empty() || hosts.empty() ||
      asked.stages > hosts.size() || graph.operations.size() == 0) {
    return asked;
  }
  const auto weight_bytes = sum_of<double>(graph.operations, [&](const Operation& operation) {
    return weights_kept_for(graph, operation, backends, tuning);
  });
  cluster::level_memory(hosts, weight_bytes);
  if (hosts[0].memory == unlimited && std::ranges::count(hosts, hosts[0]) == std::ssize(hosts)) {
    return asked;  // Then balanced parts are best; and where none are asked for, replicas.
  }
  const Placement placement = place(graph, backends, asked.preferences).placement;
  const Row row = make_row(graph, placement, {});
  MeasuredRow costs = measured_row(
      graph, row, backends,
      {.seconds = std::vector<Measurements::ByTensor>(backends.size()), .tuning = tuning});
  for (std::size_t unit = 0; unit < row.units.size(); ++unit) {
    costs.units[unit].seconds = {row.units[unit].cost};
    costs.units[unit].must_cut_after = false;
  }
  const Found found = search(costs, hosts, {.stages = std::min(asked.stages, row.units.size())});
  if (found.stages.size() < 2) {
    return asked;
  }
  std::vector<std::size_t> part_of;
  for (std::size_t part = 0; part < found.stages.size(); ++part) {
    part_of.resize(found.stages[part].end, part);
  }
  CutOptions chosen{.spread = found.stages.size(), .preferences = asked.preferences};
  chosen.assigned = mapped(divide(graph, placement, row, part_of),
                           [&](const Part& part) { return assigned_stage(graph, part); });
  return chosen;
}

}  // namespace stagewise
