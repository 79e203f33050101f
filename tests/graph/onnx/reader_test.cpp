#include "graph/onnx/reader.hpp"

#include <google/protobuf/text_format.h>
#include <onnx/onnx_pb.h>
#include <sys/resource.h>

#include "graph/onnx/writer.hpp"
#include "graph/ops/inference.hpp"
#include "graph/passes/passes.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/sketch.hpp"

namespace stagewise::test {
namespace {

namespace fs = std::filesystem;

/// A model with a float input "x" and an output "y". The arguments are in protobuf's text format.
onnx::ModelProto model_with(const std::string& in_graph, const std::string& beside_graph = "") {
  const std::string text = fmt::format(
      R"(ir_version: 8 opset_import {{ version: 17 }} {}
         graph {{ input {{ name: "x" type {{ tensor_type {{ elem_type: 1 }} }} }}
                  output {{ name: "y" }} {} }})",
      beside_graph, in_graph);
  onnx::ModelProto model;
  REQUIRE(google::protobuf::TextFormat::ParseFromString(text, &model));
  return model;
}

Graph read_bytes(const std::string& bytes) {
  const Folder folder;
  return read_model(write_file(folder / "model.onnx", bytes)).graph;
}

Graph read(const onnx::ModelProto& model) {
  return read_bytes(model.SerializeAsString());
}

/// What cannot be decoded is refused only here, once it is known to be needed.
Tensor result_of(Graph graph) {
  simplify(graph);
  return evaluate_graph(graph, {floats({1, 2})})[0];
}

/// y = x + w, where w is two floats stored as `storage` says.
onnx::ModelProto adding(const std::string& storage) {
  return model_with(R"(node { op_type: "Add" input: ["x", "w"] output: "y" }
                       initializer { name: "w" data_type: 1 dims: 2 )" +
                    storage + "}");
}

std::string adding_from(const std::string& location, int offset = 0) {
  const std::string storage = fmt::format(R"(data_location: EXTERNAL
      external_data {{ key: "location" value: "{}" }} external_data {{ key: "offset" value: "{}" }})",
                                          location, offset);
  return adding(storage).SerializeAsString();
}

std::string ten_and_twenty() {
  const Tensor values = floats({10, 20});
  return {reinterpret_cast<const char*>(values.bytes().data()), values.bytes().size()};
}

