#include "libpipeline/cli/inputs/origin.hpp"

#include <sys/stat.h>
#include <xxhash.h>

#include <fstream>
#include <sstream>

#include "graph/base/error.hpp"
#include "graph/base/mapped_file.hpp"

namespace stagewise::cli {
namespace {

namespace fs = std::filesystem;

/// The number changes with the meaning of the hashes.
constexpr std::string_view origin_tag = "stagewise-origin-1";

std::uint64_t hash(std::string_view bytes, std::uint64_t seed = 0) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

/// Links of different names to one file are different inputs, since each has a result of its own.
std::uint64_t place_of(const Job& job) {
  std::error_code missing;
  return hash(fs::path(job.file).filename().native(),
              hash(fs::canonical(job.file, missing).native()));
}

std::string key_of(std::string_view text, io::Bytes bytes) {
  return fmt::format("{:016x}", hash(io::as_text(bytes), hash(text)));
}

}  // namespace

std::optional<Origin> Origin::parse(std::string_view text) {
  std::istringstream words{std::string(text)};
  std::string tag;
  Origin origin;
  words >> tag >> std::hex >> origin.place >> origin.stamp >> origin.contents;
  return words && tag == origin_tag ? std::optional(origin) : std::nullopt;
}

std::string Origin::text() const {
  return fmt::format("{} {:016x} {:016x} {:016x}", origin_tag, place, stamp, contents);
}

Origins::Origins(const Command& command, const io::InputReader& reader) {
  // A sum, since their order means nothing.
  for (std::size_t input = 0; input < command.shared_inputs.size(); ++input) {
    const std::string_view assignment = command.shared_inputs[input];
    const fs::path& file = reader.shared_files()[input];
    const std::string_view name = assignment.substr(0, assignment.size() - file.native().size());
    shared_ += hash(io::as_text(MappedFile(file).bytes()), hash(name));
  }
}

std::uint64_t Origins::stamp_of(const Job& job) const {
  struct stat status {};
  stat(job.file.c_str(), &status);
  return hash(fmt::format("{} {} {}.{} {}.{}", status.st_ino, status.st_size, status.st_mtim.tv_sec,
                          status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec),
              shared_);
}

// The stamp comes first, so that a change while the file is read shows in the next.
Origin Origins::of(const Job& job) const {
  return {place_of(job), stamp_of(job),
          job.file.empty() ? shared_ : hash(io::as_text(MappedFile(job.file).bytes()), shared_)};
}

std::uint64_t Origins::place_of_parts(const Job& job) {
  return hash("parts", place_of(job));
}

// A video is hashed in pieces, so that only one of them is in memory.
Origin Origins::of_parts(const Job& job) const {
  constexpr std::size_t piece_bytes = 8 << 20;
  Origin origin{.place = place_of_parts(job), .contents = shared_};
  if (job.parts == io::Parts::Frames) {
    const MappedFile file(job.file);
    for (io::Bytes rest = file.bytes(); !rest.empty();) {
      const io::Bytes piece = rest.first(std::min(piece_bytes, rest.size()));
      origin.contents = hash(io::as_text(piece), origin.contents);
      MappedFile::evict(piece);
      rest = rest.subspan(piece.size());
    }
  }
  return origin;
}

std::uint64_t Origins::line_contents(std::int64_t number, std::string_view line) const {
  return hash(line, hash(std::to_string(number), shared_));
}

bool Origins::is_unchanged(const Job& job, const Origin& origin) const {
  try {
    return stamp_of(job) == origin.stamp || of(job).contents == origin.contents;
  } catch (const Error&) {
    return false;
  }
}

std::vector<Origins::Match> Origins::match(
    const std::vector<Job>& jobs, const std::vector<EarlierResult>& results,
    const std::function<std::string(const Job&)>& name_of) const {
  std::multimap<std::uint64_t, std::size_t> by_place;
  std::multimap<std::string_view, std::size_t> by_name;
  for (std::size_t result = 0; result < results.size(); ++result) {
    if (const std::optional<Origin>& origin = results[result].origin) {
      by_place.emplace(origin->place, result);
    }
    by_name.emplace(results[result].name, result);
  }
  std::vector<Match> matches(jobs.size());
  if (results.empty()) {
    return matches;
  }
  std::vector<bool> is_taken(results.size());
  // Gives each job that has none the first of its candidates that is free and `fits`.
  const auto pair_off = [&](const auto& candidates_of, const auto& fits, bool is_stale) {
    for (std::size_t job = 0; job < jobs.size(); ++job) {
      if (matches[job].result || jobs[job].has_parts()) {
        continue;
      }
      for (auto [entry, end] = candidates_of(jobs[job]); entry != end; ++entry) {
        if (!is_taken[entry->second] && fits(jobs[job], results[entry->second].origin)) {
          is_taken[entry->second] = true;
          matches[job] = {entry->second, is_stale};
          break;
        }
      }
    }
  };
  const auto same_place = [&](const Job& job) { return by_place.equal_range(place_of(job)); };
  const auto same_name = [&](const Job& job) { return by_name.equal_range(name_of(job)); };
  const auto is_current = [this](const Job& job, const std::optional<Origin>& origin) {
    return !origin || is_unchanged(job, *origin);
  };
  const auto always = [](const Job&, const std::optional<Origin>&) { return true; };
  pair_off(same_place, is_current, false);
  pair_off(same_place, always, true);
  pair_off(same_name, is_current, false);
  return matches;
}

fs::path OriginList::path_for(const fs::path& results) {
  return results.parent_path() / fmt::format(".{}.origins", results.filename().native());
}

std::string OriginList::entry(const Origin& origin, std::string_view text, io::Bytes bytes) {
  return fmt::format("{} {}\n", key_of(text, bytes), origin.text());
}

OriginList::OriginList(const fs::path& results) {
  std::ifstream list(path_for(results));
  for (std::string key, rest; list >> key && std::getline(list, rest);) {
    if (const std::optional<Origin> origin = Origin::parse(rest)) {
      origins_.emplace(key, *origin);
    }
  }
}

std::optional<Origin> OriginList::take(std::string_view text, io::Bytes bytes) {
  const auto entry = origins_.extract(key_of(text, bytes));
  return entry ? std::optional(entry.mapped()) : std::nullopt;
}

}  // namespace stagewise::cli
