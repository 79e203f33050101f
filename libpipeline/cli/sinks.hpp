#pragma once

#include "libpipeline/cli/feed.hpp"
#include "libpipeline/cli/places.hpp"

/// Where the results of `stagewise run` go.
namespace stagewise::cli {

class Sink {
 public:
  virtual ~Sink() = default;

  /// For `--resume`: whether an earlier run has left this job's result. It is asked once for each.
  virtual bool claim_earlier(const Job& /*job*/) { return false; }
  /// Sees each request that succeeded. What it throws fails that request alone.
  virtual void take(const Subject& /*subject*/, const Tensors& /*outputs*/) {}
  /// Then sees every request, however it ended. What it throws ends the run.
  virtual void record(const Subject& /*subject*/, const Result& /*result*/) {}
  virtual void finish() {}
};

/// An .npz for each request.
std::unique_ptr<Sink> make_folder_sink(const std::filesystem::path& folder,
                                       const std::vector<Job>& jobs, const Originals& originals);

/// One .npy whose first axis counts the requests that succeeded, and a list of those beside it.
std::unique_ptr<Sink> make_stack_sink(const Command& command,
                                      const std::vector<TensorInfo>& outputs,
                                      const Originals& originals);

/// A line of JSON for each request; to standard output if the place is "-".
std::unique_ptr<Sink> make_json_lines_sink(const Command& command, const Originals& originals);

/// Text for people, on standard output: the top classes if the command has labels, or a summary.
std::unique_ptr<Sink> make_text_sink(const Command& command, std::vector<TensorInfo> outputs);

}  // namespace stagewise::cli
