#include "actors/cluster/worker_list.hpp"

#include <algorithm>
#include <ranges>

#include "graph/base/error.hpp"
#include "graph/base/limits.hpp"

namespace stagewise::cluster {

WorkerList::WorkerList(const ClusterOptions& options, WorkerLinks& links, Deployer& deployer,
                       Post post)
    : options_(options), links_(links), deployer_(deployer), post_(std::move(post)) {
  for (const Address& address : options.workers) {
    list(address, nullptr);
  }
}

std::vector<Address> WorkerList::entries() const {
  std::vector<Address> addresses;
  for (const auto& [number, entry] : entries_) {
    if (!entry.removing) {
      addresses.push_back(entry.address);
    }
  }
  return addresses;
}

std::vector<HostIndex> WorkerList::workers_of(std::size_t number) const {
  std::vector<HostIndex> hosts = links_.listed();
  std::erase_if(hosts,
                [&](HostIndex host) { return links_.workers()[host].entry.number != number; });
  return hosts;
}

HostIndex WorkerList::worker_at(const Address& address) const {
  for (const HostIndex host : links_.listed()) {
    if (links_.workers()[host].address == address) {
      return host;
    }
  }
  return {};
}

bool WorkerList::has_tried(std::size_t number) const {
  return std::ranges::all_of(workers_of(number), [this](HostIndex host) {
    const WorkerLinks::Worker& worker = links_.workers()[host];
    return worker.is_known || worker.is_retired || !worker.problem.empty();
  });
}

bool WorkerList::has_tried_all() const {
  return std::ranges::all_of(entries_ | std::views::keys,
                             [this](std::size_t number) { return has_tried(number); });
}

void WorkerList::list(const Address& address, Done done) {
  std::size_t number = 0;
  while (entries_.contains(number)) {
    ++number;
  }
  if (!links_.add(address, {number, address.text()})) {
    fail("the pipeline has {} workers, which is the limit", limits::planned_hosts);
  }
  if (done) {
    changing_.insert(number);
  }
  entries_[number] = {.address = address, .adding = std::move(done)};
}

void WorkerList::add(const Address& address, Done done) {
  if (worker_at(address) ||
      std::ranges::count(entries_ | std::views::values, address, &Entry::address) > 0) {
    fail("worker {} is listed already", address.text());
  }
  list(address, std::move(done));
}

void WorkerList::remove(const Address& address, Done done) {
  const auto found = std::ranges::find_if(
      entries_, [&](const auto& entry) { return entry.second.address == address; });
  if (found == entries_.end()) {
    if (const HostIndex host = worker_at(address)) {
      fail("worker {} comes from the name {}; remove that name, or stop the worker", address.text(),
           links_.workers()[host].entry.name);
    }
    fail("worker {} is not listed", address.text());
  }
  auto& [number, entry] = *found;
  if (entry.removing) {
    fail("worker {} is being removed already", address.text());
  }
  if (!retire(workers_of(number))) {
    fail(
        "worker {} stays, since no other can take its stages; add one first, or allow a local "
        "fallback",
        address.text());
  }
  entry.removing = std::move(done);
  changing_.insert(number);
}

bool WorkerList::retire(const std::vector<HostIndex>& hosts) {
  const auto is_up = [this](HostIndex host) { return links_.workers()[host].is_usable(); };
  if (std::ranges::any_of(hosts, is_up) && !deployer_.can_spare({hosts.begin(), hosts.end()})) {
    return false;
  }
  for (const HostIndex host : hosts) {
    links_.set_retired(host, true);
  }
  if (!hosts.empty()) {
    deployer_.place_all();
  }
  return true;
}

void WorkerList::tick() {
  const Clock::time_point now = Clock::now();
  const auto is_up = [this](HostIndex host) { return links_.workers()[host].is_usable(); };
  for (const auto& [number, entry] : entries_) {
    if (entry.address.is_numeric() || entry.removing) {
      continue;
    }
    const Clock::duration age = now - entry.looked_up_at;
    if (entry.lookup != 0) {
      if (age > options_.silence) {
        on_not_found(number, "the lookup of its name gave no answer");
      }
      continue;
    }
    // The replacement of a worker that is down is looked for sooner.
    if (age >= options_.lookup_interval ||
        (age >= options_.lookup_interval / 5 && !std::ranges::all_of(workers_of(number), is_up))) {
      look_up(number);
    }
  }
}

void WorkerList::look_up(std::size_t number) {
  Entry& entry = entries_.at(number);
  entry.lookup = ++last_lookup_;
  entry.looked_up_at = Clock::now();
  // The task may outlive the pipeline, so it has copies of all that it uses.
  ThreadPool::for_calls().post([this, number, lookup = entry.lookup, name = entry.address,
                                resolve = options_.resolve, post = post_] {
    std::vector<Address> found;
    std::string problem = "its name has no address";
    try {
      found = resolve(name);
    } catch (...) {
      problem = current_error_message();
    }
    post([this, number, lookup, found = std::move(found), problem = std::move(problem)] {
      const auto asker = entries_.find(number);
      if (asker != entries_.end() && asker->second.lookup == lookup) {
        asker->second.lookup = 0;
        if (!asker->second.removing) {
          found.empty() ? on_not_found(number, problem) : on_found(number, found);
        }
      }
    });
  });
}

// The workers that were found before stay as they are.
void WorkerList::on_not_found(std::size_t number, const std::string& reason) {
  for (const HostIndex host : workers_of(number)) {
    links_.note_unresolved(host, reason);
  }
}

void WorkerList::on_found(std::size_t number, const std::vector<Address>& found) {
  Entry& entry = entries_.at(number);
  const std::vector<Address> addresses = of_one_family(found);
  const HostIndex named = worker_at(entry.address);
  if (!entry.has_many && addresses.size() == 1 && named) {
    // With both kinds of address, the dialler finds the one that the worker listens on.
    links_.aim(named, found.size() == 1 ? found[0] : entry.address);
  } else {
    entry.has_many = true;
    if (named) {
      const Address dialled = links_.workers()[named].dialled;
      if (std::ranges::count(addresses, dialled) > 0 && !worker_at(dialled)) {
        links_.rename(named, dialled);
      }
    }
    match(number, addresses);
  }
  links_.tick();
}

void WorkerList::match(std::size_t number, const std::vector<Address>& addresses) {
  std::vector<HostIndex> idle;
  std::vector<HostIndex> working;
  for (const HostIndex host : workers_of(number)) {
    const WorkerLinks::Worker& worker = links_.workers()[host];
    if (!worker.is_retired && std::ranges::count(addresses, worker.address) == 0) {
      (worker.is_usable() ? working : idle).push_back(host);
    }
  }
  retire(idle);
  // Those that are still needed are tried again after the next lookup.
  retire(working);

  Entry& entry = entries_.at(number);
  for (const Address& address : addresses) {
    if (!worker_at(address) && !links_.add(address, {number, entry.address.text()})) {
      if (!std::exchange(entry.has_overflowed, true)) {
        options_.notify(fmt::format("some addresses of {} are left out: the limit is {} workers",
                                    entry.address.text(), limits::planned_hosts));
      }
      return;
    }
  }
  entry.has_overflowed = false;
}

void WorkerList::settle() {
  if (const std::optional<std::string> obstacle = deployer_.obstacle()) {
    take_back_retired(*obstacle);
  }
  std::erase_if(changing_, [this](std::size_t number) {
    Entry& entry = entries_.at(number);
    if (entry.adding && has_tried(number)) {
      for (const HostIndex host : workers_of(number)) {
        if (const std::optional<std::string> notice = links_.absence_of(host)) {
          options_.notify(*notice);
        }
      }
      std::exchange(entry.adding, nullptr)({});
    }
    if (entry.removing && workers_of(number).empty()) {
      entries_.extract(number).mapped().removing({});
      return true;
    }
    return !entry.adding && !entry.removing;
  });
}

// The others have refused the stages, or have been lost meanwhile.
void WorkerList::take_back_retired(const std::string& obstacle) {
  bool has_any = false;
  for (const HostIndex host : links_.listed()) {
    const WorkerLinks::Worker& worker = links_.workers()[host];
    if (!worker.is_retired || worker.state != WorkerLinks::State::Up) {
      continue;
    }
    has_any = true;
    links_.set_retired(host, false);
    if (Entry& entry = entries_.at(worker.entry.number); entry.removing) {
      std::exchange(entry.removing, nullptr)(fmt::format(
          "worker {} stays, since no other can take its stages: {}", worker.entry.name, obstacle));
    }
  }
  if (has_any) {
    deployer_.place_all();
  }
}

void WorkerList::break_down(const std::string& message) {
  for (const std::size_t number : std::exchange(changing_, {})) {
    for (Done* const done : {&entries_.at(number).adding, &entries_.at(number).removing}) {
      if (*done) {
        std::exchange(*done, nullptr)(message);
      }
    }
  }
}

}  // namespace stagewise::cluster