TEST_CASE("files that are no model say what they are") {
  const std::string whole = adding("float_data: [10, 20]").SerializeAsString();
  CHECK_RIGHT(result_of(read_bytes(whole)), floats({11, 22}));
  for (std::size_t length = 1; length < whole.size(); ++length) {
    CHECK_REFUSED(read_bytes(whole.substr(0, length)), "truncated");
  }
  CHECK_REFUSED(read_bytes(""), "the file is empty");
  CHECK_REFUSED(read_bytes("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull");
  CHECK_REFUSED(read_bytes("<!DOCTYPE html>"), "web page");
  CHECK_REFUSED(read_model(Folder() / "absent.onnx"), "No such file");
  CHECK_REFUSED(read_model(Folder().path()), "it is a folder");
}

#ifndef STAGEWISE_SANITIZED  // UBSan needs descriptors of its own.
TEST_CASE("a lack of descriptors is the machine's fault, and a missing file the request's") {
  const auto fault_of_reading = []() -> std::optional<Fault> {
    try {
      read_model("no such model.onnx");
      return std::nullopt;
    } catch (const Error& error) {
      return error.fault();
    }
  };
  rlimit usual{};
  REQUIRE_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
  const rlimit none{0, usual.rlim_max};
  REQUIRE_EQ(setrlimit(RLIMIT_NOFILE, &none), 0);
  const std::optional<Fault> without_descriptors = fault_of_reading();
  REQUIRE_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
  CHECK(without_descriptors == Fault::Runtime);
  CHECK(fault_of_reading() == Fault::Request);
}
#endif

TEST_CASE("broken graphs name the tensor") {
  CHECK_REFUSED(read(model_with(R"(node { op_type: "Neg" input: "ghost" output: "y" })")),
                R"("ghost", read by Neg "Neg_0", is undefined)");
  CHECK_REFUSED(read(model_with("")), R"("y", read by the graph's outputs, is undefined)");
  CHECK_REFUSED(read(model_with(R"(node { op_type: "Neg" input: "y" output: "x" })")),
                R"("x" has two producers)");
  CHECK_REFUSED(result_of(read(adding("float_data: 1"))), R"(weight "w": it holds 1 elements)");
  CHECK_REFUSED(result_of(read(adding("dims: 1000000000000 raw_data: 'abcd'"))), "too few");
  CHECK_REFUSED(result_of(read(model_with(R"(initializer { name: "y" data_type: 17 })"))),
                "float8e4m3fn");
}

TEST_CASE("a weight that nothing needs may be of any type, or broken") {
  CHECK_RIGHT(result_of(read(model_with(R"(
      node { op_type: "Neg" input: "x" output: "y" }
      initializer { name: "words" data_type: 8 dims: 1 string_data: "cat" }
      initializer { name: "short" data_type: 1 dims: 2 float_data: 1 })"))),
              floats({-1, -2}));
}

TEST_CASE("a weight may be listed twice, unless the values differ") {
  const auto twice = [](const std::string& second) {
    return adding(R"(float_data: [10, 20] } initializer { name: "w" data_type: 1 dims: 2 )" +
                  second);
  };
  CHECK_RIGHT(result_of(read(twice("float_data: [10, 20]"))), floats({11, 22}));
  CHECK_REFUSED(read(twice("float_data: [10, 21]")), "listed twice, with different values");
}

TEST_CASE("a sparse weight is read as a dense one, up to a limit") {
  const auto sparse = [](std::int64_t size, int index) {
    return read(model_with(fmt::format(R"(node {{ op_type: "Add" input: ["x", "w"] output: "y" }}
        sparse_initializer {{ dims: {} values {{ name: "w" data_type: 1 dims: 1 float_data: 20 }}
                              indices {{ data_type: 7 dims: 1 int64_data: {} }} }})",
                                       size, index)));
  };
  CHECK_RIGHT(result_of(sparse(2, 1)), floats({1, 22}));
  CHECK_REFUSED(result_of(sparse(2, 2)), "its index 2 is out of range");
  CHECK_REFUSED(result_of(sparse(1 << 29, 0)), "more than 1 GiB when dense");
}

TEST_CASE("external weights with a length of 0 have the length of their shape") {
  const Folder folder;
  write_file(folder / "w.bin", ten_and_twenty() + "more");
  const onnx::ModelProto model = adding(R"(data_location: EXTERNAL
      external_data { key: "location" value: "w.bin" } external_data { key: "length" value: "0" })");
  CHECK_RIGHT(result_of(read_model(write_file(folder / "m.onnx", model.SerializeAsString())).graph),
              floats({11, 22}));
}

TEST_CASE("external weights are read from the model's folder, and from nowhere else") {
  const Folder folder;
  const auto result_from = [&](const std::string& location, int offset = 0) {
    return result_of(
        read_model(write_file(folder / "model/m.onnx", adding_from(location, offset))).graph);
  };
  write_file(folder / "model/data/w.bin", "odd" + ten_and_twenty());
  CHECK_RIGHT(result_from("data/w.bin", 3), floats({11, 22}));
  CHECK_REFUSED(result_from("data/w.bin", 4), "too short");
  CHECK_REFUSED(result_from("data/w.bin", -1), "not a number");
  CHECK_REFUSED(result_from("absent.bin"), "\"absent.bin\": cannot find it");

  const fs::path outside = write_file(folder / "outside.bin", ten_and_twenty());
  fs::create_symlink(outside, folder / "model/link.bin");
  CHECK_REFUSED(result_from("data/../../outside.bin"), "outside the model's folder");
  CHECK_REFUSED(result_from(outside), "outside the model's folder");
  CHECK_REFUSED(result_from("link.bin"), "outside the model's folder");
}

TEST_CASE("a model and its weights may be links into one of Hugging Face's caches, and no other") {
  const auto result_with = [](const std::string& model, const std::string& weights) {
    const Folder folder;
    const fs::path snapshot = folder / "hub/models--a--b/snapshots/1";
    fs::create_directories(snapshot);
    fs::create_symlink(write_file(folder / model, adding_from("w.bin")), snapshot / "m.onnx");
    fs::create_symlink(write_file(folder / weights, ten_and_twenty()), snapshot / "w.bin");
    return result_of(read_model(snapshot / "m.onnx").graph);
  };
  for (const char* const model : {"hub/models--a--b/blobs/1", "hub/blobs/0f/1"}) {
    for (const char* const weights :
         {"hub/models--a--b/blobs/2", "hub/models--a--b/blobs/3c/2", "hub/blobs/a7/2"}) {
      CHECK_RIGHT(result_with(model, weights), floats({11, 22}));
    }
    for (const char* const weights : {"hub/token", "other/blobs/a7/2", "hub/blobs/keys/2"}) {
      CHECK_REFUSED(result_with(model, weights), "outside the model's folder");
    }
  }
}

TEST_CASE("functions are inlined by overload, with given and default attributes") {
  const std::string function = R"(functions { domain: "own" name: "Scale" input: "a" output: "b"
      node { op_type: "Constant" output: "k" attribute { name: "value_float" type: FLOAT ref_attr_name: "by" } }
      node { op_type: "Mul" input: ["a", "k"] output: "b" } })";
  onnx::ModelProto model = model_with(R"(
      node { domain: "own" op_type: "Scale" input: "x" output: "k" }
      node { domain: "own" op_type: "Scale" input: "k" output: "b" }
      node { domain: "own" op_type: "Scale" input: "b" output: "y" attribute { name: "by" type: FLOAT f: 5 } })",
                                      function + function);
  for (const int index : {0, 1}) {
    onnx::AttributeProto fallback;
    fallback.set_name("by");
    fallback.set_type(onnx::AttributeProto::FLOAT);
    fallback.set_f(index == 0 ? 2 : 3);
    model.mutable_functions(index)->mutable_unknown_fields()->AddLengthDelimited(
        11, fallback.SerializeAsString());
  }
  model.mutable_functions(1)->mutable_unknown_fields()->AddLengthDelimited(13, "triple");
  model.mutable_graph()->mutable_node(1)->mutable_unknown_fields()->AddLengthDelimited(8, "triple");
  CHECK_RIGHT(result_of(read(model)), floats({30, 60}));
}

