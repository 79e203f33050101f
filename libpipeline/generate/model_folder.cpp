#include "libpipeline/generate/model_folder.hpp"

#include <algorithm>

#include "graph/base/error.hpp"
#include "libpipeline/checkpoint/conversion.hpp"
#include "libpipeline/checkpoint/fields.hpp"
#include "libpipeline/io/cache_folder.hpp"

namespace stagewise::generate {
namespace {

namespace fs = std::filesystem;
using checkpoint::Fields;
using checkpoint::with_fields;

std::vector<text::Token> end_tokens_in(const fs::path& folder, const text::Tokenizer& tokenizer) {
  std::vector<text::Token> tokens;
  const auto add_ids = [&](const Fields& fields) {
    const std::string key = "eos_token_id";
    if (fields.is_list(key)) {
      std::ranges::copy(fields.sizes(key), std::back_inserter(tokens));
    } else if (fields.has(key)) {
      tokens.push_back(static_cast<text::Token>(fields.count(key, {}, 0)));
    }
  };
  with_fields(folder / "genai_config.json",
              [&](const Fields& all) { add_ids(all.object("model")); });
  with_fields(folder / "generation_config.json", add_ids);
  with_fields(folder / "config.json", add_ids);
  // A chat model may end its turns with a token that only this file names.
  with_fields(folder / "tokenizer_config.json", [&](const Fields& fields) {
    const std::string key = "eos_token";
    if (const std::optional<text::Token> token = tokenizer.find(
            fields.is_object(key) ? fields.object(key).text("content") : fields.text(key, ""))) {
      tokens.push_back(*token);
    }
  });
  return tokens;
}

}  // namespace

ModelFolder::ModelFolder(const fs::path& folder, const LanguageOptions& language) {
  std::error_code missing;
  const bool is_onnx = exists(folder / "genai_config.json", missing);
  if (!is_directory(folder, missing)) {
    fail("{} is no folder; a language model is a folder with its tokenizer and its configuration",
         printable(folder.string()));
  }
  if (!is_onnx && !checkpoint::is_checkpoint(folder)) {
    fail("{} has neither a genai_config.json, nor a config.json and safetensors",
         printable(folder.string()));
  }
  if (is_onnx && language.weights != Weights::AsStored) {
    fail("{} is an ONNX model, whose weights stay as they are; only safetensors are converted",
         printable(folder.string()));
  }
  tokenizer = text::Tokenizer::read(folder / "tokenizer.json");
  chat_template = text::ChatTemplate::read(folder);
  end_tokens = end_tokens_in(folder, *tokenizer);
  if (!is_onnx) {
    const checkpoint::Converted converted = checkpoint::convert(
        folder, {language.weights, language.context}, io::cache_folder("models"));
    decoder = converted.model;
    context = converted.context;
    return;
  }
  with_fields(folder / "genai_config.json", [&](const Fields& all) {
    const Fields model = all.object("model");
    const fs::path name = model.object("decoder").text("filename");
    if (name != name.filename()) {
      fail("the decoder {} is not a file of this folder", quote(name.string()));
    }
    decoder = folder / name;
    const std::int64_t limit = model.count("context_length");
    if (language.context > limit) {
      fail("a context of {} was asked for, but the model's is {}", language.context, limit);
    }
    context = language.context > 0 ? language.context : limit;
  });
}

}  // namespace stagewise::generate
