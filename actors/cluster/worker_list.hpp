#pragma once

#include "actors/cluster/deployer.hpp"

namespace stagewise::cluster {

/// Decides which workers a pipeline has. It keeps the entries that the user has listed, looks up
/// those that are names again and again, and adds and retires workers to match. All calls are on
/// the coordinator's strand, and none waits for a resolver.
class WorkerList {
 public:
  /// All must outlive it. `post` leads to the strand.
  WorkerList(const ClusterOptions& options, WorkerLinks& links, Deployer& deployer, Post post);

  /// In the order of their numbers.
  std::vector<Address> entries() const;
  /// Whether all workers have answered or failed to.
  bool has_tried_all() const;

  /// `done` is called when the entry's workers have answered or failed to.
  void add(const Address& address, Done done);
  /// `done` is called when they are gone, or if they turn out to be needed.
  void remove(const Address& address, Done done);

  /// Starts the lookups that are due.
  void tick();
  /// Ends the additions and removals that are complete, and takes back workers that are needed.
  void settle();
  void break_down(const std::string& message);

 private:
  struct Entry {
    Address address;
    /// Whether the name has ever had several addresses. Until then it stands for one worker, which
    /// is known by that name.
    bool has_many = false;
    /// Whether the user has been told that it has more addresses than there is room for.
    bool has_overflowed = false;
    /// The lookup that is under way, or 0; and when the latest began.
    std::uint64_t lookup = 0;
    Clock::time_point looked_up_at;
    Done adding;
    Done removing;
  };

  void list(const Address& address, Done done);
  std::vector<HostIndex> workers_of(std::size_t number) const;
  bool has_tried(std::size_t number) const;
  /// Absent unless a worker is known by that address.
  HostIndex worker_at(const Address& address) const;

  void look_up(std::size_t number);
  void on_found(std::size_t number, const std::vector<Address>& found);
  void on_not_found(std::size_t number, const std::string& reason);
  void match(std::size_t number, const std::vector<Address>& addresses);
  /// False, and the workers stay, if some are in use and a stage would have no other place.
  bool retire(const std::vector<HostIndex>& hosts);
  void take_back_retired(const std::string& obstacle);

  const ClusterOptions& options_;
  WorkerLinks& links_;
  Deployer& deployer_;
  Post post_;
  /// By the numbers that modules know them by. A new one gets the lowest that is free.
  std::map<std::size_t, Entry> entries_;
  /// The numbers of those that are being added or removed.
  std::set<std::size_t> changing_;
  std::uint64_t last_lookup_ = 0;
};

}  // namespace stagewise::cluster
