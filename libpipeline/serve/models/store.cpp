#include "libpipeline/serve/models/store.hpp"

#include "graph/tensor/memory.hpp"
#include "libpipeline/serve/base/log.hpp"

namespace stagewise::serve {
namespace {

constexpr std::chrono::seconds retry_pause{10};

std::string text_of_version(std::int64_t number) {
  return number == unnumbered ? "" : std::to_string(number);
}

}  // namespace

ModelStore::ModelStore(ModelSources sources, LoadOptions options)
    : sources_(std::move(sources)), options_(std::move(options)) {
  const auto listings = sources_.repository.empty() ? std::map<std::string, Listing>()
                                                    : list_repository(sources_.repository);
  for (const auto& [name, path] : sources_.named) {
    if (listings.contains(name)) {
      fail("the repository has a model called {} too; name this one otherwise, as NAME={}",
           quote(name), printable(path.string()));
    }
    load(name);
  }
  for (const auto& [name, listing] : listings) {
    apply(name, listing);
  }
}

std::shared_ptr<ServedModel> ModelStore::find(const std::string& name,
                                              const std::string& version) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(name);
  if (found == entries_.end()) {
    throw Refusal(
        Status::NotFound,
        fmt::format("there is no model {}; the models are {}", quote(name), quote_keys(entries_)),
        "model");
  }
  const Entry& entry = found->second;
  for (const auto& [number, one] : entry.versions) {
    if (version.empty() || one.model->version() == version) {
      return one.model;
    }
  }
  if (!entry.versions.empty()) {
    refuse(Status::NotFound, "model {} has no version {} in service, but {}", quote(name),
           quote(version), quote_all(mapped(entry.versions, [](const auto& one) {
             return one.second.model->version();
           })));
  }
  throw Refusal(Status::NotFound,
                fmt::format("model {} is not loaded{}", quote(name),
                            entry.problems.empty()
                                ? ""
                                : std::string(": ") + entry.problems.begin()->second.cause.what()),
                "model");
}

std::vector<std::shared_ptr<ServedModel>> ModelStore::in_service() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<ServedModel>> models;
  for (const auto& [name, entry] : entries_) {
    for (const auto& [number, version] : entry.versions) {
      models.push_back(version.model);
    }
  }
  return models;
}

std::vector<IndexEntry> ModelStore::index() const {
  std::map<std::string, Listing> unseen;
  try {
    unseen = sources_.repository.empty() ? unseen : list_repository(sources_.repository);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): what is loaded still serves.
  }
  const std::lock_guard lock(mutex_);
  std::vector<IndexEntry> index;
  for (const auto& [name, entry] : entries_) {
    unseen.erase(name);
    for (const auto& [number, version] : entry.versions) {
      index.push_back({name, version.model->version(), ""});
    }
    for (const auto& [number, problem] : entry.problems) {
      index.push_back({name, text_of_version(number), problem.cause.what()});
    }
    if (entry.versions.empty() && entry.problems.empty()) {
      index.push_back({name, "", entry.is_unloaded ? "unloaded" : "not loaded yet"});
    }
  }
  for (const auto& [name, listing] : unseen) {
    index.push_back({name, "", "not loaded yet"});
  }
  return index;
}

// A client's name for a model is only compared with those that are there, and never made a path.
Listing ModelStore::list(const std::string& name) const {
  if (const auto named = sources_.named.find(name); named != sources_.named.end()) {
    return list_model(named->second);
  }
  if (!sources_.repository.empty()) {
    if (auto found = list_repository(sources_.repository, name).extract(name)) {
      return std::move(found.mapped());
    }
  }
  refuse(Status::NotFound, "the repository has no model {}", quote(name));
}

void ModelStore::load(const std::string& name) {
  const std::lock_guard lock(changing_);
  const Listing listing = list(name);
  Entry entry = entry_of(name);
  entry.problems.clear();
  replace(name, std::move(entry));
  apply(name, listing);
  if (const Problems problems = entry_of(name).problems; !problems.empty()) {
    throw Refusal(problems.begin()->second.cause);
  }
}

void ModelStore::unload(const std::string& name) {
  const std::lock_guard lock(changing_);
  const Entry before = entry_of(name);
  if (!before.applied) {
    list(name);
  }
  replace(name, Entry{.is_unloaded = true, .changes = before.changes, .counted = before.counted});
}

