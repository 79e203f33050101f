#include "libpipeline/cli/inputs/jobs.hpp"

#include <algorithm>
#include <set>

#include "graph/base/error.hpp"
#include "graph/base/text.hpp"
#include "libpipeline/api/pipeline_state.hpp"
#include "libpipeline/compose/recipe.hpp"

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

void find_parts(std::span<Job> jobs) {
  for (Job& job : jobs) {
    job.parts = io::parts_of(job.file);
  }
  const auto is_main = [](const Job& job) { return io::holds_one_request(job.file); };
  const bool are_notes =
      std::ranges::any_of(jobs, &Job::has_parts) && std::ranges::any_of(jobs, is_main);
  for (Job& job : jobs) {
    job.parts = are_notes ? io::Parts::None : job.parts;
    // The stem of "...txt" would lead out of the folder of results.
    if (const fs::path name = fs::path(job.stem).filename();
        job.has_parts() && (name == "." || name == "..")) {
      job.stem += fs::path(job.file).extension();
    }
  }
}

/// Whether the global input goes to the built-in `decode_image`, here or in a nested pipeline.
bool leads_to_decode_image(const Blueprint& blueprint, const std::string& input) {
  return std::ranges::any_of(blueprint.connections, [&](const Blueprint::Link& link) {
    const std::size_t dot = link.target.find('.');
    const auto part =
        std::ranges::find(blueprint.modules, link.target.substr(0, dot), &Blueprint::Part::name);
    if (link.source != input || part == blueprint.modules.end()) {
      return false;
    }
    if (const auto* const nested = std::get_if<Blueprint>(&part->recipe->kind)) {
      return leads_to_decode_image(*nested, link.target.substr(dot + 1));
    }
    const auto* const named = std::get_if<Recipe::Named>(&part->recipe->kind);
    return named != nullptr && named->library.empty() && named->name == "decode_image";
  });
}

}  // namespace

std::string Job::label() const {
  return file.empty() ? stem
         : number < 0 ? printable(file)
                      : fmt::format("{}:{}", printable(file), number);
}

Job Job::part(std::int64_t part_number) const {
  return {file, fmt::format("{}/{}-{:06}", stem, part_word(), part_number), parts, part_number};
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
    find_parts(std::span(jobs).subspan(before));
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

io::InputReader make_reader(Pipeline& pipeline, const Command& command) {
  io::MediaOptions media{command.sample_rate};
  const Blueprint outline = PipelineState::of(pipeline).current()->composition.outline();
  for (const TensorInfo& input : pipeline.inputs()) {
    if (leads_to_decode_image(outline, input.name)) {
      media.picture_files.insert(input.name);
    }
  }
  io::InputReader reader(pipeline.inputs(), pipeline.optional_inputs(), command.images, media);
  for (const std::string& assignment : command.shared_inputs) {
    reader.share(assignment);
  }
  return reader;
}

}  // namespace stagewise::cli
