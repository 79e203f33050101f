#pragma once

#include <set>

#include "libpipeline/cli/feed.hpp"

/// Where the results of `stagewise run` go.
namespace stagewise::cli {

class Sink {
 public:
  virtual ~Sink() = default;

  /// Sees each request that succeeded. What it throws fails that request alone.
  virtual void take(const Subject& /*subject*/, const Tensors& /*outputs*/) {}
  /// Then sees every request, however it ended. What it throws ends the run.
  virtual void record(const Subject& /*subject*/, const Result& /*result*/) {}
  virtual void finish() {}
};

/// The files that a run reads, none of which a result may replace.
class Originals {
 public:
  Originals(const std::vector<Job>& jobs, const std::vector<std::filesystem::path>& others);

  void protect_from(const std::filesystem::path& result) const;

 private:
  std::set<std::string> files_;
};

/// An .npz for each request.
std::unique_ptr<Sink> make_folder_sink(const std::filesystem::path& folder,
                                       const std::vector<Job>& jobs, const Originals& originals);

/// One .npy whose first axis counts the requests that succeeded, and a list of those beside it.
std::unique_ptr<Sink> make_stack_sink(const std::filesystem::path& file,
                                      const std::vector<TensorInfo>& outputs,
                                      const Originals& originals);

/// A line of JSON for each request; to standard output if `file` is "-".
std::unique_ptr<Sink> make_json_lines_sink(const std::filesystem::path& file,
                                           const Originals& originals);

/// Text for people, on standard output: the top classes if the command has labels, or a summary.
std::unique_ptr<Sink> make_text_sink(const Command& command, std::vector<TensorInfo> outputs);

/// Makes it, and those above it, if need be. An empty path is the current folder.
void make_folder(const std::filesystem::path& folder);

}  // namespace stagewise::cli
