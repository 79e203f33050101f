#pragma once

#include "libpipeline/cli/flags/command.hpp"
#include "libpipeline/io/input_file.hpp"

/// Turning the inputs on a command line into a list of requests.
namespace stagewise::cli {

/// A file of the command line, or one of its lines or frames.
struct Job {
  using PartTest = std::function<bool(const Job& part)>;

  /// For messages. That of a part ends in a colon and its number.
  std::string label() const;

  bool has_parts() const { return parts != io::Parts::None && number < 0; }
  Job part(std::int64_t part_number) const;
  /// "line" or "frame".
  std::string_view part_word() const { return parts == io::Parts::Frames ? "frame" : "line"; }

  /// Empty for the request that only the shared inputs make. A `path` takes several times the
  /// memory.
  std::string file;
  /// The stem of its result file, or the folder for those of its parts. It starts with the file's
  /// subfolders.
  std::string stem;
  io::Parts parts = io::Parts::None;
  /// Of a line from 1, or of a frame from 0; -1 for a whole file.
  std::int64_t number = -1;
  /// With `--resume`, it says which parts have a result. It may be null.
  std::shared_ptr<const PartTest> is_done;
};

/// A job for each file, and for each visible file of a folder and its subfolders, in the order of
/// their names; or, with no paths, one named "result". A subfolder that is `results` is left out,
/// as is what desktops and file servers leave in folders. Texts and videos in a folder with arrays,
/// pictures or sounds only accompany those, and are not split into parts.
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
io::InputReader make_reader(Pipeline& pipeline, const Command& command);

}  // namespace stagewise::cli
