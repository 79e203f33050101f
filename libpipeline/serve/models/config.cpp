#include "libpipeline/serve/models/config.hpp"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include <algorithm>

#include "graph/base/limits.hpp"
#include "graph/base/mapped_file.hpp"
#include "libpipeline/io/text_file.hpp"
#include "libpipeline/serve/base/limits.hpp"
#include "libpipeline/serve/models/model_config.pb.h"

namespace stagewise::serve {
namespace {

namespace protobuf = google::protobuf;

constexpr const char* no_key = "_";

class Complaints : public protobuf::io::ErrorCollector {
 public:
  void AddError(int line, int /*column*/, const std::string& message) override {
    first_error = first_error.empty() ? fmt::format("line {}: {}", line + 1, message) : first_error;
  }

  /// An unknown key is a warning that ends with its name in quotes.
  void AddWarning(int /*line*/, int /*column*/, const std::string& message) override {
    const std::size_t end = message.rfind('"');
    const std::size_t start = message.rfind('"', end - 1) + 1;
    unknown_keys.insert(message.substr(start, end - start));
  }

  std::string first_error;
  std::set<std::string> unknown_keys;
};

/// Protobuf cannot skip an unknown key whose list is empty, or has no colon before it. So this adds
/// the colons, and gives each empty list's key a name that stands for nothing.
std::string skippable(const std::string& text, Complaints& complaints) {
  using protobuf::io::Tokenizer;
  protobuf::io::ArrayInputStream input(text.data(), static_cast<int>(text.size()));
  Tokenizer tokens(&input, &complaints);
  tokens.set_comment_style(Tokenizer::SH_COMMENT_STYLE);
  tokens.set_allow_f_after_float(true);
  std::string result;
  for (std::size_t key = 0; tokens.Next();) {
    const Tokenizer::Token& token = tokens.current();
    const Tokenizer::Token& last = tokens.previous();
    if (last.text == "[" && token.text == "]") {
      result.replace(key, result.size(), fmt::format(" {}: [0", no_key));
    }
    result.append(token.line - last.line, '\n');
    key = token.type == Tokenizer::TYPE_IDENTIFIER ? result.size() : key;
    result += token.text == "[" && last.type == Tokenizer::TYPE_IDENTIFIER ? ':' : ' ';
    result += token.text;
  }
  return result;
}

void refuse_what_changes_answers(const inference::ModelConfig& written) {
  const auto is_reshaped = [](const auto& port) { return port.has_reshape(); };
  const auto is_ragged = [](const auto& port) { return port.allow_ragged_batch(); };
  for (const auto& [key, is_used] : std::initializer_list<std::pair<std::string_view, bool>>{
           {"ensemble_scheduling", written.has_ensemble_scheduling()},
           {"reshape", std::ranges::any_of(written.input(), is_reshaped) ||
                           std::ranges::any_of(written.output(), is_reshaped)},
           {"allow_ragged_batch", std::ranges::any_of(written.input(), is_ragged)},
           {"batch_input", written.batch_input_size() > 0},
           {"batch_output", written.batch_output_size() > 0},
           {"control_input", written.sequence_batching().control_input_size() > 0},
           {"decoupled", written.model_transaction_policy().decoupled()}}) {
    if (is_used) {
      fail("{} is not supported, and the model would answer differently without it", key);
    }
  }
}

void read_version_policy(const inference::ModelVersionPolicy& policy, ModelConfig& config) {
  if (policy.has_latest()) {
    config.version_count = policy.latest().num_versions();
  } else if (policy.has_all()) {
    config.version_count = SIZE_MAX;
  } else if (policy.has_specific()) {
    config.only_versions = {policy.specific().versions().begin(),
                            policy.specific().versions().end()};
    config.version_count = config.only_versions.size();
  }
  if (config.version_count == 0) {
    fail("the version_policy allows no version");
  }
}

ModelConfig::State read_state(const inference::ModelSequenceBatching::State& state,
                              bool is_batched) {
  const bool has_initial = state.initial_state_size() > 0;
  if (has_initial && !state.initial_state(0).data_file().empty()) {
    fail("a state's data_file is not supported; a state starts as zeros");
  }
  Shape shape(is_batched ? 1 : 0, 1);
  for (const std::int64_t size : has_initial ? state.initial_state(0).dims() : state.dims()) {
    shape.push_back(size == free_size ? 1 : size);
  }
  return {state.input_name(), state.output_name(), std::move(shape)};
}

std::chrono::microseconds time_of(std::uint64_t microseconds) {
  return std::chrono::microseconds(
      std::min<std::uint64_t>(microseconds, std::chrono::microseconds(longest_timeout).count()));
}

ModelConfig parse_config(const std::string& text) {
  Complaints complaints;
  protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&complaints);
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(most_json_depth);
  inference::ModelConfig written;
  if (!parser.ParseFromString(skippable(text, complaints), &written) ||
      !complaints.first_error.empty()) {
    fail("{}", printable(complaints.first_error));
  }
  refuse_what_changes_answers(written);
  complaints.unknown_keys.erase(no_key);

  ModelConfig config{.is_given = true,
                     .file_name = written.default_model_filename(),
                     .max_batch_size = std::clamp(written.max_batch_size(), 0, limits::batch),
                     .ignored = std::move(complaints.unknown_keys)};
  if (config.file_name.find('/') != std::string::npos || config.file_name.starts_with('.')) {
    fail("the default_model_filename {} is not the name of a file", quote(config.file_name));
  }
  read_version_policy(written.version_policy(), config);
  const inference::ModelDynamicBatching& batching = written.dynamic_batching();
  if (written.has_dynamic_batching()) {
    config.batch_delay = time_of(batching.max_queue_delay_microseconds());
  }
  if (batching.default_priority_level() > 0) {
    config.default_priority_level = static_cast<std::int64_t>(
        std::min<std::uint64_t>(batching.default_priority_level(), INT32_MAX));
  }
  const inference::ModelSequenceBatching& sequences = written.sequence_batching();
  if (sequences.max_sequence_idle_microseconds() > 0) {
    config.sequence_idle = time_of(sequences.max_sequence_idle_microseconds());
  }
  for (const auto& state : sequences.state()) {
    config.states.push_back(read_state(state, config.max_batch_size > 0));
  }
  return config;
}

}  // namespace

ModelConfig read_config(const std::filesystem::path& file) {
  return with_context(naming(file), [&] {
    const MappedFile mapped(file);
    if (std::ssize(mapped.bytes()) > limits::pipeline_file_bytes) {
      fail("it has more than {} bytes", limits::pipeline_file_bytes);
    }
    std::string text = io::decode_text(mapped.bytes(), file.string());
    // A comment ends only at a line feed, and would swallow the rest of a file that has none.
    for (std::size_t at = 0; (at = text.find('\r', at)) != std::string::npos; ++at) {
      text[at] = text[at + 1] == '\n' ? ' ' : '\n';
    }
    return parse_config(text);
  });
}

}  // namespace stagewise::serve
