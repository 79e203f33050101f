// Small files that ask for too much. The program has too little memory and time to do what they
// ask.

#include <google/protobuf/text_format.h>
#include <onnx/onnx_pb.h>
#include <zip.h>

#include "tests/libpipeline/cli/workplace.hpp"
#include "tests/support/encoders.hpp"

namespace stagewise::test {
namespace {

struct Capped : Workplace {
  Finished capped(Words words) const {
    words.insert(words.end(), {"--threads", "1"});
    return limited(is_sanitized ? Words{"--cpu=200"} : Words{"--cpu=20", "--as=3000000000"}, words);
  }

  /// Of a model from the floats "x" and the flag "c" to "y", in protobuf's text format.
  Finished plan(const std::string& in_graph, const std::string& functions = "") const {
    const std::string text = fmt::format(
        R"(ir_version: 8 opset_import {{ version: 17 }} {} graph {{ output {{ name: "y" }} {}
           input {{ name: "x" type {{ tensor_type {{ elem_type: 1 shape {{ dim {{ dim_value: 3 }} }} }} }} }}
           input {{ name: "c" type {{ tensor_type {{ elem_type: 9 }} }} }} }})",
        functions, in_graph);
    onnx::ModelProto model;
    REQUIRE(google::protobuf::TextFormat::ParseFromString(text, &model));
    write_file(*this / "odd.onnx", model.SerializeAsString());
    return capped({"plan", "odd.onnx"});
  }
};

std::string node(const std::string& type, const std::string& inputs, const std::string& output,
                 const std::string& rest = "") {
  return fmt::format(R"(node {{ op_type: "{}" input: [{}] output: "{}" {} }})", type, inputs,
                     output, rest);
}

std::string list(const std::string& name, const Integers& values) {
  return fmt::format(R"(initializer {{ name: "{}" data_type: 7 dims: {} int64_data: {} }})", name,
                     values.size(), list_to_string(values));
}

std::string body(const std::string& attribute, const std::string& nodes,
                 const std::string& output) {
  return fmt::format(R"(attribute {{ name: "{}" type: GRAPH g {{ {} output {{ name: "{}" }} }} }})",
                     attribute, nodes, output);
}

/// `innermost` makes "t0". Every level has a constant, so that its bodies know some shape.
std::string nested(int depth, std::string innermost) {
  for (int level = 1; level <= depth; ++level) {
    const std::string own = fmt::format("k{}", level);
    innermost =
        list(own, {1}) +
        node("If", R"("c")", level == depth ? "y" : fmt::format("t{}", level),
             body("then_branch", innermost, fmt::format("t{}", level - 1)) +
                 body("else_branch", node("Expand", fmt::format(R"("x", "{}")", own), "e"), "e"));
  }
  return innermost;
}

TEST_CASE_FIXTURE(Capped, "tensors past the limits on bytes and axes") {
  CHECK_CONTAINS(plan(list("s", {1 << 20, 1 << 20, 3}) + node("Expand", R"("x", "s")", "y")).errors,
                 "the limit is 16 GiB");
  CHECK_CONTAINS(plan(list("s", Integers(33, 1)) + node("Expand", R"("x", "s")", "y")).errors,
                 "33 axes, and the limit is 32");
}

TEST_CASE_FIXTURE(Capped, "control flow up to its greatest depth, and beyond") {
  const std::string negation = node("Neg", R"("x")", "t0");
  CHECK_EQ(plan(nested(32, negation)).status, 0);
  CHECK_CONTAINS(plan(nested(32, node("Not", R"("x", "x")", "t0"))).errors, "it has 2 inputs");
  CHECK_CONTAINS(plan(nested(33, negation)).errors, "nested more than 32 deep");
  CHECK_CONTAINS(plan(nested(400, negation)).errors, "nested far deeper than the limit");
}

