#pragma once

#include "libpipeline/serve/base/work_queue.hpp"
#include "libpipeline/serve/models/listing.hpp"
#include "libpipeline/serve/models/served_model.hpp"

namespace stagewise::serve {

struct ModelSources {
  /// From the command line, by their names.
  std::map<std::string, std::filesystem::path> named;
  /// Empty for none.
  std::filesystem::path repository;
};

struct IndexEntry {
  std::string name;
  /// Empty for what concerns all versions.
  std::string version;
  /// Why it is not in service; empty if it is.
  std::string reason;
};

/// The models in service. A version loads and warms up beside the one that it replaces, which goes
/// when its last request has ended. Any thread may use the store, and finding never waits for
/// loading.
class ModelStore : NonCopyable {
 public:
  /// Loads all models. Throws if a named one fails, while one in the repository is only logged.
  ModelStore(ModelSources sources, LoadOptions options);

  /// With no version, the highest. Throws a `Refusal` that says why there is none.
  std::shared_ptr<ServedModel> find(const std::string& name, const std::string& version = "") const;
  /// By name, and the highest version first.
  std::vector<std::shared_ptr<ServedModel>> in_service() const;
  std::vector<IndexEntry> index() const;
  std::uint64_t load_failures() const { return load_failures_; }

  /// Brings a model up to its files. Throws if the version that they call for is broken.
  void load(const std::string& name);
  /// The model stays out of service until `load`, whatever happens to its files.
  void unload(const std::string& name);
  /// Acts on what has changed in the repository, once it has stood still since the last call.
  void poll();

 private:
  struct Version {
    std::shared_ptr<ServedModel> model;
    VersionFiles files;
  };
  using Versions = std::map<std::int64_t, Version, std::greater<>>;

  struct Problem {
    Refusal cause;
    /// The version is not tried again while its files are these.
    VersionFiles files = {};
  };
  /// By version. `unnumbered` also stands for the model as a whole.
  using Problems = std::map<std::int64_t, Problem, std::greater<>>;

  struct Entry {
    Versions versions;
    Problems problems;
    bool is_unloaded = false;
    /// What the last poll saw, and what has been acted on.
    std::optional<Listing> seen;
    std::optional<Listing> applied;
    /// When to try again what failed for want of memory or of workers.
    Clock::time_point retry = Clock::time_point::max();
    /// A model without numbered folders counts its changes.
    std::int64_t changes = 0;
    VersionFiles counted;
  };

  /// Throws for a name that is neither on the command line nor in the repository.
  Listing list(const std::string& name) const;
  void apply(const std::string& name, const Listing& listing);
  void choose_versions(const std::string& name, const Listing& listing, const Entry& before,
                       Entry& after);
  std::shared_ptr<ServedModel> load_version(const std::string& name, std::int64_t number,
                                            const Listing& listing, const ModelConfig& config,
                                            Entry& entry);
  /// Counts and logs the exception being handled.
  Refusal failure_to_load(const std::string& name, std::int64_t number);
  /// With no entry, the name is forgotten.
  void replace(const std::string& name, std::optional<Entry> entry);
  Entry entry_of(const std::string& name) const;

  ModelSources sources_;
  LoadOptions options_;
  /// Destroys models, since their last request may end on any thread.
  WorkQueue reaper_{SIZE_MAX, SIZE_MAX, ""};
  /// Held for a whole change, before `mutex_`.
  std::mutex changing_;
  std::string repository_problem_;
  std::atomic<std::uint64_t> load_failures_ = 0;
  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace stagewise::serve
