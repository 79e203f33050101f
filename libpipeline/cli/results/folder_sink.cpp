// Results as a folder of NumPy's archives.

#include <algorithm>

#include "graph/base/error.hpp"
#include "graph/base/mapped_file.hpp"
#include "libpipeline/cli/results/sinks.hpp"
#include "libpipeline/io/npz.hpp"

namespace stagewise::cli {
namespace {

namespace fs = std::filesystem;

fs::path path_in(const fs::path& folder, const std::string& stem) {
  return folder / (stem + ".npz");
}

class FolderSink : public Sink {
 public:
  explicit FolderSink(fs::path folder) : folder_(std::move(folder)) {}

  void take(const Subject& subject, const Tensors& outputs) override {
    const fs::path path = path_in(folder_, subject.job.stem);
    try {
      make_folder(path.parent_path());
      io::write_npz(path, io::spread_sequences(outputs),
                    subject.origin ? subject.origin->text() : "");
    } catch (const Error&) {
      require_writable(folder_);
      throw;
    }
  }

 private:
  fs::path folder_;
};

/// The archives in the folder and below it, each under its stem.
std::vector<EarlierResult> list_results(const fs::path& folder) {
  std::vector<EarlierResult> results;
  for (const fs::path& file :
       fs::recursive_directory_iterator(folder, fs::directory_options::skip_permission_denied)) {
    try {
      if (file.extension() == ".npz") {
        const auto origin = Origin::parse(io::npz_comment(MappedFile(file).bytes()));
        results.push_back({file.lexically_relative(folder).replace_extension(), origin});
      }
    } catch (const Error&) {
      continue;  // It is damaged, and may be replaced.
    }
  }
  std::ranges::sort(results, {}, &EarlierResult::name);
  return results;
}

/// Not if a loss of power has damaged the result. One without an origin is known by its stem and
/// its age alone, so it does not count if two jobs have that stem.
bool is_done(const Job& job, const EarlierResult& result, const fs::path& folder,
             bool shares_stem) try {
  const fs::path path = path_in(folder, result.name);
  io::decode_npz(MappedFile(path).bytes());
  return result.origin || (!shares_stem && (job.file.empty() || fs::last_write_time(path) >=
                                                                    fs::last_write_time(job.file)));
} catch (const std::runtime_error&) {
  return false;
}

/// Where a stem repeats or is `taken`, adds "-2", "-3" and so on.
void make_stems_unique(const std::vector<Job*>& jobs, std::set<std::string> taken) {
  std::vector<Job*> repeats;
  for (Job* const job : jobs) {
    if (!taken.insert(job->stem).second) {
      repeats.push_back(job);
    }
  }
  std::map<std::string, int> last_number;
  for (Job* const job : repeats) {
    const std::string stem = job->stem;
    int& number = last_number.try_emplace(stem, 1).first->second;
    while (!taken.insert(job->stem = fmt::format("{}-{}", stem, ++number)).second) {
    }
  }
}

/// Notes which lines and frames are done, and deletes the results of those that have changed or are
/// gone. Returns the folder of each job that keeps any, by the job's place.
std::map<std::size_t, std::string> resume_parts(const Storing& storing,
                                                const std::vector<EarlierResult>& results) {
  const fs::path folder = storing.command.output;
  const auto is_sound = [&](std::size_t result) {
    return is_done({}, results[result], folder, false);
  };
  const auto matches =
      storing.origins.match_parts(storing.jobs, results, std::mem_fn(&Job::stem), is_sound);
  for (const std::size_t result : matches.stale) {
    const fs::path path = path_in(folder, results[result].name);
    storing.originals.protect_from(path);
    fs::remove(path);
  }
  std::map<std::size_t, std::string> folders;
  for (const auto& [job, result] : matches.example_of_job) {
    folders[job] = fs::path(results[result].name).parent_path();
  }
  return folders;
}

/// Keeps the parts of a file out of any folder where another result has such a name as theirs.
void reserve_folder_of(const fs::path& stem, std::set<std::string>& taken) {
  const std::string name = stem.filename();
  if (name.starts_with("line-") || name.starts_with("frame-")) {
    taken.insert(stem.parent_path());
  }
}

/// Removes the jobs that are done. One whose result must be replaced gets the stem of that, and the
/// others get stems that no input's result has.
void assign_stems(const Storing& storing, const std::vector<EarlierResult>& results) {
  const auto matches = storing.origins.match(storing.jobs, results, std::mem_fn(&Job::stem));
  std::set<std::string> taken;
  for (const EarlierResult& result : results) {
    if (result.origin) {
      taken.insert(result.name);
    }
  }
  const std::map<std::size_t, std::string> folders = resume_parts(storing, results);
  if (std::ranges::any_of(storing.jobs, &Job::has_parts)) {
    for (const EarlierResult& result : results) {
      if (result.origin && exists(path_in(storing.command.output, result.name))) {
        reserve_folder_of(result.name, taken);
      }
    }
    for (const Job& job : storing.jobs) {
      reserve_folder_of(job.stem, taken);
    }
  }
  std::map<std::string, int> listings;
  for (const Job& job : storing.jobs) {
    ++listings[job.stem];
  }
  std::vector<Job> left;
  left.reserve(matches.size());
  std::vector<Job*> new_jobs;
  for (std::size_t position = 0; position < matches.size(); ++position) {
    Job& job = storing.jobs[position];
    const auto& [place, is_stale] = matches[position];
    if (folders.contains(position)) {
      taken.insert(job.stem = folders.at(position));
      left.push_back(std::move(job));
      continue;
    }
    if (!place) {
      new_jobs.push_back(&left.emplace_back(std::move(job)));
      continue;
    }
    const EarlierResult& result = results[*place];
    taken.insert(result.name);
    if (is_stale || !is_done(job, result, storing.command.output, listings[job.stem] > 1)) {
      left.push_back({std::move(job.file), result.name});
    }
  }
  make_stems_unique(new_jobs, std::move(taken));
  storing.jobs = std::move(left);
}

}  // namespace

std::unique_ptr<Sink> make_folder_sink(const Storing& storing) {
  const fs::path folder = storing.command.output;
  make_folder(folder);
  assign_stems(storing,
               storing.command.resumes ? list_results(folder) : std::vector<EarlierResult>());
  if (!storing.jobs.empty() || storing.command.video) {
    require_writable(folder);
  }
  for (const Job& job : storing.jobs) {
    const fs::path result = path_in(folder, job.stem);
    storing.originals.protect_from(result);
    if (!job.file.empty() && result.stem() != fs::path(job.file).stem()) {
      fmt::print(stderr, "{}: another input has the same stem, so its result is {}\n", job.label(),
                 printable((job.has_parts() ? folder / job.stem : result).string()));
    }
  }
  return std::make_unique<FolderSink>(folder);
}

}  // namespace stagewise::cli
