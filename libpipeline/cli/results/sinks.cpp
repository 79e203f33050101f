#include "libpipeline/cli/results/sinks.hpp"

namespace stagewise::cli {

std::vector<bool> resume_list(const Storing& storing, const std::vector<EarlierResult>& results,
                              const std::function<std::string(const Job&)>& name_of) {
  const auto matches = storing.origins.match(storing.jobs, results, name_of);
  std::vector<bool> keeps(results.size(), true);
  const auto all_are_sound = [](std::size_t) { return true; };
  for (const std::size_t result :
       storing.origins.match_parts(storing.jobs, results, name_of, all_are_sound).stale) {
    keeps[result] = false;
  }
  std::vector<Job> left;
  for (std::size_t job = 0; job < matches.size(); ++job) {
    const auto& [result, is_stale] = matches[job];
    if (result) {
      keeps[*result] = !is_stale;
    }
    if (!result || is_stale) {
      left.push_back(std::move(storing.jobs[job]));
    }
  }
  storing.jobs = std::move(left);
  return keeps;
}

}  // namespace stagewise::cli
