// Results as text, for programs and for people.

#include <unistd.h>

#include <cmath>

#include "graph/base/error.hpp"
#include "graph/base/mapped_file.hpp"
#include "graph/tensor/tensor.hpp"
#include "libpipeline/cli/results/sinks.hpp"
#include "libpipeline/cli/results/summary.hpp"
#include "libpipeline/cli/terminal/line_writer.hpp"
#include "libpipeline/io/json.hpp"
#include "libpipeline/io/whole_file.hpp"

namespace stagewise::cli {
namespace {

/// Floats get the fewest digits that give them back exactly. JSON has no numbers for the rest.
template <typename Number>
void append_number(std::string& line, Number value) {
  if constexpr (std::is_floating_point_v<Number>) {
    if (!std::isfinite(value)) {
      line += std::isnan(value) ? R"("NaN")" : value > 0 ? R"("Infinity")" : R"("-Infinity")";
      return;
    }
  }
  const std::size_t start = line.size();
  line += fmt::format("{}", value);
  if (std::is_floating_point_v<Number> && line.find_first_of(".e", start) == std::string::npos) {
    line += ".0";
  }
}

template <typename T>
void append_nested(std::string& line, Sizes shape, const T*& next) {
  if (shape.empty()) {
    if constexpr (std::is_same_v<T, std::string_view>) {
      line += io::to_text(std::string(*next++));
    } else {
      append_number<Arithmetic<T>>(line, *next++);
    }
    return;
  }
  line += '[';
  for (std::int64_t index = 0; index < shape[0]; ++index) {
    line += index > 0 ? "," : "";
    append_nested(line, shape.subspan(1), next);
  }
  line += ']';
}

void append_tensor(std::string& line, const Tensor& tensor) {
  if (tensor.items() == nullptr) {
    visit_any_type(tensor.type(), [&]<typename T>() {
      const T* next = tensor.values<T>().data();
      append_nested(line, tensor.shape(), next);
    });
    return;
  }
  line += '[';
  for (const Tensor& item : *tensor.items()) {
    append_tensor(line += line.ends_with('[') ? "" : ",", item);
  }
  line += ']';
}

constexpr std::string_view before_outputs = R"(,"outputs":{)";

std::string start_of_line(const Job& job) {
  return R"({"input":)" + (job.file.empty() ? "null" : io::to_text(job.file)) +
         (job.number < 0 ? "" : fmt::format(R"(,"{}":{})", job.part_word(), job.number));
}

std::string to_line(const Subject& subject, const Result& result) {
  std::string line =
      subject.frame ? fmt::format(R"({{"frame":{})", *subject.frame) : start_of_line(subject.job);
  if (result.error) {
    return line + (result.error->kind() == ErrorKind::Dropped
                       ? R"(,"dropped":true})"
                       : R"(,"error":)" + io::to_text(result.error->what()) + '}');
  }
  if (subject.frame) {
    line += fmt::format(R"(,"age_ms":{:.1f})", 1000 * seconds_since(subject.arrival));
  }
  line += before_outputs;
  for (const auto& output : result.outputs) {
    line += (line.ends_with('{') ? "" : ",") + io::to_text(output.first) + ':';
    append_tensor(line, output.second);
  }
  return line + "}}";
}

/// Leaves only the whole lines of requests that succeeded and whose inputs have not changed, and
/// removes their jobs.
void resume_lines(const Storing& storing, const std::filesystem::path& path) {
  const MappedFile earlier = with_context(naming(path), [&] { return MappedFile(path); });
  OriginList origins(path);
  std::vector<std::string_view> lines;
  std::vector<EarlierResult> results;
  std::string_view rest = io::as_text(earlier.bytes());
  for (std::size_t end = 0; (end = rest.find('\n')) != std::string_view::npos;) {
    const std::string_view line = rest.substr(0, end + 1);
    rest.remove_prefix(line.size());
    const std::size_t outputs = line.find(before_outputs);
    if (!io::Json::accept(line) || !line.starts_with(R"({"input":)")) {
      fail("cannot resume {}: it has a line that no run on files wrote", printable(path.string()));
    }
    if (outputs != std::string_view::npos) {
      lines.push_back(line);
      results.push_back({std::string(line.substr(0, outputs)), origins.take(line)});
    }
  }
  const std::vector<bool> keeps = resume_list(storing, results, start_of_line);
  io::WholeFile kept(path);
  io::WholeFile kept_origins(OriginList::path_for(path));
  for (std::size_t line = 0; line < lines.size(); ++line) {
    if (const std::optional<Origin>& origin = results[line].origin; keeps[line]) {
      kept.append(lines[line]);
      kept_origins.append(origin ? OriginList::entry(*origin, lines[line]) : "");
    }
  }
  kept.commit();
  kept_origins.commit();
}

class JsonLinesSink : public Sink {
 public:
  JsonLinesSink() = default;
  JsonLinesSink(const std::filesystem::path& path, bool appends) : writer_(path, appends) {
    // A pipe cannot be resumed, and nor can a file in a folder that takes no other.
    if (is_regular_file(path) && eaccess(absolute(path).parent_path().c_str(), W_OK) == 0) {
      origins_.emplace(OriginList::path_for(path), appends);
    }
  }

  void record(const Subject& subject, const Result& result) override {
    const std::string line = to_line(subject, result) + '\n';
    if (origins_ && subject.origin && !result.error) {
      origins_->write(OriginList::entry(*subject.origin, line));
    }
    writer_.write(line);
  }

 private:
  LineWriter writer_;
  std::optional<LineWriter> origins_;
};

class TextSink : public Sink {
 public:
  TextSink(const Command& command, std::vector<TensorInfo> outputs)
      : outputs_(std::move(outputs)), top_(command.top) {
    if (!command.labels.empty()) {
      labels_.emplace(command.labels, outputs_);
    }
  }

  void take(const Subject& /*subject*/, const Tensors& outputs) override {
    text_ = labels_ ? labels_->top_classes(outputs, top_) : summarise(outputs_, outputs);
  }

  void record(const Subject& subject, const Result& result) override {
    if (!result.error) {
      writer_.write(subject.job.label() + '\n' + text_);
    }
  }

 private:
  std::vector<TensorInfo> outputs_;
  std::size_t top_;
  std::optional<Labels> labels_;
  /// Of the request taken last.
  std::string text_;
  LineWriter writer_;
};

}  // namespace

std::unique_ptr<Sink> make_json_lines_sink(const Storing& storing) {
  const std::filesystem::path file = storing.command.output;
  if (file == "-") {
    return std::make_unique<JsonLinesSink>();
  }
  storing.originals.protect_from(file);
  make_folder(file.parent_path());
  const bool resumes = storing.command.resumes && exists(file);
  if (resumes) {
    resume_lines(storing, file);
  }
  return std::make_unique<JsonLinesSink>(file, resumes);
}

std::unique_ptr<Sink> make_text_sink(const Command& command, std::vector<TensorInfo> outputs) {
  return std::make_unique<TextSink>(command, std::move(outputs));
}

}  // namespace stagewise::cli
