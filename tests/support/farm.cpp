#include "tests/support/farm.hpp"

#include <array>
#include <sstream>

#include <fstream>
#include "actors/net/keys.hpp"

#include "graph/base/error.hpp"

namespace stagewise::test {
namespace {

namespace fs = std::filesystem;

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Finished attempt(const Words& command) {
  return Process("/", {command.begin() + 1, command.end()}, "", command[0]).finish();
}

void run(const Words& command) {
  if (const Finished finished = attempt(command); finished.status != 0) {
    fail("{} failed: {}", quote_all(command), finished.errors);
  }
}

/// It dies with this process, even if that crashes.
void launch(std::optional<Process>& process, const Words& command) {
  process.reset();
  process.emplace("/", Words{"--pdeathsig", "KILL"} + command, "", "setpriv");
}

std::string link_of(std::size_t worker) {
  return fmt::format("worker{}", worker);
}

}  // namespace

const std::string& test_library() {
  static const std::string file = STAGEWISE_TEST_LIBRARY;
  return file;
}

Module test_module(const std::string& name, const Settings& settings) {
  return Module::library(test_library(), name, settings);
}

bool Farm::has_own_network() {
  return std::getenv("STAGEWISE_OWN_NETWORK") != nullptr;  // NOLINT(concurrency-mt-unsafe)
}

Farm::Farm(std::size_t workers, Wiring wiring, Words flags)
    : wiring_(wiring), flags_(std::move(flags)), machines_(workers) {
  if (wiring != Wiring::Loopback) {
    cluster::make_keys(keys());
    flags_ = flags_ + Words{"--keys", keys()};
  }
  if (can_partition()) {
    if (!has_own_network()) {
      fail("namespaces are wired only within a network of this process's own");
    }
    run({"ip", "link", "add", "farm", "address", "02:00:00:00:00:01", "up", "type", "bridge"});
    run({"ip", "address", "add", "10.77.0.1/24", "dev", "farm"});
  }
  for (std::size_t worker = 0; worker < workers; ++worker) {
    machines_[worker].address = "127.0.0.1:0";
    if (can_partition()) {
      wire(worker);
    }
    start(worker);
  }
}

Farm::~Farm() {  // NOLINT(bugprone-exception-escape)
  for (std::size_t worker = 0; can_partition() && worker <= size(); ++worker) {
    attempt({"ip", "link", "delete", worker < size() ? link_of(worker) : "farm"});
  }
}

void Farm::wire(std::size_t worker) {
  Machine& machine = machines_[worker];
  launch(machine.holder, {"unshare", "--net", "sh", "-c", "echo; exec sleep infinity"});
  machine.holder->wait_for_lines(1);
  const std::string host = fmt::format("10.77.0.{}", worker + 2);
  machine.address = host + ":7000";
  run({"ip", "link", "add", link_of(worker), "up", "master", "farm", "type", "veth", "peer", "name",
       "eth0", "netns", std::to_string(machine.holder->id())});
  run(within(worker, {"ip", "address", "add", host + "/24", "dev", "eth0"}));
  run(within(worker, {"ip", "link", "set", "eth0", "up"}));
}

Words Farm::within(std::size_t worker, const Words& command) const {
  const std::optional<Process>& holder = machines_[worker].holder;
  return holder ? Words{"nsenter", "--net", "--target", std::to_string(holder->id())} + command
                : command;
}

void Farm::start(std::size_t worker, const Words& more_flags) {
  Machine& machine = machines_[worker];
  const Words usual{
      Process::stagewise(), "worker", "--listen",    machine.address, "--threads", "1", "--cache",
      cache(worker),        "--load", test_library()};
  launch(machine.process, within(worker, usual + flags_ + more_flags));
  wait_until("the worker listens", [&] {
    if (machine.process->has_ended()) {
      fail("the worker did not start: {}", machine.process->errors());
    }
    return machine.process->output().ends_with('\n');
  });
  std::string word;
  std::istringstream(machine.process->output()) >> word >> word >> machine.address;
}

Options Farm::options(Options others) const {
  for (const Machine& machine : machines_) {
    others.workers.push_back(machine.address);
  }
  others.keys = wiring_ != Wiring::Loopback ? keys() : fs::path();
  others.failover.on_event = [this](const std::string& event) {
    const std::lock_guard lock(mutex_);
    events_ += event + '\n';
  };
  return others;
}

std::string Farm::events() const {
  const std::lock_guard lock(mutex_);
  return events_;
}

void Farm::set_cut_off(std::size_t worker, bool is_cut_off) const {
  run(Words{"ip", "link", "set", link_of(worker)} +
      (is_cut_off ? Words{"nomaster"} : Words{"master", "farm"}));
}

void Farm::set_isolated(std::size_t worker, bool is_isolated) const {
  run({"ip", "link", "set", link_of(worker), "type", "bridge_slave", "isolated",
       is_isolated ? "on" : "off"});
}

bool Farm::slow_down(std::size_t worker, const std::string& rate) const {
  const auto shaping = [&](const std::string& link) {
    return Words{"tc",   "qdisc", "add",   "dev", link,      "root", "tbf",
                 "rate", rate,    "burst", "32k", "latency", "50ms"};
  };
  return attempt(shaping(link_of(worker))).status == 0 &&
         attempt(within(worker, shaping("eth0"))).status == 0;
}

std::int64_t Farm::bytes_carried_here() {
  std::ifstream table("/proc/self/net/dev");
  for (std::string word; word != "farm:" && table >> word;) {
  }
  std::array<std::int64_t, 9> columns{};
  for (std::int64_t& column : columns) {
    table >> column;
  }
  return columns[0] + columns[8];
}

}  // namespace stagewise::test
