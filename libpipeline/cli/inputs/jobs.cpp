#include "libpipeline/cli/inputs/jobs.hpp"

#include <algorithm>
#include <set>

#include "graph/base/error.hpp"
#include "graph/base/text.hpp"

namespace stagewise::cli {
namespace {

namespace fs = std::filesystem;

/// Whether a file manager would hide it: a dot file, or what Windows, macOS or a file server keeps
/// for itself.
bool is_hidden(const fs::path& path) {
  static const std::set<std::string> names{
      "$recycle.bin", "#recycle", "@eadir",     "__macosx",  "desktop.ini",
      "ehthumbs.db",  "icon\r",   "lost+found", "thumbs.db", "system volume information"};
  const std::string name = lower_case(path.filename().native());
  return name.starts_with('.') || names.contains(name) || name.ends_with("zone.identifier");
}

class FolderWalk {
 public:
  FolderWalk(std::vector<Job>& jobs, fs::path results)
      : jobs_(jobs), results_(std::move(results)) {}

  /// `inner` is the way from the folder that the user named.
  void add(const fs::path& folder, const fs::path& inner) {
    std::error_code error;
    std::vector<fs::directory_entry> entries(fs::directory_iterator(folder, error), {});
    if (error) {
      fail("{}: {}", printable(folder.string()), error.message());
    }
    std::ranges::sort(entries);
    above_.push_back(folder);
    for (const fs::directory_entry& entry : entries) {
      const fs::path& path = entry.path();
      if (is_hidden(path)) {
        continue;
      }
      if (!entry.is_directory(error)) {  // One that cannot be read fails later, as a request.
        jobs_.push_back({path, inner / path.stem()});
      } else if (const char* const reason = reason_to_skip(path)) {
        fmt::print(stderr, "skipping {}, {}\n", printable(path.string()), reason);
      } else {
        add(path, inner / path.filename());
      }
    }
    above_.pop_back();
  }

 private:
  const char* reason_to_skip(const fs::path& folder) const {
    const auto is_same = [&](const fs::path& other) {
      std::error_code missing;
      return fs::equivalent(folder, other, missing);
    };
    return is_same(results_)                      ? "where the results go"
           : std::ranges::any_of(above_, is_same) ? "a link to a folder above it"
                                                  : nullptr;
  }

  std::vector<Job>& jobs_;
  fs::path results_;
  std::vector<fs::path> above_;
};

}  // namespace

std::string Job::label() const {
  return file.empty() ? stem : printable(file);
}

Tensors Job::read(const io::InputReader& reader) const {
  return file.empty() ? reader.shared() : reader.read(file);
}

std::vector<Job> list_jobs(const std::vector<std::string>& paths, const fs::path& results) {
  if (paths.empty()) {
    return {{.stem = "result"}};
  }
  std::vector<Job> jobs;
  for (const fs::path path : paths) {
    if (path.empty()) {
      fail("an input's path is empty");
    }
    std::error_code unreadable;
    const std::size_t before = jobs.size();
    if (fs::is_directory(path, unreadable)) {
      FolderWalk(jobs, results).add(path, {});
    } else {
      jobs.push_back({path, path.stem()});
    }
    if (jobs.size() == before) {
      fail("{}: the folder holds no files", printable(path.string()));
    }
  }
  return jobs;
}

std::vector<TensorInfo> wanted_outputs(const Pipeline& pipeline, const Command& command) {
  std::vector<TensorInfo> outputs = pipeline.outputs();
  for (const std::string& name : command.outputs) {
    if (find_named(outputs, name) == nullptr) {
      fail("unknown output {}; the outputs are {}", quote(name), quote_names(outputs));
    }
  }
  std::erase_if(outputs, [&](const TensorInfo& output) {
    return !command.outputs.empty() && std::ranges::count(command.outputs, output.name) == 0;
  });
  return outputs;
}

io::InputReader make_reader(const Pipeline& pipeline, const Command& command) {
  io::InputReader reader(pipeline.inputs(), pipeline.optional_inputs(), command.images);
  for (const std::string& assignment : command.shared_inputs) {
    reader.share(assignment);
  }
  return reader;
}

}  // namespace stagewise::cli
