// A report's graph in Graphviz's language.

#include <algorithm>

#include "graph/base/error.hpp"
#include "graph/base/text.hpp"
#include "graph/tensor/shape.hpp"
#include "libpipeline/report/forms.hpp"
#include "libpipeline/report/words.hpp"

namespace stagewise {
namespace {

/// Above this many nodes, edges are straight and their labels are tooltips, or layout takes hours.
constexpr std::size_t most_nodes_in_detail = 1000;

/// A quoted string of several lines. Graphviz gives a meaning to backslashes and to entities.
std::string label(const std::vector<std::string>& lines, std::size_t longest = 48) {
  std::string text;
  for (const std::string& line : lines) {
    text += text.empty() ? "" : "\\n";
    for (const char character : abridged(line, longest)) {
      text += character == '"' || character == '\\' ? std::string{'\\', character}
              : character == '&'                    ? "&amp;"
                                                    : std::string{character};
    }
  }
  return '"' + text + '"';
}

std::string draw_node(const Report::Node& node, std::size_t order, double slowest) {
  const std::optional<double> time = microseconds_of(node);
  std::vector lines{node.name, joined(node.original_types, " + ")};
  if (!node.within.empty()) {
    lines.push_back("in " + node.within);
  }
  std::string style = R"(style="rounded,dashed", fontcolor=gray45, color=gray45)";
  if (!time) {
    lines.emplace_back("never ran");
  } else if (node.implementation == "view") {
    style = "shape=plaintext, style=solid, fontcolor=gray45";
  } else {
    lines.push_back(fmt::format("{}, {}", node.implementation, say_seconds(*time / 1e6)));
    style =
        fmt::format(R"(fillcolor="0.07 {:.2f} 1")", slowest > 0 ? 0.7 * node.seconds / slowest : 0);
  }
  return fmt::format("    n{} [label={}, tooltip={}, {}];\n", order, label(lines),
                     label({joined(node.original_names, ", ")}, 1000), style);
}

std::string draw_edges(const Report& report) {
  std::string text;
  std::map<std::pair<bool, std::string>, std::string> ports;
  const auto end_of = [&](std::optional<std::size_t> node, bool is_input, const std::string& name) {
    if (node) {
      return fmt::format("n{}", *node);
    }
    const auto [port, is_new] =
        ports.try_emplace({is_input, name}, fmt::format("p{}", ports.size()));
    if (is_new) {
      text += fmt::format("  {} [label={}, shape=ellipse, fillcolor=gray92];\n", port->second,
                          label({name}));
    }
    return port->second;
  };
  for (const Report::Edge& edge : report.edges) {
    const Report::Value& value = edge.value;
    const std::string from = end_of(edge.from, true, value.name);
    const std::string to = end_of(edge.to, false, value.name);
    const bool is_transfer = edge.from && edge.to &&
                             report.nodes.at(*edge.from).stage != report.nodes.at(*edge.to).stage;
    text += fmt::format(
        "  {} -> {} [{}={}{}];\n", from, to,
        report.nodes.size() > most_nodes_in_detail ? "tooltip" : "label",
        value.shape ? label({describe(value.type, value.shape), say_bytes(value.bytes)}) : "\"\"",
        is_transfer ? ", color=steelblue, penwidth=2" : "");
  }
  return text;
}

}  // namespace

std::string report_as_dot(const Report& report) {
  std::string text = fmt::format(
      "digraph runtime {{\n  graph [fontname=Helvetica, labelloc=t, label={}{}];\n"
      "  node [fontname=Helvetica, fontsize=10, shape=box, style=\"rounded,filled\"];\n"
      "  edge [fontname=Helvetica, fontsize=8];\n",
      label({report.title, say_count(report.optimised_out.size(), "layer") + " optimised out"}),
      report.nodes.size() > most_nodes_in_detail ? ", splines=line, nslimit=1, mclimit=0.1" : "");
  double slowest = 0;
  for (const Report::Node& node : report.nodes) {
    slowest = std::max(slowest, node.seconds);
  }
  std::vector<std::string> nodes(report.stages.size());
  for (std::size_t order = 0; order < report.nodes.size(); ++order) {
    nodes.at(report.nodes[order].stage) += draw_node(report.nodes[order], order, slowest);
  }
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    const Report::Stage& stage = report.stages[index];
    const std::string load = fmt::format("busy {:.0f}%, queue wait {}, {}", 100 * stage.busy_share,
                                         say_seconds(per_request(stage, stage.waiting_seconds)),
                                         say_bytes(stage.weight_bytes + stage.scratch_bytes));
    text += fmt::format("  subgraph cluster_{} {{\n    label={};\n    color=steelblue;\n{}  }}\n",
                        index, label({fmt::format("stage {} on {}", index, stage.backend), load}),
                        nodes[index]);
  }
  return text + draw_edges(report) + "}\n";
}

}  // namespace stagewise
