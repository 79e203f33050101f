#pragma once

#include <filesystem>
#include <set>

#include "actors/net/network.hpp"
#include "actors/wire/portable_program.hpp"

/// What `stagewise worker` is started with.
namespace stagewise::cluster {

/// Something that a worker's operator may want to know.
struct Event {
  enum class Kind : std::uint8_t { Detail, Change, Trouble };

  Kind kind;
  std::string_view pipeline;
  std::string_view text;
  /// The label of the request that it concerns, if any.
  std::string_view request = {};
};

struct WorkerOptions {
  Address listen;
  /// Where other workers reach it, if not where coordinators do.
  std::optional<Address> advertised;
  std::optional<Keys> keys;
  int threads = 1;
  /// Of one thread.
  double gflops = 1;
  /// What a pipeline that comes now may plan to use.
  std::function<std::int64_t()> free_memory;
  /// The libraries' modules that `make_unpack` knows.
  std::set<std::string> modules;
  /// Likewise the names of backends.
  std::set<std::string> backends;
  /// Called for each pipeline, whose stages may then share scratch memory.
  std::function<Unpack()> make_unpack;
  std::filesystem::path cache_folder;
  std::int64_t cache_bytes = 0;
  /// Called on any thread.
  std::function<void(const Event&)> log;
};

}  // namespace stagewise::cluster
