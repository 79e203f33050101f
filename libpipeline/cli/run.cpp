// `stagewise run`

#include <deque>
#include <set>

#include "graph/error.hpp"
#include "libpipeline/cli/jobs.hpp"
#include "libpipeline/cli/progress.hpp"
#include "libpipeline/cli/summary.hpp"
#include "libpipeline/io/npz.hpp"

namespace stagewise::cli {
namespace {

namespace fs = std::filesystem;

fs::path result_path(const fs::path& folder, const Job& job) {
  return folder / (job.stem + ".npz");
}

/// Makes the folder, and sees to it that no result will replace an input.
void prepare_folder(const fs::path& folder, const std::vector<Job>& jobs,
                    const std::vector<fs::path>& shared_files) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    fail("cannot make the folder {}: {}", printable(folder.string()), error.message());
  }
  std::set<fs::path> inputs;
  for (const fs::path& file : shared_files) {
    inputs.insert(fs::canonical(file, error));
  }
  for (const Job& job : jobs) {
    inputs.insert(fs::canonical(job.file, error));
  }
  for (const Job& job : jobs) {
    const fs::path result = result_path(folder, job);
    if (const fs::path existing = fs::canonical(result, error);
        !error && inputs.contains(existing)) {
      fail("a result would replace the input {}; choose another folder with -o",
           printable(result.string()));
    }
    if (!job.file.empty() && job.stem != job.file.stem()) {
      fmt::print(stderr, "{}: another input has the same stem, so its result is {}\n", job.label(),
                 printable(result.string()));
    }
  }
}

/// Takes each job through reading, the pipeline and its report, with a few at each step at a time.
class Runner {
 public:
  explicit Runner(const Command& command)
      : command_(command),
        jobs_(list_jobs(command.inputs)),
        pipeline_(load(command.model, command.options)),
        reader_(make_reader(pipeline_, command)) {
    if (!command.labels.empty()) {
      labels_.emplace(command.labels, pipeline_.outputs());
    }
    if (!command.output_folder.empty()) {
      prepare_folder(command.output_folder, jobs_, reader_.shared_files());
    }
  }

  int run() {
    const Clock::time_point start = Clock::now();
    Progress progress;
    for (std::size_t done = 0; done < jobs_.size(); ++done) {
      feed();
      finish(jobs_[done], progress);
      progress.update(done + 1, static_cast<double>(done + 1) / static_cast<double>(jobs_.size()));
    }
    progress.clear();
    if (jobs_.size() > 1) {
      fmt::print(stderr, "{} of {} requests succeeded in {:.2f} s\n", jobs_.size() - failures_,
                 jobs_.size(), seconds_since(start));
    }
    return failures_ == 0 ? 0 : 1;
  }

 private:
  static bool is_ready(const std::future<Tensors>& future) {
    return future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }

  /// Decoding a photo can take as long as the model, so several files are read at once.
  void read_ahead() {
    while (started_ < jobs_.size() && std::ssize(reading_) < pipeline_.options().threads) {
      reading_.push_back(
          std::async(std::launch::async, &Job::read, &jobs_[started_++], std::cref(reader_)));
    }
  }

  /// Submits until the pipeline is full, but keeps no result waiting for a file to be read.
  void feed() {
    for (read_ahead(); !reading_.empty(); read_ahead()) {
      const bool is_full = std::ssize(running_) >= pipeline_.options().in_flight;
      if (is_full ||
          (!running_.empty() && is_ready(running_.front()) && !is_ready(reading_.front()))) {
        return;
      }
      try {
        running_.push_back(pipeline_.submit(reading_.front().get()));
      } catch (...) {
        std::promise<Tensors> unread;
        unread.set_exception(std::current_exception());
        running_.push_back(unread.get_future());
      }
      reading_.pop_front();
    }
  }

  void finish(const Job& job, Progress& progress) {
    try {
      const Tensors result = running_.front().get();
      if (!command_.output_folder.empty()) {
        io::write_npz(result_path(command_.output_folder, job), result);
      }
      if (labels_ || command_.output_folder.empty()) {
        const std::string text = labels_ ? labels_->top_classes(result, command_.top)
                                         : summarise(pipeline_.outputs(), result);
        progress.clear();
        fmt::print("{}\n{}", job.label(), text);
        std::fflush(stdout);
      }
    } catch (...) {
      progress.clear();
      fmt::print(stderr, "stagewise: {}: {}\n", job.label(), current_error_message());
      ++failures_;
    }
    running_.pop_front();
  }

  const Command& command_;
  std::vector<Job> jobs_;
  Pipeline pipeline_;
  io::InputReader reader_;
  std::optional<Labels> labels_;
  std::size_t started_ = 0;
  std::size_t failures_ = 0;
  std::deque<std::future<Tensors>> reading_;
  std::deque<std::future<Tensors>> running_;
};

}  // namespace

int run(const Command& command) {
  return Runner(command).run();
}

}  // namespace stagewise::cli
