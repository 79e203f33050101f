// `stagewise status`

#include <algorithm>

#include "actors/cluster/survey.hpp"
#include "graph/base/error.hpp"
#include "libpipeline/cli/flags/command.hpp"
#include "libpipeline/io/json.hpp"
#include "libpipeline/remote/workers.hpp"
#include "libpipeline/report/words.hpp"

namespace stagewise::cli {
namespace {

using cluster::Status;
using cluster::Surveyed;

std::string state_of(const Surveyed& worker) {
  return !worker.status ? "down" : worker.status->is_draining ? "draining" : "up";
}

io::Json json_of(const Surveyed& worker) {
  io::Json json{{"address", worker.address.text()}, {"state", state_of(worker)}};
  if (!worker.status) {
    json["problem"] = worker.problem;
    return json;
  }
  const Status& status = *worker.status;
  json["version"] = status.release;
  json["protocol"] = worker.protocol;
  json["uptime_seconds"] = std::chrono::duration<double>(status.uptime).count();
  json["threads"] = status.threads;
  json["load"] = worker.load;
  json["resident_bytes"] = status.resident_bytes;
  json["free_bytes"] = status.free_bytes;
  json["backends"] = status.backends;
  json["pipelines"] = io::Json::array();
  for (const Status::Pipeline& pipeline : status.pipelines) {
    json["pipelines"].push_back({{"name", pipeline.name},
                                 {"title", pipeline.title},
                                 {"stages", pipeline.stages},
                                 {"runs", pipeline.runs},
                                 {"failures", pipeline.failures},
                                 {"waiting", pipeline.waiting}});
  }
  return json;
}

void print_table(const std::vector<Surveyed>& workers) {
  constexpr std::string_view row = "{:{}}  {:8}  {:8}  {:>8}  {:>7}  {:>4}  {:>9}  {:>9}  {:>9}\n";
  std::size_t width = std::string_view("worker").size();
  for (const Surveyed& worker : workers) {
    width = std::max(width, worker.address.text().size());
  }
  fmt::print(row, "worker", width, "state", "version", "protocol", "threads", "load", "memory",
             "free", "pipelines");
  for (const Surveyed& worker : workers) {
    if (!worker.status) {
      fmt::print("{:{}}  {:8}  {}\n", worker.address.text(), width, state_of(worker),
                 printable(worker.problem));
      continue;
    }
    const Status& status = *worker.status;
    fmt::print(row, worker.address.text(), width, state_of(worker), printable(status.release),
               worker.protocol, status.threads, fmt::format("{:.0f}%", 100 * worker.load),
               say_bytes(status.resident_bytes), say_bytes(status.free_bytes),
               status.pipelines.size());
    for (const Status::Pipeline& pipeline : status.pipelines) {
      fmt::print("  {}{}: {}, {}, {} failed, {} waiting\n", printable(pipeline.name),
                 pipeline.title.empty() ? "" : " " + quote(pipeline.title),
                 say_count(pipeline.stages.size(), "stage"), say_count(pipeline.runs, "run"),
                 pipeline.failures, pipeline.waiting);
    }
  }
}

}  // namespace

int status(const Command& command) {
  const Options& options = command.options;
  check_failover(options.failover);
  const std::vector<cluster::Address> entries = addresses_in(options);
  const std::vector<Surveyed> workers =
      cluster::survey(entries, keys_in(options), options.failover.silence);
  if (command.json) {
    io::Json all = io::Json::array();
    for (const Surveyed& worker : workers) {
      all.push_back(json_of(worker));
    }
    fmt::print("{}\n", io::to_text(all, 2));
  } else {
    print_table(workers);
  }
  const auto has_answered = [](const Surveyed& worker) { return worker.status.has_value(); };
  return std::ranges::all_of(workers, has_answered) ? 0 : 1;
}

}  // namespace stagewise::cli
