#pragma once

#include <set>

#include "libpipeline/cli/inputs/jobs.hpp"

/// Where a command may write.
namespace stagewise::cli {

/// The files that a command reads, none of which it may replace.
class Originals {
 public:
  Originals(const Command& command, const std::vector<Job>& jobs, const io::InputReader& reader);

  void protect_from(const std::filesystem::path& result) const;

  /// Also makes the folder for it, and throws unless it can be written there.
  void prepare_for(const std::filesystem::path& result) const;

 private:
  std::set<std::string> files_;
};

/// Throws unless a file can be made in the folder, and leaves none there.
void require_writable(const std::filesystem::path& folder);

/// With those above it. Does nothing for an empty path.
void make_folder(const std::filesystem::path& folder);

/// Finds out before a run whether its reports can be saved.
void prepare_reports(const Command& command, const Originals& originals);
void save_reports(const Command& command, const Report& report);

}  // namespace stagewise::cli