TEST_CASE("functions that never end, or that multiply past the limit, are refused") {
  const auto call = [](int number, const char* input, const char* output) {
    return fmt::format(R"(node {{ domain: "own" op_type: "F{}" input: "{}" output: "{}" }})",
                       number, input, output);
  };
  const auto function = [](int number, const std::string& body) {
    return fmt::format(R"(functions {{ domain: "own" name: "F{}" input: "a" output: "b" {} }})",
                       number, body);
  };
  CHECK_REFUSED(read(model_with(call(0, "x", "y"), function(0, call(0, "a", "b")))),
                "calls itself");
  std::string doubling;
  for (int level = 0; level < 50; ++level) {
    doubling += function(level, call(level + 1, "a", "c") + call(level + 1, "c", "b"));
  }
  CHECK_REFUSED(read(model_with(call(0, "x", "y"), doubling)), "more than 2000000 operations");
}

TEST_CASE("an operation of any kind is written back as it was read, with what its body captures") {
  const onnx::ModelProto model = model_with(R"(
      node { name: "n" domain: "own" op_type: "Odd" input: ["", "x"] output: ["", "y"]
        attribute { name: "a" type: STRINGS strings: ["p", "q"] }
        attribute { name: "b" type: TYPE_PROTO tp { tensor_type { elem_type: 7 } } }
        attribute { name: "c" type: GRAPH g { name: "graph" output { name: "z" }
          node { name: "m" domain: "" op_type: "Neg" input: "x" output: "z" } } } })",
                                            R"(opset_import { domain: "own" version: 3 })");
  const Graph graph = read(model);
  const Operation& operation = graph.operations[OperationIndex(0)];
  CHECK_EQ(operation.opset, 3);
  CHECK(operation.captures == graph.inputs);

  onnx::ModelProto written;
  REQUIRE(written.ParseFromString(encode_model(graph)));
  CHECK_EQ(written.graph().node(0).DebugString(), model.graph().node(0).DebugString());
}

}  // namespace
}  // namespace stagewise::test
