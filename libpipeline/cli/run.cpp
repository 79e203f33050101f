// `stagewise run`

#include <climits>
#include <condition_variable>

#include "actors/threads/threads.hpp"
#include "graph/base/at_exit.hpp"
#include "graph/base/error.hpp"
#include "graph/base/text.hpp"
#include "libpipeline/api/pipeline_state.hpp"
#include "libpipeline/cli/results/sinks.hpp"
#include "libpipeline/cli/results/tally.hpp"
#include "libpipeline/cli/terminal/interruption.hpp"

namespace stagewise::cli {
namespace {

namespace fs = std::filesystem;

/// One result may be too large for a disk that has room for the next.
constexpr int most_unwritten_in_a_row = 3;
/// Lines that cannot be read never enter the pipeline, whose bounds hold back all others.
constexpr std::size_t most_unreported = 1024;

std::vector<std::unique_ptr<Sink>> make_sinks(const Command& command, const Pipeline& pipeline,
                                              std::vector<Job>& jobs, const io::InputReader& reader,
                                              const Origins& origins) {
  if (command.resumes && PipelineState::remembers(pipeline)) {
    fail(
        "--resume would change the results, since this pipeline has state or a module that is "
        "in_order");
  }
  for (Job& job : jobs) {
    job.parts = reader.takes(job.parts) ? job.parts : io::Parts::None;
  }
  const Originals originals(command, jobs, reader);
  prepare_reports(command, originals);
  const std::vector<TensorInfo> outputs = wanted_outputs(pipeline, command);
  std::vector<std::unique_ptr<Sink>> sinks;
  if (command.output.empty() || !command.labels.empty()) {
    sinks.push_back(make_text_sink(command, outputs));
  }
  if (command.output.empty()) {
    return sinks;
  }
  const std::string ending = lower_case(fs::path(command.output).extension().string());
  if (command.output == "-" && !sinks.empty()) {
    fail("--labels and `-o -` cannot share standard output");
  }
  const Storing storing{command, originals, origins, jobs};
  const std::size_t all = jobs.size();
  sinks.insert(sinks.begin(), command.output == "-" || ending == ".jsonl"
                                  ? make_json_lines_sink(storing)
                              : ending == ".npy" ? make_stack_sink(storing, outputs)
                                                 : make_folder_sink(storing));
  const auto parted = static_cast<std::size_t>(std::ranges::count_if(jobs, &Job::has_parts));
  if (command.resumes && parted < all) {
    fmt::print(stderr, "skipping {} of {} requests, which are done\n", all - jobs.size(),
               all - parted);
  }
  return sinks;
}

/// One thread feeds the pipeline, and this one reports the results in the same order. All requests
/// are one stream.
class Runner {
 public:
  explicit Runner(const Command& command)
      : command_(command),
        jobs_(command.video ? std::vector<Job>() : list_jobs(command.inputs, command.output)),
        pipeline_(load(command.model, command.options)),
        reader_(make_reader(pipeline_, command)),
        origins_(command, reader_),
        sinks_(make_sinks(command, pipeline_, jobs_, reader_, origins_)) {}

  int run() {
    const Clock::time_point start = Clock::now();
    if (!command_.reports.empty()) {
      pipeline_.start_profiling();
    }
    std::packaged_task<void()> feeding([this] { feed(); });
    std::thread feeder = start_thread(std::ref(feeding));
    const AtExit join([&] { feeder.join(); });
    try {
      report_all();
    } catch (...) {
      has_given_up_ = true;
      interruption_.stop_requests();
      // The feeder may be waiting for room, which reading makes.
      while (next()) {
      }
      finish_sinks();
      throw;
    }
    finish_sinks();
    if (tally_.all() > 1) {
      fmt::print(stderr, "{}", tally_.describe(seconds_since(start)));
    }
    if (!command_.reports.empty()) {
      save_reports(command_, pipeline_.report());
    }
    feeding.get_future().get();
    constexpr int signal_status = 128;
    const int signal = Interruption::signal();
    return signal != 0 ? signal_status + signal : tally_.failed() > 0 ? 1 : 0;
  }

 private:
  struct Report {
    Subject subject;
    /// It has an error from the start if it could not be read.
    Result result;
  };

  bool is_stopping() const { return Interruption::signal() != 0 || has_given_up_; }

  ReadAhead read_ahead() const {
    const Options& chosen = pipeline_.options();
    const int asked = command_.options.in_flight;
    return {static_cast<std::size_t>(std::min(chosen.threads + 1, asked > 0 ? asked : INT_MAX)),
            chosen.in_flight_bytes};
  }

