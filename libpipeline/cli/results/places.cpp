#include "libpipeline/cli/results/places.hpp"

#include <unistd.h>

#include "graph/base/error.hpp"
#include "libpipeline/io/whole_file.hpp"
#include "libpipeline/report/forms.hpp"

namespace stagewise::cli {

namespace fs = std::filesystem;

Originals::Originals(const Command& command, const std::vector<Job>& jobs,
                     const io::InputReader& reader) {
  std::vector<fs::path> others = reader.shared_files();
  others.insert(others.end(), {command.model, command.options.plan, command.labels, command.hosts});
  std::error_code missing;
  for (const fs::path& file : others) {
    files_.insert(fs::canonical(file, missing));
  }
  for (const Job& job : jobs) {
    files_.insert(fs::canonical(job.file, missing));
  }
}

void Originals::protect_from(const fs::path& result) const {
  std::error_code missing;
  if (const fs::path existing = fs::canonical(result, missing);
      !missing && files_.contains(existing)) {
    fail("a result would replace the input {}; choose another place", printable(result.string()));
  }
}

void Originals::prepare_for(const fs::path& result) const {
  protect_from(result);
  if (std::error_code missing; fs::is_directory(result, missing) || !result.has_filename()) {
    fail("{} is a folder", printable(result.string()));
  }
  make_folder(result.parent_path());
  const io::WholeFile trial(result);
}

void require_writable(const fs::path& folder) {
  if (eaccess(folder.c_str(), W_OK | X_OK) != 0) {
    fail_at_runtime("cannot write in the folder {}: {}", printable(folder.string()),
                    std::generic_category().message(errno));
  }
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  if (!folder.empty() && !fs::create_directories(folder, error) && error) {
    fail_with_errno(error.value(), "cannot make the folder " + printable(folder.string()));
  }
}

void prepare_reports(const Command& command, const Originals& originals) {
  for (const std::string& file : command.reports) {
    originals.protect_from(file);
    check_report_name(file);
    originals.prepare_for(file);
  }
}

void save_reports(const Command& command, const Report& report) {
  for (const std::string& file : command.reports) {
    report.save(file);
  }
}

}  // namespace stagewise::cli
