// TfIdfVectorizer.

#include <algorithm>

#include "graph/base/limits.hpp"
#include "graph/ops/operator.hpp"
#include "graph/ops/reals.hpp"

namespace stagewise {
namespace {

/// The number of each n-gram in the pool, which lists them by rising length.
std::map<Integers, std::size_t> read_pool(const Attributes& attributes, const Integers& pool) {
  Integers starts = attributes.required<Integers>("ngram_counts");
  starts.push_back(std::ssize(pool));
  if (!std::ranges::is_sorted(starts) || starts[0] < 0) {
    fail("ngram_counts does not suit the pool");
  }
  std::map<Integers, std::size_t> numbers;
  std::size_t count = 0;
  for (std::int64_t length = 1; length < std::ssize(starts); ++length) {
    for (std::int64_t first = starts[length - 1]; first + length <= starts[length];
         first += length) {
      numbers.emplace(Integers(&pool[first], &pool[first] + length), count++);
    }
  }
  if (count != attributes.required<Integers>("ngram_indexes").size()) {
    fail("the pool has {} n-grams, and ngram_indexes another number", count);
  }
  return numbers;
}

/// A pool of strings becomes one of integers, by a number for each word.
struct NgramPool {
  explicit NgramPool(const Attributes& attributes) {
    const Integers numbered = mapped(attributes.texts("pool_strings"), [&](const auto& word) {
      return words.try_emplace(word, std::ssize(words)).first->second;
    });
    grams = read_pool(attributes,
                      words.empty() ? attributes.required<Integers>("pool_int64s") : numbered);
  }

  Integers tokens_in(const Call& call) const {
    if (words.empty()) {
      return call.integers(0);
    }
    return mapped(call.value(0).values<std::string_view>(), [&](std::string_view word) {
      const auto found = words.find(word);
      return found != words.end() ? found->second : -1;
    });
  }

  std::map<std::string, std::int64_t, std::less<>> words;
  std::map<Integers, std::size_t> grams;
};

Shapes ngram_shape(const Call& call) {
  call.require_rank(0, 1, 2);
  const auto& columns = call.attributes().required<Integers>("ngram_indexes");
  if (columns.empty() || std::ranges::min(columns) < 0 ||
      std::ranges::max(columns) > limits::tensor_bytes) {
    fail("ngram_indexes must hold places in the output");
  }
  Shape shape = call.shape(0);
  shape.back() = std::ranges::max(columns) + 1;
  return {shape};
}

/// How often each n-gram of the pool occurs in a row, with any skip that is allowed.
Integers count_ngrams(const Attributes& attributes, const std::map<Integers, std::size_t>& pool,
                      Sizes row) {
  const auto shortest = attributes.required<std::int64_t>("min_gram_length");
  const auto longest = attributes.required<std::int64_t>("max_gram_length");
  const auto skips = std::min(attributes.required<std::int64_t>("max_skip_count"), std::ssize(row));
  Integers counts(attributes.required<Integers>("ngram_indexes").size());
  for (std::int64_t step = 1; step <= skips + 1; ++step) {
    for (std::int64_t first = 0; first < std::ssize(row); ++first) {
      Integers gram;
      for (std::int64_t place = first; place < std::ssize(row) && std::ssize(gram) < longest;
           place += step) {
        gram.push_back(row[place]);
        const auto found = pool.find(gram);
        if (found != pool.end() && std::ssize(gram) >= shortest && (gram.size() > 1 || step == 1)) {
          ++counts[found->second];
        }
      }
    }
  }
  return counts;
}

void evaluate_ngrams(const Call& call, Outputs outputs) {
  const Attributes& attributes = call.attributes();
  const auto pool = attributes.parsed<NgramPool>();
  const auto& columns = attributes.required<Integers>("ngram_indexes");
  const auto* const weights = attributes.find<std::vector<float>>("weights");
  const std::string_view mode = attributes.choice("mode", {"TF", "IDF", "TFIDF"});
  if (weights != nullptr && weights->size() != columns.size()) {
    fail("there are {} weights for {} n-grams", weights->size(), columns.size());
  }
  const Integers tokens = pool->tokens_in(call);
  const std::int64_t length = call.shape(0).back();
  const std::int64_t width = outputs[0].shape().back();
  Reals result(outputs[0].size());
  for (std::int64_t row = 0; row * width < std::ssize(result); ++row) {
    const Integers counts =
        count_ngrams(attributes, pool->grams, Sizes(tokens).subspan(row * length, length));
    for (std::size_t gram = 0; gram < counts.size(); ++gram) {
      const auto count = static_cast<double>(mode == "IDF" ? std::min<std::int64_t>(counts[gram], 1)
                                                           : counts[gram]);
      result[row * width + columns[gram]] +=
          count * (weights != nullptr && mode != "TF" ? (*weights)[gram] : 1);
    }
  }
  store(std::move(result), outputs[0]);
}

}  // namespace

Operators ngrams_operators() {
  return {{.type = "TfIdfVectorizer",
           .types = [](const Call&) { return Types{ElementType::Float32}; },
           .shapes = ngram_shape,
           .evaluate = evaluate_ngrams}};
}

}  // namespace stagewise
