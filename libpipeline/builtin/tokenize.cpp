#include <algorithm>

#include "graph/base/error.hpp"
#include "libpipeline/builtin/builtin.hpp"
#include "libpipeline/text/tokenizer/tokenizer.hpp"

namespace stagewise::builtin {
namespace {

using Texts = std::span<const std::string_view>;

Texts texts_of(const Tensors& inputs, const std::string& port) {
  const Tensor& tensor = inputs.at(port);
  if (tensor.shape().size() > 1) {
    fail("input {} has {} axes, but must be one string or a list of them", quote(port),
         tensor.shape().size());
  }
  return tensor.values<std::string_view>();
}

/// A side of a pair that has one text is repeated for each text of the other.
std::vector<text::Encoding> encode_rows(const text::Tokenizer& tokenizer, Texts firsts,
                                        std::optional<Texts> seconds,
                                        std::optional<std::size_t> max_length) {
  const std::size_t rows = seconds && firsts.size() == 1 ? seconds->size() : firsts.size();
  if (seconds && seconds->size() != rows && seconds->size() != 1) {
    fail(R"("text" has {} strings and "text_pair" {}; they must have as many, or either just one)",
         firsts.size(), seconds->size());
  }
  std::vector<text::Encoding> encodings;
  for (std::size_t row = 0; row < rows; ++row) {
    const auto pair = seconds ? std::optional((*seconds)[row % seconds->size()]) : std::nullopt;
    encodings.push_back(with_context(
        [&] { return fmt::format("row {}: ", row); },
        [&] { return tokenizer.encode_input(firsts[row % firsts.size()], pair, max_length); }));
  }
  return encodings;
}

Tensors padded_batch(const std::vector<text::Encoding>& rows, text::Padding padding) {
  std::int64_t length = 0;
  for (const text::Encoding& row : rows) {
    length = std::max(length, std::ssize(row.tokens));
  }
  const Shape shape{std::ssize(rows), length};
  Tensor ids(ElementType::Int64, shape);
  Tensor mask(ElementType::Int64, shape);
  Tensor types(ElementType::Int64, shape);
  std::ranges::fill(ids.values<std::int64_t>(), padding.token);
  std::ranges::fill(types.values<std::int64_t>(), padding.type_id);
  for (std::int64_t index = 0; index < std::ssize(rows); ++index) {
    const text::Encoding& row = rows[index];
    const std::int64_t size = std::ssize(row.tokens);
    const std::int64_t start = index * length + (padding.is_left ? length - size : 0);
    std::ranges::copy(row.tokens, ids.values<std::int64_t>().begin() + start);
    std::ranges::copy(row.type_ids, types.values<std::int64_t>().begin() + start);
    std::ranges::fill(mask.values<std::int64_t>().subspan(start, size), 1);
  }
  return {{"input_ids", ids}, {"attention_mask", mask}, {"token_type_ids", types}};
}

}  // namespace

Module tokenize(SettingsReader& settings) {
  const text::Tokenizer tokenizer = text::Tokenizer::read(settings.path("tokenizer"));
  const bool takes_pairs = settings.flag("pairs");
  const std::int64_t wanted =
      settings.integer("max_length", static_cast<std::int64_t>(tokenizer.max_length().value_or(0)));
  if (wanted < 0) {
    fail(R"(setting "max_length" is {}, but must be a number of tokens, or 0 for any)", wanted);
  }
  const auto max_length = wanted > 0 ? std::optional<std::size_t>(wanted) : std::nullopt;
  // A length or a template that can never work is refused now, and not with the first request.
  tokenizer.encode_input("", takes_pairs ? std::optional<std::string_view>("") : std::nullopt,
                         max_length);

  const auto function = [=](const Tensors& inputs) {
    const auto seconds = takes_pairs ? std::optional(texts_of(inputs, "text_pair")) : std::nullopt;
    return padded_batch(encode_rows(tokenizer, texts_of(inputs, "text"), seconds, max_length),
                        tokenizer.padding());
  };
  std::vector<TensorInfo> inputs{{"text", ElementType::String}};
  if (takes_pairs) {
    inputs.push_back({"text_pair", ElementType::String});
  }
  return Module::function(
      inputs,
      {tokens_port("input_ids"), tokens_port("attention_mask"), tokens_port("token_type_ids")},
      function, any_concurrency());
}

}  // namespace stagewise::builtin
