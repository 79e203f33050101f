// Results as text, for programs and for people.

#include <cmath>

#include "graph/error.hpp"
#include "graph/tensor.hpp"
#include "libpipeline/cli/sinks.hpp"
#include "libpipeline/cli/summary.hpp"
#include "libpipeline/io/json.hpp"

namespace stagewise::cli {
namespace {

void put(std::FILE* stream, std::string_view text, const std::string& name) {
  if (std::fwrite(text.data(), 1, text.size(), stream) != text.size() || std::fflush(stream) != 0) {
    const std::string cause = std::generic_category().message(errno);
    fail("cannot write to {}: {}", name, cause);
  }
}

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
  fmt::format_to(std::back_inserter(line), "{}", value);
  if (std::is_floating_point_v<Number> && line.find_first_of(".e", start) == std::string::npos) {
    line += ".0";
  }
}

template <typename T>
void append_nested(std::string& line, Sizes shape, const T*& next) {
  if (shape.empty()) {
    append_number<Arithmetic<T>>(line, *next++);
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
    visit_type(tensor.type(), [&]<typename T>() {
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

std::string to_line(const Subject& subject, const Result& result) {
  std::string line = subject.frame              ? fmt::format(R"({{"frame":{})", *subject.frame)
                     : subject.job.file.empty() ? R"({"input":null)"
                                                : R"({"input":)" + io::to_text(subject.job.file);
  if (result.error) {
    return line + (result.error->kind() == ErrorKind::Dropped
                       ? R"(,"dropped":true})"
                       : R"(,"error":)" + io::to_text(result.error->what()) + '}');
  }
  if (subject.frame) {
    line += fmt::format(R"(,"age_ms":{:.1f})", 1000 * seconds_since(subject.arrival));
  }
  line += R"(,"outputs":{)";
  for (const auto& output : result.outputs) {
    line += (line.ends_with('{') ? "" : ",") + io::to_text(output.first) + ':';
    append_tensor(line, output.second);
  }
  return line + "}}";
}

/// Each line is flushed, so that another program can follow the file.
class JsonLinesSink : public Sink {
 public:
  JsonLinesSink() : name_("standard output") {}

  explicit JsonLinesSink(const std::filesystem::path& path)
      : name_(printable(path.string())), file_(std::fopen(path.c_str(), "we")) {
    if (!file_) {
      fail("cannot write to {}: {}", name_, std::generic_category().message(errno));
    }
  }

  void record(const Subject& subject, const Result& result) override {
    put(file_ ? file_.get() : stdout, to_line(subject, result) + '\n', name_);
  }

 private:
  struct Close {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  std::string name_;
  std::unique_ptr<std::FILE, Close> file_;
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
      put(stdout, subject.job.label() + '\n' + text_, "standard output");
    }
  }

 private:
  std::vector<TensorInfo> outputs_;
  std::size_t top_;
  std::optional<Labels> labels_;
  /// Of the request taken last.
  std::string text_;
};

}  // namespace

std::unique_ptr<Sink> make_json_lines_sink(const std::filesystem::path& file,
                                           const Originals& originals) {
  if (file == "-") {
    return std::make_unique<JsonLinesSink>();
  }
  originals.protect_from(file);
  make_folder(file.parent_path());
  return std::make_unique<JsonLinesSink>(file);
}

std::unique_ptr<Sink> make_text_sink(const Command& command, std::vector<TensorInfo> outputs) {
  return std::make_unique<TextSink>(command, std::move(outputs));
}

}  // namespace stagewise::cli
