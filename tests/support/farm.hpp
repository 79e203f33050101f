#pragma once

#include <deque>
#include <mutex>

#include <stagewise/stagewise.hpp>

#include "tests/support/process.hpp"

namespace stagewise::test {

/// One of the modules in tests/libpipeline/library.
Module test_module(const std::string& name, const Settings& settings = {});
const std::string& test_library();

/// Real workers of one thread, each with its own cache and with the tests' library.
class Farm {
 public:
  enum class Wiring : std::uint8_t {
    Loopback,
    LoopbackWithKeys,
    /// Each has a network namespace of its own, on a bridge in this process's, and they use keys.
    Namespaces,
  };

  /// Whether this process was started by tests/own-network.sh, and so may wire namespaces.
  static bool has_own_network();

  /// Every worker gets `flags` too.
  explicit Farm(std::size_t workers, Wiring wiring = Wiring::Loopback, Words flags = {});
  Farm(const Farm&) = delete;
  Farm& operator=(const Farm&) = delete;
  ~Farm();

  std::size_t size() const { return machines_.size(); }
  const std::string& address(std::size_t worker) const { return machines_[worker].address; }
  const Process& process(std::size_t worker) const { return *machines_[worker].process; }
  std::filesystem::path cache(std::size_t worker) const { return folder_ / std::to_string(worker); }
  std::filesystem::path keys() const { return folder_ / "keys"; }

  /// The options with these workers, whose events it collects. It must outlive their pipeline.
  Options options(Options others = {}) const;
  /// One a line.
  std::string events() const;

  void kill(std::size_t worker) { machines_[worker].process.reset(); }
  /// On its old address, in place of one that is running.
  void start(std::size_t worker, const Words& more_flags = {});

  // These need namespaces.

  bool can_partition() const { return wiring_ == Wiring::Namespaces; }
  /// Without a word to either side.
  void set_cut_off(std::size_t worker, bool is_cut_off) const;
  /// Workers that are isolated reach this process, but not each other.
  void set_isolated(std::size_t worker, bool is_isolated) const;
  /// In both directions. False if the kernel cannot.
  bool slow_down(std::size_t worker, const std::string& rate) const;
  /// What this process's link has carried, both ways.
  static std::int64_t bytes_carried_here();

 private:
  struct Machine {
    std::string address;
    /// Keeps its namespace.
    std::optional<Process> holder;
    std::optional<Process> process;
  };

  void wire(std::size_t worker);
  Words within(std::size_t worker, const Words& command) const;

  Folder folder_;
  Wiring wiring_;
  Words flags_;
  std::deque<Machine> machines_;
  mutable std::mutex mutex_;
  mutable std::string events_;
};

}  // namespace stagewise::test
