// `stagewise plan`

#include "graph/error.hpp"
#include "libpipeline/cli/command.hpp"
#include "libpipeline/cli/json.hpp"
#include "libpipeline/signature.hpp"

namespace stagewise::cli {
namespace {

Json to_json(const StagePort& port) {
  return {{"stage", port.stage}, {"port", port.port}};
}

Json to_json(const PlanInfo& plan) {
  Json json{{"stages", Json::array()}, {"inputs", Json::object()}, {"outputs", Json::object()}};
  for (const StageInfo& stage : plan.stages) {
    json["stages"].push_back({{"backend", stage.backend},
                              {"nodes", stage.nodes},
                              {"inputs", stage.inputs},
                              {"outputs", stage.outputs},
                              {"estimated_share", stage.estimated_share}});
  }
  for (const auto& [name, ports] : plan.inputs) {
    Json& entries = json["inputs"][name] = Json::array();
    for (const StagePort& port : ports) {
      entries.push_back(to_json(port));
    }
  }
  for (const auto& [name, port] : plan.outputs) {
    json["outputs"][name] = to_json(port);
  }
  json["parameters"] = Json::object();
  for (const auto& [name, group] : plan.parameters) {
    Json& entry = json["parameters"][name] = {{"stages", group.stages}, {"weights", Json::array()}};
    for (const TensorInfo& weight : group.weights) {
      entry["weights"].push_back(weight.name);
    }
  }
  return json;
}

void print_ports(std::string_view role, const TensorInfo& info, std::string_view arrow,
                 const std::vector<StagePort>& ports) {
  std::string list;
  for (const StagePort& port : ports) {
    list += fmt::format("{}stage {} port {}", list.empty() ? "" : ", ", port.stage, port.port);
  }
  fmt::print("{} {}: {} {} {}\n", role, quote(info.name), describe(info), arrow,
             list.empty() ? "unused" : list);
}

void print_plan(const Pipeline& pipeline) {
  const PlanInfo& plan = pipeline.plan();
  for (const TensorInfo& input : pipeline.inputs()) {
    print_ports("input", input, "->", plan.inputs.at(input.name));
  }
  for (std::size_t index = 0; index < plan.stages.size(); ++index) {
    const StageInfo& stage = plan.stages[index];
    fmt::print("stage {} on {}: {} node{}, {:.0f}% of the estimated cost\n", index, stage.backend,
               stage.nodes.size(), stage.nodes.size() == 1 ? "" : "s", 100 * stage.estimated_share);
    fmt::print("  reads {}\n  gives {}\n", quote_all(stage.inputs), quote_all(stage.outputs));
  }
  for (const TensorInfo& output : pipeline.outputs()) {
    print_ports("output", output, "<-", {plan.outputs.at(output.name)});
  }
  for (const auto& [name, group] : plan.parameters) {
    fmt::print("parameter group {}: {} weights\n", quote(name), group.weights.size());
  }
}

}  // namespace

int plan(const Command& command) {
  const Pipeline pipeline = load(command.model, command.options);
  if (command.json) {
    print_json(to_json(pipeline.plan()));
  } else {
    print_plan(pipeline);
  }
  return 0;
}

}  // namespace stagewise::cli
