// `--resume` for the lines of a text and the frames of a video.

#include <set>

#include "graph/base/error.hpp"
#include "libpipeline/cli/inputs/origin.hpp"
#include "libpipeline/io/line_reader.hpp"

namespace stagewise::cli {
namespace {

/// The places of results in their list, by one of their hashes.
using ResultsByHash = std::multimap<std::uint64_t, std::size_t>;

/// Calls `visit` with the `Origin::contents` of each line; or once, with that of all frames.
void for_each_contents(const Origins& origins, const Job& job, const auto& visit) try {
  if (job.parts == io::Parts::Frames) {
    visit(origins.of_parts(job).contents);
    return;
  }
  io::LineReader lines(job.file);
  while (const std::optional<io::Line> line = lines.next()) {
    visit(origins.line_contents(line->number, line->bytes));
  }
} catch (const Error&) {
  return;  // The run will report it.
}

}  // namespace

Origins::PartMatches Origins::match_parts(std::vector<Job>& jobs,
                                          const std::vector<EarlierResult>& results,
                                          const std::function<std::string(const Job&)>& name_of,
                                          const std::function<bool(std::size_t)>& is_sound) const {
  PartMatches matches;
  if (results.empty() || std::ranges::none_of(jobs, &Job::has_parts)) {
    return matches;
  }
  ResultsByHash by_place;
  ResultsByHash by_contents;
  const auto without_origin = std::make_shared<std::set<std::string>>();
  for (std::size_t result = 0; result < results.size(); ++result) {
    if (const std::optional<Origin>& origin = results[result].origin) {
      by_place.emplace(origin->place, result);
      by_contents.emplace(origin->contents, result);
    } else {
      without_origin->insert(results[result].name);
    }
  }

  std::vector<bool> is_taken(results.size());
  for (std::size_t position = 0; position < jobs.size(); ++position) {
    Job& job = jobs[position];
    if (!job.has_parts()) {
      continue;
    }
    const std::uint64_t place = place_of_parts(job);
    std::set<std::int64_t> done;
    for_each_contents(*this, job, [&](std::uint64_t contents) {
      for (auto [entry, end] = by_contents.equal_range(contents); entry != end; ++entry) {
        const std::size_t result = entry->second;
        const Origin origin = results[result].origin.value_or(Origin());
        const auto number = static_cast<std::int64_t>(origin.stamp);
        const bool is_own =
            origin.place == place || results[result].name == name_of(job.part(number));
        if (is_own && !is_taken[result] && is_sound(result) && done.insert(number).second) {
          is_taken[result] = true;
          matches.example_of_job.emplace(position, result);
        }
      }
    });
    for (auto [entry, end] = by_place.equal_range(place); entry != end; ++entry) {
      matches.stale.push_back(entry->second);
    }
    job.is_done = std::make_shared<const Job::PartTest>(
        [done = std::move(done), without_origin, name_of](const Job& part) {
          return done.contains(part.number) ||
                 (!without_origin->empty() && without_origin->contains(name_of(part)));
        });
  }
  std::erase_if(matches.stale, [&](std::size_t result) { return is_taken[result]; });
  fmt::print(stderr, "skipping {} lines and frames, which are done\n",
             std::count(is_taken.begin(), is_taken.end(), true));
  return matches;
}

}  // namespace stagewise::cli
