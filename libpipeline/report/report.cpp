#include <algorithm>
#include <array>

#include "graph/base/error.hpp"
#include "graph/base/mapped_file.hpp"
#include "graph/base/text.hpp"
#include "libpipeline/io/whole_file.hpp"
#include "libpipeline/report/forms.hpp"
#include "libpipeline/report/words.hpp"

namespace stagewise {
namespace {

struct Form {
  std::string_view ending;
  std::string (*write)(const Report&);
};

const Form& form_of(const std::filesystem::path& file) {
  static constexpr auto forms = std::to_array<Form>({
      {".trace.json", report_as_trace},
      {".json", report_as_json},
      {".html", report_as_html},
      {".dot", report_as_dot},
      {".svg", report_as_svg},
      {".onnx", report_as_onnx},
  });
  const std::string name = '.' + lower_case(file.filename().string());
  for (const Form& form : forms) {
    if (name.ends_with(form.ending) && file.has_extension()) {
      return form;
    }
  }
  fail("{}: a report's name must end in .json, .trace.json, .html, .dot, .svg or .onnx",
       printable(file.string()));
}

/// An ONNX file ends with the domains that it imports.
bool is_model(const std::filesystem::path& file) {
  if (std::error_code missing; !std::filesystem::is_regular_file(file, missing)) {
    return false;
  }
  const MappedFile mapped(file);
  const io::Bytes bytes = mapped.bytes();
  const std::string_view end = io::as_text(bytes.last(std::min<std::size_t>(bytes.size(), 64)));
  return !end.empty() && end.find(runtime_domain) == std::string_view::npos;
}

std::string say_times(const Histogram& times) {
  return fmt::format("{} on average, and 99% within {}", say_seconds(mean_seconds(times)),
                     say_seconds(times.quantile(0.99)));
}

std::string summary_of(const GenerationMetrics& counts) {
  return fmt::format(
      "first token  {}\nnext tokens  {}\ncache        up to {} of {} in use, and {} of {} prompt "
      "tokens found there\n",
      say_times(counts.time_to_first_token), say_times(counts.time_between_tokens),
      say_bytes(counts.cache_peak_bytes), say_bytes(counts.cache_bytes), counts.cached_tokens,
      counts.prompt_tokens);
}

}  // namespace

void check_report_name(const std::filesystem::path& file) {
  const Form& form = form_of(file);
  if (form.write == report_as_svg) {
    find_dot();
  }
  if (form.write == report_as_onnx && is_model(file)) {
    fail("a report would replace the model {}; choose another name", printable(file.string()));
  }
}

void Report::save(const std::filesystem::path& file) const {
  check_report_name(file);
  io::write_whole(file, form_of(file).write(*this));
}

std::string Report::summary() const {
  constexpr std::string_view row = "{:>5}  {:<8} {:>9} {:>9} {:>5} {:>10}  {}\n";
  std::string text =
      fmt::format(row, "stage", "backend", "requests", "time", "busy", "queue wait", "layers");
  for (std::size_t index = 0; index < stages.size(); ++index) {
    const Stage& stage = stages[index];
    text += fmt::format(row, index, stage.backend, stage.requests,
                        say_seconds(per_request(stage, stage.busy_seconds)),
                        fmt::format("{:.0f}%", 100 * stage.busy_share),
                        say_seconds(per_request(stage, stage.waiting_seconds)),
                        abridged(stage.name, 46));
  }
  for (std::size_t index = 0; index < stages.size(); ++index) {
    if (const Stage& stage = stages[index]; stage.batch_fill > 0) {
      text += fmt::format("batches      of stage {} are {:.0f}% full, and {:.0f}% padding\n", index,
                          100 * stage.batch_fill, 100 * stage.padding);
    }
  }
  for (std::size_t host = 0; host < hosts.size(); ++host) {
    std::string own;
    for (std::size_t index = 0; index < stages.size(); ++index) {
      if (std::ranges::count(stages[index].hosts, host) > 0) {
        own += fmt::format("{}{}", own.empty() ? "" : ", ", index);
      }
    }
    if (!own.empty()) {
      text += fmt::format("host         {} has stage {}, and is busy {:.0f}% of the time\n",
                          hosts[host].name, abridged(own, 40), 100 * hosts[host].busy_share);
    }
  }
  text += generation ? summary_of(*generation) : "";
  text += fmt::format("bottleneck   {}\n", verdict.finding);
  for (const std::string& advice : verdict.advice) {
    text += fmt::format("to try       {}\n", advice);
  }
  return text;
}

}  // namespace stagewise