void ModelStore::poll() {
  const std::lock_guard lock(changing_);
  std::map<std::string, Listing> listings;
  try {
    listings = list_repository(sources_.repository);
    repository_problem_.clear();
  } catch (const std::exception& error) {
    if (std::exchange(repository_problem_, error.what()) != error.what()) {
      log(Level::Error, "cannot read the repository, so its models stay as they are",
          {{"error", error.what()}});
    }
    return;
  }
  // Only a change holds `changing_` and writes the entries, so reading them needs no more.
  for (const std::string& name : mapped(entries_, [](const auto& one) { return one.first; })) {
    if (!listings.contains(name) && !sources_.named.contains(name)) {
      Entry entry = entry_of(name);
      const bool was_there = std::exchange(entry.seen, std::nullopt).has_value();
      replace(name, was_there ? std::optional(std::move(entry)) : std::nullopt);
    }
  }
  for (const auto& [name, listing] : listings) {
    if (sources_.named.contains(name)) {
      continue;
    }
    if (Entry entry = entry_of(name); entry.seen != listing) {
      entry.seen = listing;
      replace(name, std::move(entry));
    } else if (!entry.is_unloaded && (entry.applied != listing || Clock::now() > entry.retry)) {
      apply(name, listing);
    }
  }
}

void ModelStore::apply(const std::string& name, const Listing& listing) {
  const Entry before = entry_of(name);
  Entry after{
      .seen = listing, .applied = listing, .changes = before.changes, .counted = before.counted};
  try {
    choose_versions(name, listing, before, after);
  } catch (...) {
    after.problems.emplace(unnumbered, Problem{failure_to_load(name, unnumbered)});
  }
  if (after.versions.empty()) {
    after.versions = before.versions;
  }
  replace(name, std::move(after));
}

void ModelStore::choose_versions(const std::string& name, const Listing& listing,
                                 const Entry& before, Entry& after) {
  if (!listing.problem.empty()) {
    fail("{}", listing.problem);
  }
  const ModelConfig config = listing.config.empty() ? ModelConfig() : read_config(listing.config);
  for (const auto& [number, files] : listing.versions) {
    if (after.versions.size() == config.version_count ||
        (!config.only_versions.empty() && !config.only_versions.contains(number))) {
      continue;
    }
    const auto old = before.versions.find(number);
    const auto known = before.problems.find(number);
    if (old != before.versions.end() && old->second.files == files) {
      after.versions.insert(*old);
    } else if (known != before.problems.end() && known->second.files == files &&
               !invites_retry(known->second.cause.status())) {
      after.problems.insert(*known);
    } else if (auto model = load_version(name, number, listing, config, after)) {
      after.versions[number] = {std::move(model), files};
    }
    if (old != before.versions.end()) {
      after.versions.insert(*old);  // It stays unless a new copy has taken its place.
    }
  }
  if (after.versions.empty() && after.problems.empty()) {
    fail("none of the versions that its version_policy names is there");
  }
}

std::shared_ptr<ServedModel> ModelStore::load_version(const std::string& name, std::int64_t number,
                                                      const Listing& listing,
                                                      const ModelConfig& config, Entry& entry) try {
  const VersionFiles& files = listing.versions.at(number);
  const Clock::time_point start = Clock::now();
  const std::int64_t changes = entry.changes + (files != entry.counted ? 1 : 0);
  // A runtime's thread may still hold the model of an answered request when the store ends.
  const auto destroy = [this, expected = reaper_.expect()](ServedModel* model) mutable {
    reaper_.post([model] {
      const std::string gone = model->name();
      const std::string version = model->version();
      delete model;
      release_spare_memory();
      log(Level::Info, "freed the model", {{"model", gone}, {"version", version}});
    });
    expected.reset();
  };
  std::shared_ptr<ServedModel> model(
      new ServedModel(name, number == unnumbered ? changes : number, files.path, config, options_),
      destroy);
  const Versions previous = entry_of(name).versions;
  model->warm_up(previous.empty() ? nullptr : previous.begin()->second.model.get());
  if (list(name).versions[number] != files) {
    fail("its files changed while they were read");
  }
  entry.changes = changes;
  entry.counted = files;
  log(Level::Info, "loaded the model",
      {{"model", name},
       {"version", model->version()},
       {"kind", name_of(model->kind())},
       {"seconds", std::chrono::duration<double>(Clock::now() - start).count()},
       {"ignored_keys", joined({config.ignored.begin(), config.ignored.end()}, ",")}});
  return model;
} catch (...) {
  const Refusal cause = failure_to_load(name, number);
  entry.problems.emplace(number, Problem{cause, listing.versions.at(number)});
  entry.retry = invites_retry(cause.status()) ? Clock::now() + retry_pause : entry.retry;
  return nullptr;
}

Refusal ModelStore::failure_to_load(const std::string& name, std::int64_t number) {
  ++load_failures_;
  Refusal cause(current_fault() == Fault::Runtime ? Status::Unavailable : Status::Invalid,
                current_error_message());
  log(Level::Error, "cannot load the model",
      {{"model", name}, {"version", text_of_version(number)}, {"error", cause.what()}});
  return cause;
}

void ModelStore::replace(const std::string& name, std::optional<Entry> entry) {
  const std::lock_guard lock(mutex_);
  if (entry) {
    entries_[name] = std::move(*entry);
  } else {
    entries_.erase(name);
  }
}

ModelStore::Entry ModelStore::entry_of(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(name);
  return found != entries_.end() ? found->second : Entry();
}

}  // namespace stagewise::serve
