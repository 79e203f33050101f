// Damaged safetensors, and tensors that do not suit the configuration.

#include "libpipeline/checkpoint/safetensors.hpp"
#include "tests/libpipeline/checkpoint/decoding.hpp"

namespace stagewise::test {
namespace {

std::string with_header(const std::string& header, const std::string& data) {
  const std::uint64_t size = header.size();
  return std::string(io::as_text(std::as_bytes(std::span(&size, 1)))) + header + data;
}

std::string entry_for(const std::string& name, const std::string& shape,
                      const std::string& offsets) {
  return fmt::format(R"("{}": {{"dtype": "F16", "shape": {}, "data_offsets": {}}})", name, shape,
                     offsets);
}

TEST_CASE("a stored tensor is read wherever it starts") {
  for (const std::string padding : {"", " "}) {
    const std::string file = with_header('{' + entry_for("x", "[2]", "[0, 4]") + '}' + padding,
                                         std::string("\x00\x3c\x00\xc1", 4));
    const Folder folder;
    write_file(folder / "model.safetensors", file);
    std::vector<float> values(2);
    checkpoint::Safetensors(folder.path()).tensors.at("x").read(0, values);
    CHECK_EQ(values, std::vector{1.0F, -2.5F});
  }
}

TEST_CASE("a header must describe its file's data exactly") {
  const std::string first = entry_for("a", "[2]", "[0, 4]") + ',';
  const std::map<std::string, std::string> refusals{
      {entry_for("x", "[5]", "[0, 10]"), R"(tensor "x": it ends at byte 10 of the data)"},
      {entry_for("x", "[3]", "[0, 8]"), "it has 8 bytes, but float16 [3] takes 6"},
      {entry_for("x", "[4]", "[8, 0]"), "must be a start and an end"},
      {entry_for("x", "[4]", "[0]"), "must be a start and an end"},
      {entry_for("x", "[-4]", "[0, 8]"), R"("shape" must be a list of whole numbers)"},
      {entry_for("x", "[4]", "[0, 18446744073709551615]"), R"("data_offsets" must be a list)"},
      {entry_for("x", "[4294967296, 4294967296]", "[0, 0]"), R"(tensor "x": )"},
      {entry_for("x", "[3]", "[0, 6]"), "2 bytes after its last tensor"},
      {first + entry_for("x", "[3]", "[2, 8]"), R"(tensor "x" overlaps another)"},
      {first + entry_for("x", "[1]", "[6, 8]"), R"(tensor "x" has a gap before it)"},
      {R"("x": 1)", "must be an object"},
      {R"("x": {})", R"("dtype" is missing)"},
      {"x", "its header: it is not valid JSON"}};
  for (const auto& refusal : refusals) {
    const std::string file = with_header('{' + refusal.first + '}', "12345678");
    CHECK_REFUSED(checkpoint::decode_safetensors(bytes_of(file)), refusal.second);
  }
}

TEST_CASE("weights that were not downloaded whole are refused with their file's name") {
  const TinyCheckpoint tiny;
  const std::string whole = read_file(tiny.folder / "model.safetensors");
  const std::map<std::string, std::string> refusals{
      {"", "it has only 0 bytes"},
      {whole.substr(0, 100), "its header claims"},
      {whole.substr(0, whole.size() - 1), R"(tensor "model.norm.weight": it ends at byte)"},
      {"version https://git-lfs.github.com/spec/v1\n", "it is a Git LFS pointer"}};
  for (const auto& [contents, cause] : refusals) {
    write_file(tiny.folder / "model.safetensors", contents);
    CHECK_REFUSED(tiny.convert(), "model.safetensors: " + cause);
  }
}

TEST_CASE("shards must agree with their index, and lie beside it") {
  const TinyCheckpoint tiny({.layers = 1, .shards = 2});
  const std::string first = "model-00001-of-00002.safetensors";
  write_file(tiny.folder / "copy", read_file(tiny.folder / first));
  const std::map<std::string, std::string> refusals{
      {"", "lists no tensors"},
      {R"("x": "absent")", "absent: cannot read the file"},
      {R"("x": "../model/copy")", R"(the shard "../model/copy" is not a file of this folder)"},
      {R"("x": "copy")", R"(copy: it lacks tensor "x", which the index lists)"},
      {R"("x": "copy", "y": ")" + first + '"', "is in another shard too"}};
  for (const auto& [entries, cause] : refusals) {
    write_file(tiny.folder / "model.safetensors.index.json", "{\"weight_map\": {" + entries + "}}");
    CHECK_REFUSED(tiny.convert(), cause);
  }
}

TEST_CASE("a tensor that is missing, misshapen, unexpected or no number is refused by name") {
  const auto error_with = [](const std::string& name, const Tensor& tensor) {
    const TinyCheckpoint tiny;
    Tensors weights = tiny_weights(tiny.model);
    weights[name] = tensor;
    std::erase_if(weights, [](const auto& entry) { return !entry.second; });
    tiny.replace_weights(weights);
    return error_of([&] { tiny.convert(); });
  };
  const std::string up = "model.layers.0.mlp.up_proj.weight";
  CHECK_CONTAINS(error_with("lm_head.weight", {}), R"(tensor "lm_head.weight" is missing)");
  CHECK_CONTAINS(error_with(up, Tensor(ElementType::Float32, {64, 96})),
                 "up_proj.weight\" has shape [64, 96], but config.json calls for [96, 64]");
  CHECK_CONTAINS(error_with(up, Tensor(ElementType::Int8, {96, 64})), R"(its dtype is "I8")");
  Tensor damaged(ElementType::Float32, {96, 64});
  damaged.values<float>().back() = NAN;
  CHECK_CONTAINS(error_with(up, damaged), "up_proj.weight\" holds an infinity or a NaN");
  const Tensor extra(ElementType::Float32, {96});
  CHECK_CONTAINS(error_with("model.layers.0.mlp.up_proj.bias", extra),
                 R"(no use for tensor "model.layers.0.mlp.up_proj.bias")");
  CHECK_EQ(error_with("model.layers.0.self_attn.rotary_emb.inv_freq", extra), "no error");
}

TEST_CASE("tied weights may be stored under either name or both, but must not differ") {
  const TinyModel model{.layers = 1, .is_tied = true};
  const Tokens tokens = some_tokens(4);
  const std::string embeddings = "model.embed_tokens.weight";
  Tensors both = tiny_weights(model);
  both["lm_head.weight"] = both.at(embeddings).clone();
  Tensors only_head = both;
  only_head.erase(embeddings);
  for (const Tensors& weights : {both, only_head}) {
    const TinyCheckpoint tiny(model);
    tiny.replace_weights(weights);
    CHECK_LT(largest_gap(tiny.logits(tokens), reference_logits(model, tokens)), 2e-4F);
  }
  both["lm_head.weight"].values<float>().back() += 1;
  const TinyCheckpoint tiny(model);
  tiny.replace_weights(both);
  CHECK_REFUSED(tiny.convert(), "differs from the embeddings");
}

}  // namespace
}  // namespace stagewise::test
