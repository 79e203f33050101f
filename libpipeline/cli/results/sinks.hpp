#pragma once

#include "libpipeline/cli/inputs/feed.hpp"
#include "libpipeline/cli/results/places.hpp"

/// Where the results of `stagewise run` go.
namespace stagewise::cli {

class Sink {
 public:
  virtual ~Sink() = default;

  /// Sees each request that succeeded. What it throws fails that request alone, though the run ends
  /// if the runtime is at fault several times in a row.
  virtual void take(const Subject& /*subject*/, const Tensors& /*outputs*/) {}
  /// Then sees every request, however it ended. What it throws ends the run.
  virtual void record(const Subject& /*subject*/, const Result& /*result*/) {}
  /// Called last, even if the run has ended in an error.
  virtual void finish() {}
};

/// What the sinks that store results are made from.
struct Storing {
  const Command& command;
  const Originals& originals;
  const Origins& origins;
  /// With `--resume`, making the sink removes those that are done.
  std::vector<Job>& jobs;
};

/// An .npz for each request. It gives each job a stem that no other has.
std::unique_ptr<Sink> make_folder_sink(const Storing& storing);

/// One .npy whose first axis counts the requests that succeeded, and a list of those beside it.
std::unique_ptr<Sink> make_stack_sink(const Storing& storing,
                                      const std::vector<TensorInfo>& outputs);

/// A line of JSON for each request; to standard output if the place is "-".
std::unique_ptr<Sink> make_json_lines_sink(const Storing& storing);

/// Removes the jobs that have one of those lines or rows, and says which of these to keep: all but
/// the stale ones.
std::vector<bool> resume_list(const Storing& storing, const std::vector<EarlierResult>& results,
                              const std::function<std::string(const Job&)>& name_of);

/// Text for people, on standard output: the top classes if the command has labels, or a summary.
std::unique_ptr<Sink> make_text_sink(const Command& command, std::vector<TensorInfo> outputs);

}  // namespace stagewise::cli