TEST_CASE_FIXTURE(Capped, "functions that multiply their nodes, or their weights") {
  const auto call = [](int level, const std::string& input, const std::string& output) {
    return node(fmt::format("F{}", level), quote(input), output, R"(domain: "own")");
  };
  const auto doubling = [&](int levels, const std::string& last) {
    std::string functions;
    for (int level = 0; level <= levels; ++level) {
      functions += fmt::format(
          R"(functions {{ domain: "own" name: "F{}" input: "a" output: "b" {} }})", level,
          level < levels ? call(level + 1, "a", "m") + call(level + 1, "m", "b") : last);
    }
    return plan(call(0, "x", "y"), functions).errors;
  };
  CHECK_CONTAINS(doubling(40, node("Neg", R"("a")", "b")), "more than 2000000 operations");
  CHECK_CONTAINS(doubling(70, node("Neg", R"("a")", "b")), "nested more than 64 deep");
  const std::string weight = fmt::format(
      R"(attribute {{ name: "value" type: TENSOR t {{ data_type: 2 dims: 1000000 raw_data: "{:a<1000000}" }} }})",
      "");
  CHECK_CONTAINS(doubling(16, node("Constant", "", "b", weight)), "more than 1 GiB");
}

TEST_CASE_FIXTURE(Capped, "constants that would fill the memory, or take hours, are not folded") {
  std::string sums = list("s", {2048, 2048}) + node("ConstantOfShape", R"("s")", "t0");
  std::string products = sums;
  for (int step = 1; step <= 1000; ++step) {
    const std::string twice = fmt::format(R"("t{0}", "t{0}")", step - 1);
    sums += node("Add", twice, step < 1000 ? fmt::format("t{}", step) : "y");
    products += node("MatMul", twice, step < 1000 ? fmt::format("t{}", step) : "y");
  }
  CHECK_EQ(plan(sums).status, 0);
  CHECK_EQ(plan(products).status, 0);
}

TEST_CASE_FIXTURE(Capped, "an archive that expands too far") {
  const std::string zeros = npy_of(Tensor(ElementType::UInt8, {1000}));
  zip_t* const archive = zip_open((*this / "bomb.npz").c_str(), ZIP_CREATE, nullptr);
  for (const char* const name : {"x.npy", "y.npy"}) {
    zip_file_add(archive, name, zip_source_buffer(archive, zeros.data(), zeros.size(), 0), 0);
  }
  REQUIRE_EQ(zip_close(archive), 0);
  // Each entry of the directory now claims 768 MiB.
  std::string bytes = read_file(*this / "bomb.npz");
  for (std::size_t entry = 0; (entry = bytes.find("PK\1\2", entry + 1)) != std::string::npos;) {
    bytes[entry + 27] = 0x30;
  }
  write_file(*this / "bomb.npz", bytes);
  CHECK_CONTAINS(capped({"run", "model.onnx", "bomb.npz"}).errors, "expands to more than 1 GiB");
}

TEST_CASE_FIXTURE(Capped, "an image of too many pixels") {
  write_file(*this / "p.yaml",
             "{stagewise: 1, inputs: [f], modules: {m: {use: decode_image, inputs: {file: f}}}, "
             "outputs: {y: m.image}}");
  std::string jpeg = encode_jpeg(Tensor(ElementType::UInt8, {8, 8, 3}));
  jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, "\xf0\xf0\xf0\xf0");
  write_file(*this / "huge.jpg", jpeg);
  CHECK_CONTAINS(capped({"run", "p.yaml", "huge.jpg"}).errors, "250 million");
}

TEST_CASE_FIXTURE(Capped, "pictures are read ahead only as far as the bound on bytes allows" *
                              doctest::skip(is_sanitized)) {
  Sketch model;
  model.output(model.named("y", "ReduceMax", {model.input({1, 3, 8, 8})}));
  model.save(*this / "small.onnx");
  write_file(*this / "a.png", encode_png(Tensor(ElementType::UInt8, {6000, 6000, 1})));
  Words words{"run", "small.onnx", "--threads", "8", "--in-flight-bytes", "64MiB"};
  words.insert(words.end(), 9, "a.png");
  // There is room for four of these pictures, at 103 MiB each.
  CHECK_CONTAINS(limited({"--data=600000000"}, words).errors, "9 of 9 requests succeeded");
}

TEST_CASE_FIXTURE(Capped, "aliases that multiply") {
  std::string text = "stagewise: 1\na0: &a0 [x]\n";
  for (int level = 1; level < 50; ++level) {
    text += fmt::format("a{0}: &a{0} [*a{1}, *a{1}]\n", level, level - 1);
  }
  write_file(*this / "p.yaml", text);
  CHECK_CONTAINS(capped({"plan", "p.yaml"}).errors, "past 100000 entries");
}

}  // namespace
}  // namespace stagewise::test
