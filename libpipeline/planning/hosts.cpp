#include "libpipeline/planning/hosts.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "graph/base/limits.hpp"
#include "graph/base/text.hpp"
#include "libpipeline/io/scalars.hpp"
#include "libpipeline/pipeline_file/entry.hpp"

namespace stagewise {
namespace {

double in_range(double value, double least, double most) {
  if (value < least || value > most) {
    fail("{} is not from {} to {}", value, least, most);
  }
  return value;
}

double number_within(const Entry& entry, double least, double most) {
  const double value = entry.number();
  return entry.blame([&] { return in_range(value, least, most); });
}

/// In bytes a second. Only the case of its "b" tells "Gb/s" from "GB/s".
double read_bandwidth(const Entry& entry) {
  const std::string& text = entry.text();
  const std::size_t digits = std::min(text.find_first_not_of("0123456789. "), text.size());
  std::string unit = text.substr(digits);
  const bool is_bytes = unit.ends_with("B/s") || unit.ends_with("Bps");
  unit = lower_case(unit);
  const std::size_t prefix = std::string_view("kmgt").find(unit.substr(0, 1));
  const std::set<std::string> endings{"bit/s", "b/s", "bps", "bit"};
  if (digits == 0 || unit.empty() || prefix == std::string::npos ||
      !endings.contains(unit.substr(1))) {
    entry.refuse(fmt::format("{} is not a rate such as 10 Gbit/s or 500 MB/s", quote(text)));
  }
  const double amount =
      entry.blame([&] { return in_range(io::parse_number(text.substr(0, digits)), 1e-3, 1e9); });
  return amount * std::array{1e3, 1e6, 1e9, 1e12}.at(prefix) / (is_bytes ? 1 : 8);
}

Host read_host(const Entry& entry, Host host, const std::vector<std::string>& backends) {
  entry.allow({"count", "threads", "speed", "memory", "link", "latency_ms", "backends"});
  if (const Entry* const threads = entry.find("threads")) {
    host.threads = static_cast<int>(threads->integer(1, limits::threads));
  }
  const Entry* const stated = entry.find("speed");
  const double speed = stated != nullptr ? number_within(*stated, 1e-3, 1e6) : 1;
  host.speeds.assign(backends.size(), entry.find("backends") != nullptr ? 0 : speed);
  for (const Entry& backend : entry["backends"].list()) {
    host.speeds[backend.choice(backends)] = speed;
  }
  if (const Entry* const memory = entry.find("memory")) {
    host.memory = static_cast<double>(memory->parsed(io::parse_bytes));
  }
  if (const Entry* const link = entry.find("link")) {
    host.bandwidth = read_bandwidth(*link);
  }
  if (const Entry* const delay = entry.find("latency_ms")) {
    host.delay = number_within(*delay, 0, 1e6) / 1e3;
  }
  if (std::ranges::max(host.speeds) == 0) {
    entry.at("backends").refuse("a host needs a backend");
  }
  return host;
}

void add_hosts(Cluster& cluster, const std::string& name, std::int64_t count, const Host& host) {
  if (count < 1 || count > limits::planned_hosts - std::ssize(cluster.hosts)) {
    fail("a plan is for 1 to {} hosts", limits::planned_hosts);
  }
  for (std::int64_t number = 1; number <= count; ++number) {
    const std::string full = count == 1 ? name : fmt::format("{}-{}", name, number);
    if (std::ranges::count(cluster.names, full) > 0) {
      fail("two hosts are called {}", quote(full));
    }
    cluster.names.push_back(full);
    cluster.hosts.push_back(host);
  }
}

}  // namespace

Host usual_host(int threads, std::size_t backends) {
  return {.threads = threads,
          .speeds = std::vector<double>(backends, 1),
          .bandwidth = 1e9 / 8,
          .delay = 1e-4};
}

Cluster equal_hosts(std::int64_t count, const Host& host) {
  Cluster cluster{.caller_bandwidth = host.bandwidth};
  add_hosts(cluster, "host", count, host);
  return cluster;
}

Cluster read_hosts(const std::filesystem::path& file, const Host& usual,
                   const std::vector<std::string>& backends) {
  int entries_left = limits::pipeline_file_entries;
  const Entry root = Entry::read(file, entries_left);
  root.at("stagewise").check_version(hosts_file_version);
  root.allow({"stagewise", "hosts", "caller"});
  Cluster cluster;
  for (const Entry& entry : root.at("hosts").map()) {
    const Host host = read_host(entry, usual, backends);
    const Entry* const stated = entry.find("count");
    const std::int64_t count = stated != nullptr ? stated->integer(1) : 1;
    entry.blame([&] { add_hosts(cluster, entry.key, count, host); });
  }
  if (cluster.hosts.empty()) {
    root.at("hosts").refuse("there are no hosts");
  }
  root["caller"].allow({"link"});
  const Entry* const link = root["caller"].find("link");
  cluster.caller_bandwidth = link != nullptr
                                 ? read_bandwidth(*link)
                                 : std::ranges::max(cluster.hosts, {}, &Host::bandwidth).bandwidth;
  return cluster;
}

}  // namespace stagewise