  void feed() {
    const AtExit done([this] { announce(std::nullopt); });
    const bool is_stored = !command_.output.empty() && command_.output != "-";
    const auto stops = [this] { return is_stopping(); };
    const Feed source = command_.video ? feed_video(*command_.video, reader_, stops)
                                       : feed_files(jobs_, reader_, is_stored ? &origins_ : nullptr,
                                                    read_ahead(), stops);
    Stream stream = pipeline_.open_stream();
    RequestOptions options{.outputs = command_.outputs,
                           .stop = interruption_.token(),
                           .when_full = command_.live ? WhenFull::DropOldest : WhenFull::Wait,
                           .stream = &stream};
    for (std::optional<Reading> reading; !is_stopping() && (reading = source());) {
      Report report{std::move(reading->subject)};
      if (auto* const inputs = std::get_if<Tensors>(&reading->inputs)) {
        if (command_.timeout > 0) {
          const std::chrono::duration<double> timeout(command_.timeout);
          options.deadline = Clock::now() + std::chrono::ceil<Clock::duration>(timeout);
        }
        queue_.push(std::move(*inputs), options);
      } else {
        report.result.error = std::get<Error>(reading->inputs);
      }
      announce(std::move(report));
    }
  }

  /// Nothing stands for the end.
  void announce(std::optional<Report> report) {
    std::unique_lock lock(mutex_);
    if (report && report->result.error) {
      has_room_.wait(lock, [this] { return announced_.size() < most_unreported; });
    }
    announced_.push_back(std::move(report));
    has_news_.notify_one();
  }

  std::optional<Report> next() {
    std::unique_lock lock(mutex_);
    has_news_.wait(lock, [this] { return !announced_.empty(); });
    if (!announced_.front()) {
      return std::nullopt;
    }
    Report report = std::move(*announced_.front());
    announced_.pop_front();
    has_room_.notify_one();
    lock.unlock();
    if (!report.result.error) {
      report.result = queue_.pop().value();
    }
    return report;
  }

  void report_all() {
    Progress progress;
    const bool has_known_end = !command_.video && std::ranges::none_of(jobs_, &Job::has_parts);
    while (std::optional<Report> report = next()) {
      const bool prints = command_.output.empty() || command_.output == "-" || sinks_.size() > 1;
      deliver(report->subject, report->result, prints ? &progress : nullptr);
      if (const auto& error = report->result.error; error && error->kind() != ErrorKind::Dropped) {
        progress.clear();
        fmt::print(stderr, "stagewise: {}: {}\n", report->subject.job.label(), error->what());
      }
      tally_.add(report->subject, report->result);
      if (unwritten_in_a_row_ == most_unwritten_in_a_row) {
        fail_at_runtime("stopping, since results cannot be written; --resume goes on from here");
      }
      if (!has_known_end) {
        progress.count(tally_.all());
      } else {
        progress.update(tally_.all(),
                        static_cast<double>(tally_.all()) / static_cast<double>(jobs_.size()));
      }
    }
  }

  void finish_sinks() {
    for (const auto& sink : sinks_) {
      sink->finish();
    }
  }

  /// `in_the_way` is cleared before any text is printed.
  void deliver(const Subject& subject, Result& result, Progress* in_the_way) {
    try {
      for (auto sink = sinks_.begin(); sink != sinks_.end() && !result.error; ++sink) {
        (*sink)->take(subject, result.outputs);
        unwritten_in_a_row_ = 0;
      }
    } catch (...) {
      unwritten_in_a_row_ += current_fault() == Fault::Runtime ? 1 : 0;
      result = {.error = Error(current_error_message())};
    }
    if (in_the_way != nullptr) {
      in_the_way->clear();
    }
    for (const auto& sink : sinks_) {
      sink->record(subject, result);
    }
  }

  const Command& command_;
  std::vector<Job> jobs_;
  Pipeline pipeline_;
  Queue queue_ = pipeline_.open_queue();
  io::InputReader reader_;
  Origins origins_;
  std::vector<std::unique_ptr<Sink>> sinks_;
  int unwritten_in_a_row_ = 0;
  Interruption interruption_;
  Tally tally_;
  std::atomic<bool> has_given_up_ = false;
  std::mutex mutex_;
  std::condition_variable has_news_;
  std::condition_variable has_room_;
  std::deque<std::optional<Report>> announced_;
};

}  // namespace

int run(const Command& command) {
  if (command.live && command.options.executor == ExecutorKind::Linear) {
    fail("--live needs the dataflow executor, since the linear one reads no frame while it works");
  }
  if (command.resumes && (command.output.empty() || command.output == "-")) {
    fail("--resume needs results to look at, so -o must be a folder or a file");
  }
  Runner runner(command);
  int status = 1;
  try {
    status = runner.run();
  } catch (...) {
    // Here, since the pipeline's end may never be reached.
    fmt::print(stderr, "stagewise: {}\n", current_error_message());
  }
  exit_soon(status);
  return status;
}

}  // namespace stagewise::cli
