#pragma once

#include <map>
#include <optional>

#include "libpipeline/cli/inputs/jobs.hpp"
#include "libpipeline/io/bytes.hpp"

/// Ties results to the inputs that they were computed from, for `stagewise run --resume`.
namespace stagewise::cli {

/// What is stored with a result. It holds hashes alone, and so tells nobody a path.
struct Origin {
  /// Nothing for text that `text` did not write.
  static std::optional<Origin> parse(std::string_view text);
  std::string text() const;

  /// Of the input's path, however that is spelled.
  std::uint64_t place = 0;
  /// Of its inode, size and times, and the shared inputs. While this is the same, so is `contents`.
  /// For a line or a frame, it is just its number.
  std::uint64_t stamp = 0;
  /// Of its bytes, and the shared inputs. A line's number counts too, and a frame has its video's.
  std::uint64_t contents = 0;
};

/// A result that an earlier run has left.
struct EarlierResult {
  /// What the result calls its input: its own stem, or the input's path as it was spelled.
  std::string name;
  /// Absent if the version that wrote it recorded none.
  std::optional<Origin> origin;
};

/// Works out the origins of one command's jobs. Any thread may use it.
class Origins {
 public:
  /// What a job has to do with the earlier results.
  struct Match {
    /// The place of the job's own among them.
    std::optional<std::size_t> result;
    /// That result has an origin, and the input has changed since.
    bool is_stale = false;
  };

  /// Likewise for the jobs that have parts. The numbers are places in the two lists.
  struct PartMatches {
    /// Results of lines and frames that have changed or are gone.
    std::vector<std::size_t> stale;
    /// For each job that keeps any results, one of them.
    std::map<std::size_t, std::size_t> example_of_job;
  };

  explicit Origins(const Command& command, const io::InputReader& reader);

  /// Reads the job's file, or throws.
  Origin of(const Job& job) const;
  /// What the origins of a file's parts have in common. It reads a video, or throws.
  Origin of_parts(const Job& job) const;
  std::uint64_t line_contents(std::int64_t number, std::string_view line) const;

  /// Gives each job one result at most, and no result to two. It is one from the same place if
  /// there is any, or else one under the job's name that has the same contents or no origin.
  std::vector<Match> match(const std::vector<Job>& jobs, const std::vector<EarlierResult>& results,
                           const std::function<std::string(const Job&)>& name_of) const;

  /// By the same rule, gives the jobs that have parts their `is_done`, which keeps `name_of`. A
  /// result counts only if it `is_sound`.
  PartMatches match_parts(std::vector<Job>& jobs, const std::vector<EarlierResult>& results,
                          const std::function<std::string(const Job&)>& name_of,
                          const std::function<bool(std::size_t)>& is_sound) const;

 private:
  static std::uint64_t place_of_parts(const Job& job);
  std::uint64_t stamp_of(const Job& job) const;
  bool is_unchanged(const Job& job, const Origin& origin) const;

  /// A hash of the shared inputs.
  std::uint64_t shared_ = 0;
};

/// Lines and rows have no room for their origins, which go in a hidden file beside them. There,
/// each is under a hash of its result, so that files which have come apart do not mislead.
class OriginList {
 public:
  static std::filesystem::path path_for(const std::filesystem::path& results);
  /// The list's line for a result with that text and those bytes.
  static std::string entry(const Origin& origin, std::string_view text, io::Bytes bytes = {});

  /// Empty if those results have no list.
  explicit OriginList(const std::filesystem::path& results);

  /// Removes and returns the origin of such a result.
  std::optional<Origin> take(std::string_view text, io::Bytes bytes = {});

 private:
  std::multimap<std::string, Origin> origins_;
};

}  // namespace stagewise::cli
