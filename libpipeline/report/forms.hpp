#pragma once

#include <stagewise/report.hpp>

/// The files that a report is saved as. docs/reports.md describes them.
namespace stagewise {

inline constexpr int report_version = 1;
/// Of the nodes in the ONNX form.
inline constexpr std::string_view runtime_domain = "stagewise.runtime";

std::string report_as_json(const Report& report);
std::string report_as_trace(const Report& report);
std::string report_as_html(const Report& report);
std::string report_as_dot(const Report& report);
std::string report_as_svg(const Report& report);
std::string report_as_onnx(const Report& report);

/// Graphviz's program, on the PATH. Throws if it is not there.
std::filesystem::path find_dot();

/// Throws if no report can be saved under that name, which is better known before a long run.
void check_report_name(const std::filesystem::path& file);

/// The mean of a node's calls; absent if it never ran.
inline std::optional<double> microseconds_of(const Report::Node& node) {
  return node.calls > 0 ? std::optional(1e6 * node.seconds / static_cast<double>(node.calls))
                        : std::nullopt;
}

/// 0 if it has no times.
inline double mean_seconds(const Histogram& times) {
  return times.count() > 0 ? times.sum_seconds / static_cast<double>(times.count()) : 0;
}

/// `total` for each of the stage's requests.
inline double per_request(const Report::Stage& stage, double total) {
  return stage.requests > 0 ? total / static_cast<double>(stage.requests) : 0;
}

inline std::string precision_of(const Report::Value& value) {
  return value.type == ElementType::Undefined ? "unknown" : std::string(name_of(value.type));
}

}  // namespace stagewise
