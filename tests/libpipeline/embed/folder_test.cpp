// Which folders are encoders', how their texts become tokens, and what is refused in them.

#include "tests/libpipeline/embed/tiny_encoder.hpp"
#include "tests/support/repeated.hpp"

namespace stagewise::test {
namespace {

using Files = std::map<std::string, std::string>;

Encoder loaded_with(const Files& files) {
  TinyEncoder tiny;
  for (const auto& [name, contents] : files) {
    tiny.write(name, contents);
  }
  return tiny.load();
}

TEST_CASE("an encoder's folder has a tokenizer and an ONNX model, and is no language model's") {
  const auto is_encoder = [](Files files) {
    const Folder folder;
    files.emplace("tokenizer.json", "");
    for (const auto& [name, contents] : files) {
      write_file(folder / name, contents);
    }
    return embed::is_encoder_folder(folder.path());
  };
  const std::string causal = R"({"architectures": ["LlamaForCausalLM"]})";
  CHECK(is_encoder({{"model.onnx", ""}}));
  CHECK(is_encoder({{"onnx/model.onnx", ""}, {"model.safetensors", ""}, {"config.json", "{}"}}));
  CHECK(is_encoder({{"model.onnx", ""}, {"config.json", "broken"}}));
  CHECK(is_encoder({{"model.onnx", ""}, {"config.json", causal}, {"modules.json", ""}}));
  CHECK_FALSE(is_encoder({{"onnx/model.onnx", ""}, {"config.json", causal}}));
  CHECK_FALSE(is_encoder({{"model.onnx", ""}, {"genai_config.json", ""}}));
  CHECK_FALSE(is_encoder({{"model.safetensors", ""}, {"config.json", "{}"}}));
  CHECK_FALSE(embed::is_encoder_folder(write_file(Folder() / "model.onnx", "").parent_path()));
}

TEST_CASE("the limit on tokens is the folder's, within the model's positions") {
  const auto limit = [](const Files& files) { return loaded_with(files).max_tokens(); };
  const Files::value_type tokenizer{"tokenizer_config.json", R"({"model_max_length": 100})"};
  const Files::value_type stated{"sentence_bert_config.json", R"({"max_seq_length": 200})"};
  const Files::value_type roberta{
      "config.json", R"({"model_type": "xlm-roberta", "max_position_embeddings": 66})"};
  const Files::value_type rotary{"config.json", R"({"max_position_embeddings": 66})"};
  CHECK_EQ(limit({}), 512);
  CHECK_EQ(limit({tokenizer}), 100);
  CHECK_EQ(limit({tokenizer, stated}), 200);
  CHECK_EQ(limit({tokenizer, rotary}), 66);
  CHECK_EQ(limit({stated, rotary}), 200);
  CHECK_EQ(limit({stated, roberta}), 64);
  CHECK_EQ(limit({{"tokenizer_config.json", R"({"model_max_length": 1e30})"}, roberta}), 64);
}

TEST_CASE("a long text is cut and marked, and its far end is never read") {
  const Encoder encoder = loaded_with({{"sentence_bert_config.json", R"({"max_seq_length": 5})"}});
  CHECK_FALSE(encoder.prepare("a b a").is_truncated);
  CHECK_FALSE(encoder.prepare("a b" + std::string(50'000, ' ') + "a").is_truncated);
  for (const std::string& text :
       {std::string("a b a b"), repeated("a b ", 1 << 20) + "\xff", "a b a " + repeated("中", 9999),
        "a b" + std::string(50'000, ' ') + repeated("a ", 9999),
        "a b a" + std::string(2 << 20, ' ') + "\xff"}) {
    const Encoder::Input input = encoder.prepare(text);
    CHECK_EQ(row_of(input), Integers{1, 4, 5, 4, 2});
    CHECK_EQ(input.tokens, 5);
    CHECK(input.is_truncated);
  }
  CHECK_REFUSED(encoder.prepare("a \xff"), "not UTF-8");
  CHECK_REFUSED(encoder.prepare("a", "b"), "no pair");
}

TEST_CASE("a text is lowered if either configuration says so, and a prompt goes before it") {
  nlohmann::json cased = tokenizers::word_piece();
  cased["normalizer"]["lowercase"] = false;
  const auto ids = [&](Files files) {
    files.emplace("tokenizer.json", cased.dump());
    return row_of(loaded_with(files).prepare("A b"));
  };
  CHECK_EQ(ids({}), Integers{1, 0, 5, 2});
  for (const std::string name : {"sentence_bert_config.json", "tokenizer_config.json"}) {
    CHECK_EQ(ids({{name, R"({"do_lower_case": true})"}}), Integers{1, 4, 5, 2});
  }
  CHECK_EQ(ids({{"config_sentence_transformers.json",
                 R"({"prompts": {"one": "a ", "two": "cafe, "}, "default_prompt_name": "two"})"}}),
           Integers{1, 6, 8, 0, 5, 2});
}

TEST_CASE("a text without any token is refused") {
  nlohmann::json bare = tokenizers::word_piece();
  bare.erase("post_processor");
  CHECK_REFUSED(loaded_with({{"tokenizer.json", bare.dump()}}).prepare(" "), "has no tokens");
}

TEST_CASE("what a folder asks for and we lack is refused by name") {
  nlohmann::json left = tokenizers::word_piece();
  left["truncation"] = {{"max_length", 9}, {"direction", "Left"}};
  const std::string library = "config_sentence_transformers.json";
  const std::vector<std::array<std::string, 3>> cases{
      {"tokenizer.json", left.dump(), "tokenizer.json: truncation on the left"},
      {"tokenizer_config.json", R"({"truncation_side": "left"})", "truncation_side"},
      {"sentence_bert_config.json", R"({"tokenizer_args": {"add_eos_token": true}})", "add_eos"},
      {"sentence_bert_config.json", R"({"modality_config": {"message": {}}})", "chat template"},
      {"sentence_bert_config.json", R"({"max_seq_length": 2})", "leaves no room for text"},
      {library, R"({"model_type": "SparseEncoder"})", "SparseEncoder"},
      {library, R"({"model_type": "CrossEncoder"})", "no scores"},
      {library, R"({"default_prompt_name": "query"})", "\"query\" is missing"},
      {"1_Pooling/config.json", R"({"pooling_mode": "median"})", "median"},
      {"1_Pooling/config.json", R"({"pooling_mode_median": true})", "pooling_mode_median"},
      {"modules.json", "{}", "modules.json: it is not a JSON list"},
      {"modules.json", R"([{"path": "", "type": "custom_st.Transformer"}])", "custom_st"},
      {"modules.json", R"([{"path": "../other", "type": "Transformer"}])", "outside the folder"},
      {"config.json", "[", "config.json: it is not valid JSON"}};
  for (const std::array<std::string, 3>& entry : cases) {
    CHECK_REFUSED(loaded_with({{entry[0], entry[1]}}), entry[2]);
  }
  TinyEncoder tiny;
  tiny.write_modules({"Pooling", "LayerNorm"});
  CHECK_REFUSED(tiny.load(), "\"1_Pooling/config.json\" is missing");
  tiny.write("1_Pooling/config.json", "{}");
  CHECK_REFUSED(tiny.load(), "module 2, \"sentence_transformers.models.LayerNorm\", is not");
  CHECK_REFUSED(Encoder(Folder().path(), {}), "neither model.onnx nor onnx/model.onnx");
}

TEST_CASE("a graph that is no encoder is refused") {
  CHECK_REFUSED(TinyEncoder({{"input_ids", "task_id"}}).load(), "input \"task_id\" is not");
  CHECK_REFUSED(TinyEncoder({{"input_ids", "position_ids"}}).load(), "where they start");
  CHECK_REFUSED(TinyEncoder({.shape = {2, 8}}).load(), "one row of tokens");
  CHECK_REFUSED(TinyEncoder({.inputs = {"input_ids"}, .shape = {1, 8}}).load(), "exactly 8 tokens");
  TinyEncoder tagger;
  tagger.give("logits", tagger.states);
  CHECK_REFUSED(tagger.load(), "for one text, and not one row");
  TinyEncoder unclear;
  unclear.give("one", unclear.states);
  unclear.give("other", unclear.states);
  CHECK_REFUSED(unclear.load(), R"(model.onnx: it gives "one", "other", but must give)");
}

}  // namespace
}  // namespace stagewise::test
