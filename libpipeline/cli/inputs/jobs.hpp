#pragma once

#include "libpipeline/cli/flags/command.hpp"
#include "libpipeline/io/input_file.hpp"

/// Turning the inputs on a command line into a list of requests.
namespace stagewise::cli {

/// One request of the command line.
struct Job {
  /// Empty for the request that only the shared inputs make. A `path` takes several times the
  /// memory.
  std::string file;
  /// The stem of its result file. It starts with the file's subfolders.
  std::string stem;

  /// For messages.
  std::string label() const;
  Tensors read(const io::InputReader& reader) const;
};

/// A job for each file, and for each visible file of a folder and its subfolders, in the order of
/// their names; or, with no paths, one named "result". A subfolder that is `results` is left out,
/// as is what desktops and file servers leave in folders.
std::vector<Job> list_jobs(const std::vector<std::string>& paths,
                           const std::filesystem::path& results = {});

/// Those that the command asks for. Throws for a name that is none.
std::vector<TensorInfo> wanted_outputs(const Pipeline& pipeline, const Command& command);

/// `request`, with seeded random tensors for the inputs that it lacks, in the command's shapes.
Tensors random_request(const Pipeline& pipeline, const Command& command, Tensors request);

/// Requests to time, held in memory so that no reading is: those of the first jobs, each of which
/// has run once so that one that fails is named; or with no input files, a random one.
std::vector<Tensors> sample_requests(Pipeline& pipeline, const Command& command,
                                     std::span<const Job> jobs, const io::InputReader& reader);

/// A reader for the pipeline's inputs, with the command's shared inputs loaded.
io::InputReader make_reader(const Pipeline& pipeline, const Command& command);

}  // namespace stagewise::cli
