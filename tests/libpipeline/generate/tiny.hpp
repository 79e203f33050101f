#pragma once

#include <numeric>

#include <stagewise/stagewise.hpp>

#include "tests/support/checks.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/tiny_model.hpp"

namespace stagewise::test {

using Ids = std::vector<std::int32_t>;

/// A tiny model in a folder of its own. What it is converted to goes with the test program.
class TinyFolder : public Folder {
 public:
  explicit TinyFolder(const TinyModel& model = {}) {
    static const Folder cache;
    static const int set = setenv("XDG_CACHE_HOME", cache.path().c_str(), 1);
    REQUIRE_EQ(set, 0);
    write_tiny_model(path(), model);
  }

  LanguageModel load(const LanguageOptions& language = {}, const Options& options = {}) const {
    return LanguageModel(path(), language, options);
  }
};

/// Different for each seed from the first token on.
inline Ids some_tokens(std::int64_t count, int seed) {
  Ids ids(count);
  for (int place = 0; place < count; ++place) {
    ids[place] = (seed + place * (place + 2 * seed + 3)) % 256;
  }
  return ids;
}

inline Ids ids_of(const Generation& generation) {
  return mapped(generation.tokens, &Token::id);
}

/// With the log-probabilities, which differ if any bit of the logits does.
inline std::vector<std::pair<std::int32_t, float>> trace_of(const Generation& generation) {
  return mapped(generation.tokens, [](const Token& one) { return std::pair(one.id, one.logprob); });
}

inline GenerateOptions sampled(std::int64_t tokens, std::uint64_t seed = 1) {
  return {.max_tokens = tokens, .temperature = 1, .seed = seed, .ignore_eos = true, .logprobs = 0};
}

}  // namespace stagewise::test
