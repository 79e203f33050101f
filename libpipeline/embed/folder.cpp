#include "libpipeline/embed/folder.hpp"

#include <algorithm>
#include <array>

#include "graph/base/mapped_file.hpp"
#include "libpipeline/checkpoint/fields.hpp"
#include "libpipeline/embed/encoder.hpp"
#include "libpipeline/io/text_file.hpp"

namespace stagewise::embed {
namespace {

namespace fs = std::filesystem;
using checkpoint::Fields;
using checkpoint::with_fields;

bool has_file(const fs::path& file) {
  std::error_code missing;
  return exists(file, missing);
}

/// Empty if there is none.
fs::path model_file_in(const fs::path& folder) {
  for (const char* const name : {"model.onnx", "onnx/model.onnx"}) {
    if (has_file(folder / name)) {
      return folder / name;
    }
  }
  return {};
}

bool has_architecture(const Fields& config, std::initializer_list<std::string_view> endings) {
  const auto fits = [&](const std::string& name) {
    return std::ranges::any_of(endings, [&](std::string_view end) { return name.ends_with(end); });
  };
  return config.has("architectures") && std::ranges::any_of(config.texts("architectures"), fits);
}

/// RoBERTa and its heirs count positions from after the id of their padding token.
std::int64_t first_position_of(const Fields& config) {
  const std::string type = config.text("model_type");
  constexpr std::array heirs{"camembert",  "data2vec-text", "esm",   "ibert",
                             "longformer", "luke",          "mpnet", "xmod"};
  const bool is_heir =
      type.find("roberta") != std::string::npos || std::ranges::count(heirs, type) > 0;
  return is_heir ? config.count("pad_token_id", 1, 0) + 1 : 0;
}

void read_tokenizer_config(const Fields& fields, EncoderFolder& folder) {
  // A tokenizer without a limit is saved with 1e30.
  if (const double limit = fields.positive("model_max_length", HUGE_VAL);
      limit <= Fields::largest_count) {
    folder.max_tokens = fields.count("model_max_length");
  }
  if (fields.has("do_lower_case")) {
    folder.is_uncased = fields.flag("do_lower_case", false);
  }
  if (const std::string side = fields.text("truncation_side", "right"); side != "right") {
    fail(R"(a "truncation_side" of {} is not supported)", quote(side));
  }
}

/// Returns the limit on tokens, if there is one.
std::optional<std::int64_t> read_transformer_module(const Fields& fields, EncoderFolder& folder) {
  const Fields modalities = fields.object("modality_config");
  if (modalities.has("message")) {
    fail("a model whose texts pass through a chat template is not supported");
  }
  const std::string output = modalities.object("text").text("method_output_name", "logits");
  if (output != "last_hidden_state" && output != "logits") {
    fail(R"(a "method_output_name" of {} is not supported)", quote(output));
  }
  for (const std::string key : {"tokenizer_args", "processor_kwargs", "processing_kwargs",
                                "config_args", "config_kwargs", "query_expansion"}) {
    std::vector<std::string> arguments = fields.object(key).keys();
    std::erase(arguments, "trust_remote_code");
    if (!arguments.empty()) {
      fail("{} has {}, which is not supported", quote(key), quote(arguments.front()));
    }
  }
  folder.lowers_text = fields.flag("do_lower_case", false);
  return fields.has("max_seq_length") ? std::optional(fields.count("max_seq_length"))
                                      : std::nullopt;
}

/// `stated` is the limit on tokens that sentence-transformers was given.
void read_model_config(const Fields& config, std::optional<std::int64_t> stated,
                       EncoderFolder& folder) {
  folder.is_classifier = has_architecture(config, {"ForSequenceClassification"});
  folder.activation =
      config.object("sentence_transformers")
          .text("activation_fn", config.text("sbert_ce_default_activation_function", ""));
  folder.has_token_types = config.count("type_vocab_size", 2, 0) > 1;
  if (config.has("model_type")) {
    folder.first_position = first_position_of(config);
  }
  const std::int64_t first = folder.first_position.value_or(0);
  // Rotary positions go on beyond the configured ones, but a table of them ends.
  const bool has_table =
      config.text("position_embedding_type", first > 0 ? "absolute" : "") == "absolute";
  const std::string key =
      config.has("max_position_embeddings") ? "max_position_embeddings" : "n_positions";
  if (config.has(key) && (!stated || has_table)) {
    const std::int64_t positions = config.count(key, {}, first + 1) - first;
    folder.max_tokens = std::min(folder.max_tokens.value_or(positions), positions);
  }
}

void read_library_config(const Fields& fields, EncoderFolder& folder) {
  const std::string type = fields.text("model_type", "");
  folder.is_cross_encoder = type == "CrossEncoder";
  folder.is_sentence_transformer = type == "SentenceTransformer";
  if (!type.empty() && !folder.is_cross_encoder && !folder.is_sentence_transformer) {
    fail(R"(a "model_type" of {} is not supported)", quote(type));
  }
  folder.activation = fields.text("activation_fn", folder.activation);
  if (fields.has("default_prompt_name")) {
    folder.prompt = fields.object("prompts").text(fields.text("default_prompt_name"));
  }
  if (fields.has("truncate_dim")) {
    folder.kept_dimensions = fields.count("truncate_dim");
  }
}

void read_pooling_module(const Fields& fields, EncoderFolder& folder) {
  folder.poolings = read_poolings(fields);
  folder.pools_prompt = fields.flag("include_prompt", true);
  if (!folder.pools_prompt && !folder.prompt.empty() &&
      std::ranges::count(folder.poolings, Pooling::First) > 0) {
    fail(R"(the pooling "cls" without "include_prompt" is not supported, since releases of )"
         "sentence-transformers take different tokens for it");
  }
}

/// A module's class, without the package if that is sentence-transformers.
std::string class_of(const Fields& module) {
  const std::string type = module.text("type");
  return type.starts_with("sentence_transformers.") ? type.substr(type.rfind('.') + 1) : type;
}

void read_modules(const std::vector<Fields>& modules, EncoderFolder& folder) {
  std::vector<Finish>& finishes = folder.finishes.emplace();
  for (std::size_t index = 0; index < modules.size(); ++index) {
    const std::string type = class_of(modules[index]);
    const fs::path own = fs::path(modules[index].text("path")).lexically_normal();
    if (own.is_absolute() || (!own.empty() && *own.begin() == "..")) {
      fail("the path {} is outside the folder", quote(own.string()));
    }
    if (index == 0 && type == "Transformer") {
      if (!own.empty() && own != ".") {
        fail("a Transformer in a folder of its own, {}, is not supported", quote(own.string()));
      }
    } else if (index == 1 && type == "Pooling") {
      if (!has_file(folder.path / own / "config.json")) {
        fail("it lists a Pooling, but {} is missing", quote((own / "config.json").string()));
      }
      with_fields(folder.path / own / "config.json",
                  [&](const Fields& fields) { read_pooling_module(fields, folder); });
    } else if (index > 1 && (type == "Normalize" || type == "Dense")) {
      finishes.push_back(
          {type == "Dense" ? Finish::Kind::Dense : Finish::Kind::Normalize, folder.path / own});
    } else if (index < 2 || type != "Dropout") {
      fail(
          "module {}, {}, is not supported; there may be a Transformer, then a Pooling, and then "
          "any of Dense, Normalize and Dropout",
          index, quote(modules[index].text("type")));
    }
  }
}

}  // namespace

bool is_encoder_folder(const fs::path& folder) {
  if (!has_file(folder / "tokenizer.json") || model_file_in(folder).empty() ||
      has_file(folder / "genai_config.json")) {
    return false;
  }
  // A language model's checkpoint may come with an export, and an embedder be made from one.
  bool generates = false;
  try {
    with_fields(folder / "config.json", [&](const Fields& config) {
      generates =
          has_architecture(config, {"ForCausalLM", "LMHeadModel", "ForConditionalGeneration"});
    });
  } catch (const Error&) {
    return true;  // Loading it tells what is wrong.
  }
  return !generates || has_file(folder / "modules.json");
}

EncoderFolder::EncoderFolder(fs::path folder)
    : path(std::move(folder)), model(model_file_in(path)) {
  if (model.empty()) {
    fail("{} has neither model.onnx nor onnx/model.onnx", printable(path.string()));
  }
  const auto reader = [this](auto read) {
    return [this, read](const Fields& fields) { read(fields, *this); };
  };
  with_fields(path / "tokenizer_config.json", reader(read_tokenizer_config));
  std::optional<std::int64_t> stated;
  // Early releases named the file after the architecture. The first name wins.
  for (const char* const name :
       {"bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet"}) {
    if (const fs::path file = path / fmt::format("sentence_{}_config.json", name); has_file(file)) {
      with_fields(file, [&](const Fields& all) { stated = read_transformer_module(all, *this); });
      break;
    }
  }
  max_tokens = stated ? stated : max_tokens;
  with_fields(path / "config.json",
              [&](const Fields& config) { read_model_config(config, stated, *this); });
  with_fields(path / "config_sentence_transformers.json", reader(read_library_config));
  if (const fs::path file = path / "modules.json"; has_file(file)) {
    with_context(naming(file),
                 [&] { read_modules(Fields::parse_list(io::read_text(file)), *this); });
  } else {
    with_fields(path / "1_Pooling/config.json", reader(read_pooling_module));
  }
}

}  // namespace stagewise::embed
