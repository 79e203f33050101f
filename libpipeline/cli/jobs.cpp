#include "libpipeline/cli/jobs.hpp"

#include <algorithm>
#include <set>

#include "graph/error.hpp"

namespace stagewise::cli {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> visible_files(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    std::error_code unreadable;  // Such a file fails later, as a request of its own.
    if (entry.path().filename().string().starts_with('.')) {
      continue;
    }
    if (entry.is_directory(unreadable)) {
      fmt::print(stderr, "skipping the subfolder {}\n", printable(entry.path().string()));
    } else {
      files.push_back(entry.path());
    }
  }
  if (files.empty()) {
    fail("{}: {}", printable(folder.string()),
         error ? error.message() : "the folder holds no files");
  }
  std::ranges::sort(files);
  return files;
}

void make_stems_unique(std::vector<Job>& jobs) {
  std::set<std::string> taken;
  for (const Job& job : jobs) {
    taken.insert(job.stem);
  }
  std::map<std::string, int> last_number;
  for (Job& job : jobs) {
    const std::string stem = job.stem;
    if (int& number = ++last_number[stem]; number > 1) {
      while (!taken.insert(job.stem = fmt::format("{}-{}", stem, number)).second) {
        ++number;
      }
    }
  }
}

}  // namespace

std::string Job::label() const {
  return file.empty() ? stem : printable(file.string());
}

Tensors Job::read(const io::InputReader& reader) const {
  return file.empty() ? reader.shared() : reader.read(file);
}

std::vector<Job> list_jobs(const std::vector<std::string>& paths) {
  if (paths.empty()) {
    return {{.stem = "result"}};
  }
  std::vector<Job> jobs;
  for (const fs::path path : paths) {
    if (path.empty()) {
      fail("an input's path is empty");
    }
    std::error_code unreadable;
    for (const fs::path& file :
         fs::is_directory(path, unreadable) ? visible_files(path) : std::vector{path}) {
      jobs.push_back({file, file.stem()});
    }
  }
  make_stems_unique(jobs);
  return jobs;
}

io::InputReader make_reader(const Pipeline& pipeline, const Command& command) {
  io::InputReader reader(pipeline.inputs(), pipeline.optional_inputs(), command.images);
  for (const std::string& assignment : command.shared_inputs) {
    reader.share(assignment);
  }
  return reader;
}

}  // namespace stagewise::cli
