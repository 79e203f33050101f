// `stagewise generate`, and `stagewise bench` for a language model.

#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/libpipeline/generate/tiny.hpp"
#include "tests/support/process.hpp"

namespace stagewise::test {
namespace {

std::vector<nlohmann::json> lines_of(const Finished& finished) {
  REQUIRE_MESSAGE(finished.status == 0, finished.errors);
  std::vector<nlohmann::json> lines;
  std::istringstream output(finished.output);
  for (std::string line; std::getline(output, line);) {
    lines.push_back(nlohmann::json::parse(line));
  }
  return lines;
}

TEST_CASE("the command gives a line for each prompt, in order, as the library would") {
  const TinyFolder tiny;
  const LanguageModel model = tiny.load();
  const Words prompts{"Once", "[a, b]", "naïve"};
  const auto lines = lines_of(
      Process(tiny.path(), {"generate", ".", prompts[0], prompts[1], "--stop", "never", prompts[2],
                            "--json", "--max-tokens", "9", "--temperature", "1", "--seed", "4",
                            "--ignore-eos", "--logprobs", "2", "--stages", "2"})
          .finish());
  REQUIRE_EQ(lines.size(), 3);
  for (std::size_t number = 0; number < lines.size(); ++number) {
    const Generation expected = model.generate(prompts[number], sampled(9, 4));
    CHECK(lines[number]["prompt_ids"] == expected.prompt_ids);
    CHECK(lines[number]["ids"] == ids_of(expected));
    CHECK(lines[number]["text"] == expected.text);
    CHECK(lines[number]["finish_reason"] == "length");
    CHECK(lines[number]["top_logprobs"][8].size() == 2);
  }
}

TEST_CASE("it takes a chat's message from standard input, prints text, and saves a report") {
  const TinyFolder tiny;
  const Process process(tiny.path(), {"generate", ".", "--system", "Be brief.", "--max-tokens", "9",
                                      "--report", "report.json"});
  process.write("Why?");
  const std::vector<ChatMessage> chat{{"system", "Be brief."}, {"user", "Why?"}};
  CHECK_EQ(process.finish().output, tiny.load().generate(chat, {.max_tokens = 9}).text + "\n");
  const auto figures = nlohmann::json::parse(read_file(tiny / "report.json"))["generation"];
  CHECK(figures["time_to_first_token_ms"]["mean"] > 0);
  CHECK(figures["cache_peak_bytes"] > 0);
}

TEST_CASE("it names the prompt that is past the context") {
  const TinyFolder tiny;
  const Finished finished =
      Process(tiny.path(), {"generate", ".", "a", std::string(50, 'x'), "--context", "40"})
          .finish();
  CHECK_EQ(finished.status, 1);
  CHECK_CONTAINS(finished.errors, "prompt 2: the prompt has 50 tokens, but the context is 40");
}

TEST_CASE("bench gives the rates of prompts and of decoding, and no prompt finds a prefix") {
  const TinyFolder tiny;
  const Finished finished =
      Process(tiny.path(), {"bench", ".", "--prompt-tokens", "40", "--streams", "3", "--json",
                            "--report", "report.json"})
          .finish();
  CHECK(nlohmann::json::parse(finished.output)["prompt_tokens_per_second"] > 0);
  CHECK(nlohmann::json::parse(finished.output)["decode_tokens_per_second"] >= 0);
  const auto figures = nlohmann::json::parse(read_file(tiny / "report.json"))["generation"];
  CHECK(figures["cached_tokens"] == 0);
  CHECK(figures["generated_tokens"] == 3 * (4 + 128));
  CHECK_CONTAINS(Process(tiny.path(), {"bench", ".", "--prompt-tokens", "200"}).finish().errors,
                 "more than the context of 256");
  CHECK_CONTAINS(Process(tiny.path(), {"bench", "model.onnx", "--streams", "2"}).finish().errors,
                 "--streams: \"model.onnx\" is no language model's folder");
}

}  // namespace
}  // namespace stagewise::test
