// `stagewise verify`

#include "graph/base/error.hpp"
#include "libpipeline/api/verifier.hpp"
#include "libpipeline/cli/inputs/items.hpp"

namespace stagewise::cli {

int verify(const Command& command) {
  const std::vector<Job> jobs = list_jobs(command.inputs);
  Verifier verifier(command.model, command.options);
  const io::InputReader reader = make_reader(verifier.pipeline(), command);
  int status = 0;
  Items items(jobs, reader);
  while (const std::optional<Item> item = items.next()) {
    const Job& job = item->job;
    const std::string label =
        job.file.empty() && reader.shared().empty() ? "seeded random inputs" : job.label();
    try {
      const std::optional<std::string> fault = verifier.check(
          job.file.empty() ? random_request(verifier.pipeline(), command, reader.shared())
                           : item->read(reader));
      fmt::print("{}: {}\n", label, fault.value_or("every output agrees"));
      std::fflush(stdout);
      status = fault ? 1 : status;
    } catch (...) {
      fmt::print(stderr, "stagewise: {}: {}\n", label, current_error_message());
      status = 1;
    }
  }
  return status;
}

}  // namespace stagewise::cli
