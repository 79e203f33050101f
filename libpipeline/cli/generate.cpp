// `stagewise generate`

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <iostream>
#include <random>

#include "graph/base/text.hpp"
#include "libpipeline/cli/results/places.hpp"
#include "libpipeline/cli/terminal/line_writer.hpp"
#include "libpipeline/generate/generator.hpp"
#include "libpipeline/io/json.hpp"
#include "libpipeline/io/text_file.hpp"

namespace stagewise::cli {
namespace {

io::Json json_of(const Generation& generation, const GenerateOptions& options) {
  io::Json json{
      {"prompt_ids", generation.prompt_ids},
      {"ids", mapped(generation.tokens, &Token::id)},
      {"text", generation.text},
      {"finish_reason", generation.finish_reason == FinishReason::Stop ? "stop" : "length"},
      {"seed", generation.seed},
      {"cached_tokens", generation.cached_tokens}};
  if (options.logprobs) {
    json["logprobs"] = mapped(generation.tokens, &Token::logprob);
    json["top_logprobs"] = mapped(generation.tokens, &Token::alternatives);
  }
  return json;
}

/// A model's text must not steer the terminal that shows it.
std::string without_controls(std::string_view text) {
  std::u32string shown = code_points_of(text);
  std::erase_if(shown, [](char32_t one) {
    return (one < ' ' && one != '\n' && one != '\t') || (one >= 0x7f && one < 0xa0);
  });
  return utf8_of(shown);
}

class Writer {
 public:
  explicit Writer(const Command& command)
      : command_(command), flags_(command.text), sampling_(flags_.sampling) {
    if (!sampling_.seed) {
      sampling_.seed = std::random_device()();
    }
    if (!command.reports.empty()) {
      model_.start_profiling();
    }
    if (flags_.system) {
      messages_.push_back({"system", *flags_.system});
    }
  }

  /// All run together, and are written in order. One that fails does not stop the others.
  int answer_all(const std::vector<std::string>& prompts) {
    std::vector<TokenStream> streams;
    for (const std::string& text : prompts) {
      std::vector<ChatMessage> messages = messages_;
      messages.push_back({"user", text});
      const Prompt prompt = flags_.is_chat || flags_.system ? Prompt(messages) : Prompt(text);
      with_context([&] { return naming_prompt(streams.size(), prompts.size()); },
                   [&] { streams.push_back(model_.stream(prompt, sampling_)); });
    }
    int status = 0;
    for (std::size_t number = 0; number < streams.size(); ++number) {
      try {
        write(streams[number]);
      } catch (const Error& error) {
        output_.write(command_.json ? io::to_text({{"error", error.what()}}) + "\n" : "\n");
        fmt::print(stderr, "stagewise: {}{}\n", naming_prompt(number, prompts.size()),
                   error.what());
        status = 1;
      }
    }
    return finish(status);
  }

  int converse() {
    for (std::string line; fmt::print(stderr, "> "), std::getline(std::cin, line);) {
      if (trimmed(line).empty()) {
        continue;
      }
      messages_.push_back({"user", line});
      try {
        TokenStream stream = model_.stream(messages_, sampling_);
        messages_.push_back({"assistant", write(stream).text});
      } catch (const Error& error) {
        messages_.pop_back();
        fmt::print(stderr, "stagewise: {}\n", error.what());
      }
    }
    fmt::print(stderr, "\n");
    return finish(0);
  }

 private:
  static std::string naming_prompt(std::size_t number, std::size_t count) {
    return count > 1 ? fmt::format("prompt {}: ", number + 1) : "";
  }

  Generation write(TokenStream& stream) {
    for (std::optional<Token> token; !command_.json && (token = stream.next());) {
      output_.write(is_terminal_ ? without_controls(token->text) : token->text);
    }
    Generation generation = stream.result();
    output_.write(command_.json ? io::to_text(json_of(generation, sampling_)) + "\n" : "\n");
    return generation;
  }

  int finish(int status) const {
    if (!command_.reports.empty()) {
      save_reports(command_, model_.report());
    }
    return status;
  }

  const Command& command_;
  const TextFlags& flags_;
  GenerateOptions sampling_;
  LanguageModel model_{command_.model, flags_.language, command_.options};
  std::vector<ChatMessage> messages_;
  LineWriter output_;
  bool is_terminal_ = isatty(STDOUT_FILENO) != 0;
};

std::string read_standard_input() {
  const std::string bytes(std::istreambuf_iterator<char>(std::cin), {});
  return io::decode_text(std::as_bytes(std::span(bytes)), "standard input");
}

}  // namespace

int generate_text(const Command& command) {
  check(command.text.sampling);
  prepare_reports(command, Originals(command, {}, {{}, {}, {}}));
  Writer writer(command);
  // A reader that has seen enough, such as `head`, ends the command.
  std::signal(SIGPIPE, SIG_DFL);
  if (!command.text.prompts.empty()) {
    return writer.answer_all(command.text.prompts);
  }
  return isatty(STDIN_FILENO) != 0 ? writer.converse() : writer.answer_all({read_standard_input()});
}

}  // namespace stagewise::cli
