#include "libpipeline/cli/plan_text.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "libpipeline/core/signature.hpp"
#include "libpipeline/io/json.hpp"
#include "libpipeline/report/words.hpp"

namespace stagewise::cli {
namespace {

using io::Json;

Json to_json(const StagePort& port) {
  return {{"stage", port.stage}, {"port", port.port}};
}

Json to_json(const PlanInfo& plan) {
  Json json{{"stages", Json::array()}, {"inputs", Json::object()}, {"outputs", Json::object()}};
  for (const StageInfo& stage : plan.stages) {
    json["stages"].push_back({{"backend", stage.backend},
                              {"nodes", stage.nodes},
                              {"reasons", stage.reasons},
                              {"inputs", stage.inputs},
                              {"outputs", stage.outputs},
                              {"estimated_share", stage.estimated_share}});
  }
  for (const auto& [name, ports] : plan.inputs) {
    json["inputs"][name] = mapped(ports, [](const StagePort& port) { return to_json(port); });
  }
  for (const auto& [name, port] : plan.outputs) {
    json["outputs"][name] = to_json(port);
  }
  json["shared"] = Json::array();
  for (const SharedPort& shared : plan.shared) {
    Json& entry = json["shared"].emplace_back(to_json(shared.port));
    entry["inputs"] = shared.inputs;
    entry["output"] = io::value_or_null(shared.output);
  }
  json["parameters"] = Json::object();
  for (const auto& [name, group] : plan.parameters) {
    json["parameters"][name] = {{"stages", group.stages},
                                {"weights", mapped(group.weights, &TensorInfo::name)}};
  }
  return json;
}

void print_ports(std::string_view role, const TensorInfo& info, std::string_view arrow,
                 const std::vector<StagePort>& ports) {
  const auto say = [](StagePort at) { return fmt::format("stage {} port {}", at.stage, at.port); };
  fmt::print("{} {}: {} {} {}\n", role, quote(info.name), describe(info), arrow,
             ports.empty() ? "unused" : joined(mapped(ports, say), ", "));
}

void print_reasons(const StageInfo& stage) {
  constexpr std::size_t most_named = 3;
  std::map<std::string, std::vector<std::string>> by_reason;
  for (std::size_t node = 0; node < stage.reasons.size(); ++node) {
    by_reason[stage.reasons[node]].push_back(stage.nodes[node]);
  }
  for (auto& [reason, nodes] : by_reason) {
    const std::size_t others = nodes.size() - std::min(nodes.size(), most_named);
    nodes.resize(nodes.size() - others);
    fmt::print("  {}: {}{}\n", printable(reason), quote_all(nodes),
               others > 0 ? fmt::format(" and {} more", others) : "");
  }
}

void print_shared(const PlanInfo& plan, std::size_t stage) {
  for (const auto& [port, inputs, output] : plan.shared) {
    if (port.stage == stage) {
      fmt::print("  {} lies in the caller's {}\n", quote(plan.stages[stage].outputs[port.port]),
                 output ? "buffer for " + quote(*output) : "input " + quote_all(inputs));
    }
  }
}

void print_prediction(const SavedPlan::Stage& stage) {
  fmt::print("  takes {} of a core, and needs {}\n", say_seconds(stage.seconds),
             say_bytes(stage.memory_bytes));
}

/// The entry of a measured plan for that stage, or null. Its stages are the pipeline's unless
/// another part of the model was asked for.
const SavedPlan::Stage* measured_stage(const PlanInfo& plan, const SavedPlan* saved,
                                       std::size_t index) {
  return saved != nullptr && saved->prediction && saved->stages.size() == plan.stages.size()
             ? &saved->stages[index]
             : nullptr;
}

std::vector<std::string> hosts_of(std::size_t stage, const std::vector<HostInfo>& hosts) {
  std::vector<std::string> names;
  for (const HostInfo& host : hosts) {
    if (std::ranges::count(host.stages, stage) > 0) {
      names.push_back(host.name);
    }
  }
  return names;
}

Json to_json(const HostInfo& host) {
  return {{"name", host.name},
          {"is_up", host.is_up},
          {"problem", host.problem},
          {"stages", host.stages},
          {"threads", host.threads},
          {"backends", host.backends},
          {"gflops", host.gflops},
          {"memory_bytes", host.memory_bytes},
          {"link_bytes_per_second", host.link_bytes_per_second},
          {"weight_bytes_sent", host.weight_bytes_sent}};
}

void print_worker(const HostInfo& host) {
  if (!host.is_up) {
    fmt::print("worker {}: {}\n", host.name, host.problem);
    return;
  }
  const auto link = static_cast<std::int64_t>(host.link_bytes_per_second);
  fmt::print("worker {}: {} of {:.0f} GFLOP/s, {} free{}; it has {} and was sent {}\n", host.name,
             say_count(host.threads, "thread"), host.gflops, say_bytes(host.memory_bytes),
             link > 0 ? fmt::format(", a link of {}/s", say_bytes(link)) : "",
             fmt::join(host.backends, ", "), say_bytes(host.weight_bytes_sent));
}

}  // namespace

void print_plan_as_json(const Pipeline& pipeline, const SavedPlan* saved) {
  const PlanInfo& plan = pipeline.plan();
  const std::vector<HostInfo> hosts = pipeline.hosts();
  Json json = to_json(plan);
  for (const HostInfo& host : hosts) {
    json["hosts"].push_back(to_json(host));
  }
  for (std::size_t index = 0; index < plan.stages.size(); ++index) {
    if (const SavedPlan::Stage* const stage = measured_stage(plan, saved, index)) {
      json["stages"][index].update({{"predicted_ms", 1e3 * stage->seconds},
                                    {"memory_bytes", stage->memory_bytes},
                                    {"hosts", stage->hosts}});
    }
    if (!hosts.empty()) {
      json["stages"][index]["hosts"] = hosts_of(index, hosts);
    }
  }
  if (measured_stage(plan, saved, 0) != nullptr) {
    json["prediction"] = {{"throughput", saved->prediction->throughput},
                          {"latency_ms", 1e3 * saved->prediction->latency},
                          {"notes", saved->prediction->notes}};
  }
  fmt::print("{}\n", io::to_text(json, 2));
}

void print_plan(const Pipeline& pipeline, const SavedPlan* saved) {
  const PlanInfo& plan = pipeline.plan();
  const std::vector<HostInfo> hosts = pipeline.hosts();
  for (std::size_t worker = 1; worker < hosts.size(); ++worker) {
    print_worker(hosts[worker]);
  }
  for (const TensorInfo& input : pipeline.inputs()) {
    print_ports("input", input, "->", plan.inputs.at(input.name));
  }
  for (std::size_t index = 0; index < plan.stages.size(); ++index) {
    const StageInfo& stage = plan.stages[index];
    const SavedPlan::Stage* const measured = measured_stage(plan, saved, index);
    fmt::print("stage {} on {}: {}, {:.0f}% of the {} cost\n", index, stage.backend,
               say_count(stage.nodes.size(), "node"), 100 * stage.estimated_share,
               measured != nullptr ? "measured" : "estimated");
    if (measured != nullptr) {
      print_prediction(*measured);
    }
    if (const auto names =
            hosts.empty() && measured != nullptr ? measured->hosts : hosts_of(index, hosts);
        !names.empty()) {
      fmt::print("  runs on {}\n", quote_all(names));
    }
    print_reasons(stage);
    fmt::print("  reads {}\n  gives {}\n", quote_all(stage.inputs), quote_all(stage.outputs));
    print_shared(plan, index);
  }
  for (const TensorInfo& output : pipeline.outputs()) {
    print_ports("output", output, "<-", {plan.outputs.at(output.name)});
  }
  for (const auto& [name, group] : plan.parameters) {
    fmt::print("parameter group {}: {} weights\n", quote(name), group.weights.size());
  }
  if (measured_stage(plan, saved, 0) != nullptr) {
    const Prediction& prediction = *saved->prediction;
    fmt::print("\npredicted: {:.1f} requests/s, and {} for a lone one\n", prediction.throughput,
               say_seconds(prediction.latency));
    for (const std::string& note : prediction.notes) {
      fmt::print("{}\n", printable(note));
    }
  }
}

}  // namespace stagewise::cli
