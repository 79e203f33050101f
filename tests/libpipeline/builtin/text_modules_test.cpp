#include "tests/libpipeline/compose/modules.hpp"
#include "tests/libpipeline/text/tokenizer/samples.hpp"

namespace stagewise::test::tokenizers {
namespace {

Tensor strings(const std::vector<std::string_view>& texts) {
  return Tensor::of<std::string_view>({std::ssize(texts)}, texts);
}

Tensor matrix(std::int64_t rows, const Integers& values) {
  return Tensor::of<std::int64_t>({rows, std::ssize(values) / rows}, values);
}

Tensors tokenized(Settings settings, const Tensors& inputs, std::string_view patch = "{}") {
  Json file = word_piece();
  file.merge_patch(Json::parse(patch));
  const Folder folder;
  settings["tokenizer"] = write_file(folder / "tokenizer.json", file.dump());
  return load(Module::builtin("tokenize", settings)).run(inputs);
}

TEST_CASE("tokenize pads a batch to its longest text") {
  const Tensors batch = tokenized({}, {{"text", strings({"a b", ""})}});
  CHECK_RIGHT(batch.at("input_ids"), matrix(2, {1, 4, 5, 2, 1, 2, 3, 3}));
  CHECK_RIGHT(batch.at("attention_mask"), matrix(2, {1, 1, 1, 1, 1, 1, 0, 0}));
  CHECK_RIGHT(batch.at("token_type_ids"), matrix(2, Integers(8, 0)));
  CHECK_RIGHT(tokenized({}, {{"text", Tensor::of<std::string_view>({}, {"b"})}}).at("input_ids"),
              matrix(1, {1, 5, 2}));
  CHECK_EQ(tokenized({}, {{"text", strings({})}}).at("input_ids").shape(), Shape{0, 0});
}

TEST_CASE("tokenize truncates and pads as the file says, unless it is given a length") {
  constexpr std::string_view patch = R"({"truncation": {"max_length": 4},
    "padding": {"pad_id": 9, "pad_type_id": 0, "direction": "Left"}})";
  const Tensors inputs{{"text", strings({"a b a", "b"})}};
  CHECK_RIGHT(tokenized({}, inputs, patch).at("input_ids"), matrix(2, {1, 4, 5, 2, 9, 1, 5, 2}));
  CHECK_RIGHT(tokenized({}, inputs, patch).at("attention_mask"),
              matrix(2, {1, 1, 1, 1, 0, 1, 1, 1}));
  CHECK_RIGHT(tokenized({{"max_length", "3"}}, inputs, patch).at("input_ids"),
              matrix(2, {1, 4, 2, 1, 5, 2}));
  CHECK_EQ(tokenized({{"max_length", "0"}}, inputs, patch).at("input_ids").shape(), Shape{2, 5});
}

TEST_CASE("tokenize pairs one text with many") {
  const Tensor one = strings({"a"});
  const Tensor many = strings({"b b", "cafe"});
  const Tensors batch = tokenized({{"pairs", "true"}}, {{"text", one}, {"text_pair", many}});
  CHECK_RIGHT(batch.at("input_ids"), matrix(2, {1, 4, 2, 5, 5, 2, 1, 4, 2, 6, 2, 3}));
  CHECK_RIGHT(batch.at("token_type_ids"), matrix(2, {0, 0, 0, 1, 1, 1, 0, 0, 0, 1, 1, 0}));
  CHECK_RIGHT(tokenized({{"pairs", "true"}}, {{"text", many}, {"text_pair", one}}).at("input_ids"),
              matrix(2, {1, 5, 5, 2, 4, 2, 1, 6, 2, 4, 2, 3}));
  CHECK_REFUSED(
      tokenized({{"pairs", "true"}}, {{"text", many}, {"text_pair", strings({"a", "a", "a"})}}),
      R"("text" has 2 strings and "text_pair" 3)");
}

TEST_CASE("tokenize refuses bad settings and texts") {
  CHECK_REFUSED(Module::builtin("tokenize"), R"("tokenizer")");
  CHECK_REFUSED(tokenized({{"max_length", "-1"}}, {}), R"(setting "max_length" is -1)");
  CHECK_REFUSED(tokenized({{"max_length", "2"}}, {}), "leaves no room for text");
  CHECK_REFUSED(tokenized({}, {{"text", strings({"a", "\xff"})}}), "row 1: the text is not UTF-8");
  CHECK_REFUSED(tokenized({}, {{"text", Tensor::of<std::string_view>({1, 2}, {"a", "b"})}}),
                "has 2 axes");
}

TEST_CASE("a pipeline file finds its tokenizer beside it, and so does a saved one") {
  const Folder folder;
  write_file(folder / "model/tokenizer.json", word_piece().dump());
  load(write_file(folder / "model/words.yaml", R"(
stagewise: 1
inputs: [text]
modules:
  words: {use: tokenize, with: {tokenizer: tokenizer.json}, inputs: {text: text}}
outputs: {ids: words.input_ids}
)"))
      .save(folder / "saved.yaml");
  CHECK_RIGHT(load(folder / "saved.yaml").run({{"text", strings({"b"})}}).at("ids"),
              matrix(1, {1, 5, 2}));
}

TEST_CASE("pool takes only the tokens under the mask") {
  const Tensor states = Tensor::of<float>({2, 3, 2}, {0, -6, 6, -2, 99, 99, 99, 99, 1, 0, -1, 0});
  const auto pool = [&](const Settings& settings, const Tensor& mask) {
    return load(Module::builtin("pool", settings))
        .run({{"hidden_state", states}, {"attention_mask", mask}})
        .at("embedding");
  };
  const Tensor mask = matrix(2, {1, 1, 0, 0, 1, 1});
  CHECK_RIGHT(pool({}, mask), Tensor::of<float>({2, 2}, {3, -4, 0, 0}));
  CHECK_RIGHT(pool({{"normalize", "true"}}, mask), Tensor::of<float>({2, 2}, {0.6, -0.8, 0, 0}));
  CHECK_RIGHT(pool({{"mode", "first"}}, mask), Tensor::of<float>({2, 2}, {0, -6, 1, 0}));
  CHECK_RIGHT(pool({{"mode", "last"}}, mask), Tensor::of<float>({2, 2}, {6, -2, -1, 0}));
  CHECK_RIGHT(pool({{"mode", "max"}}, mask), Tensor::of<float>({2, 2}, {6, -2, 1, 0}));
  CHECK_REFUSED(pool({}, matrix(2, {1, 1, 1, 0, 0, 0})), "row 1 of the mask has no token");
  CHECK_REFUSED(pool({}, matrix(2, {1, 1, 1, 101, 0, 0})), "the mask holds 101");
  CHECK_REFUSED(pool({}, matrix(2, {1, 1, 1, 1})), "2 rows of 2 tokens");
  CHECK_REFUSED(pool({{"mode", "cls"}}, mask), R"("mode")");
}

}  // namespace
}  // namespace stagewise::test::tokenizers
