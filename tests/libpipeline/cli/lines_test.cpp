#include "graph/tensor/strings.hpp"
#include "libpipeline/io/json_request.hpp"
#include "libpipeline/io/line_reader.hpp"
#include "tests/libpipeline/cli/workplace.hpp"

namespace stagewise::test {
namespace {

/// Also has text.onnx, which gives back a list of strings.
class TextWorkplace : public Workplace {
 public:
  TextWorkplace() {
    Sketch model;
    model.output(model.named("y", "Identity", {model.input("x", string_tensor({1}, {""}))}));
    model.save(*this / "text.onnx");
  }
};

TEST_CASE_FIXTURE(TextWorkplace, "each line of a text is a request") {
  using namespace std::string_literals;
  for (const std::string& text :
       {"é \n\nb\n"s, "\xef\xbb\xbfé \r\n \r\nb"s, "\xe9 \r\rb\r"s,
        "\xff\xfe\xe9\0 \0\r\0\n\0\n\0b\0"s, "\xfe\xff\0\xe9\0 \0\n\0\n\0b"s}) {
    write_file(*this / "a.txt", text);
    CHECK_EQ(stagewise({"run", "text.onnx", "a.txt", "-o", "-"}).output,
             R"({"input":"a.txt","line":1,"outputs":{"y":["é "]}})"
             "\n"
             R"({"input":"a.txt","line":3,"outputs":{"y":["b"]}})"
             "\n");
  }
  CHECK_EQ(stagewise({"verify", "text.onnx", "a.txt"}).output,
           "a.txt:1: every output agrees\na.txt:3: every output agrees\n");
  CHECK_CONTAINS(stagewise({"run", "text.onnx", "-i", "x=a.txt", "-o", "-"}).output,
                 R"(["é \n\nb"])");
  CHECK_CONTAINS(stagewise({"run", "model.onnx", "a.txt"}).errors, "one input, of strings");
  write_file(*this / "a.txt", "a\n" + std::string(io::most_line_bytes + 1, 'b'));
  CHECK_CONTAINS(stagewise({"run", "text.onnx", "a.txt"}).errors, "line 2 is past the limit");
}

TEST_CASE_FIXTURE(TextWorkplace, "notes beside arrays are not split into requests") {
  write_file(*this / "in/notes.txt", "a\nb\n");
  CHECK_CONTAINS(stagewise({"run", "text.onnx", "in"}).errors, "2 of 2 requests succeeded");
  write_file(*this / "in/x.npy", npy_of(string_tensor({1}, {"c"})));
  CHECK_CONTAINS(stagewise({"run", "text.onnx", "in", "-o", "out"}).errors, "an INPUT of its own");
  CHECK_EQ(names_in(*this / "out"), Words{"x.npz"});
}

TEST_CASE_FIXTURE(Workplace, "resuming runs the lines that are new, changed or failed") {
  for (const std::string place : {"out", "out.jsonl", "out.npy"}) {
    write_file(*this / "a.jsonl", "[0,1,0]\n{\"x\":[[0,2,0]],\"id\":7}\n[0,3\n[0,4,0]\n[0,5,0]\n");
    CHECK_CONTAINS(stagewise({"run", "model.onnx", "a.jsonl", "-o", place}).errors,
                   "a.jsonl:3: it is not valid JSON");
    write_file(*this / "a.jsonl", "[0,1,0]\n[0,6,0]\n[0,3,0]\n[0,4,0]\n");
    const Finished again = stagewise({"run", "model.onnx", "./a.jsonl", "-o", place, "--resume"});
    CHECK_CONTAINS(again.errors, "skipping 2 lines and frames");
    CHECK_CONTAINS(again.errors, "2 of 2 requests succeeded");
  }
  CHECK_EQ(names_in(*this / "out/a").size(), 4);
  CHECK_EQ(source_of("out/a/line-000002.npz"), 6);
  CHECK_EQ(std::ranges::count(read_file(*this / "out.jsonl"), '\n'), 4);
  CHECK_EQ(read_file(*this / "out.rows.txt"), "a.jsonl:1\na.jsonl:4\n./a.jsonl:2\n./a.jsonl:3\n");
  CHECK_RIGHT(read_npy(*this / "out.npy"),
              Tensor::of<float>({4, 1, 3}, {0, 2, 0, 0, 8, 0, 0, 12, 0, 0, 6, 0}));
}

TEST_CASE("a line of JSON becomes the input's type exactly, or is refused") {
  const auto read = [](std::string_view line, ElementType type) {
    const std::vector<TensorInfo> inputs{{"x", type}};
    return io::decode_json_request(line, {inputs}, inputs).at("x");
  };
  using enum ElementType;
  CHECK_EQ(to_vector<std::int64_t>(read("[9007199254740993, -3.0]", Int64)),
           std::vector<std::int64_t>{9007199254740993, -3});
  CHECK_RIGHT(read(R"([[1], ["-Infinity"]])", Float32), Tensor::of<float>({2, 1}, {1, -HUGE_VALF}));
  CHECK_RIGHT(read("[true]", Bool), Tensor::of<bool>({1}, {true}));
  CHECK_REFUSED(read("256", UInt8), "256 does not fit in uint8");
  CHECK_REFUSED(read("-1", UInt64), "-1 is not a value of uint64");
  CHECK_REFUSED(read("9223372036854775808", Int64), "is not a value of int64");
  CHECK_REFUSED(read("1.5", Int32), "1.5 is not a value of int32");
  CHECK_REFUSED(read("1e39", Float32), "does not fit in float32");
  CHECK_REFUSED(read("[1, null]", Float32), "null is not a value");
  CHECK_REFUSED(read("7", String), "7 is not a value");
  CHECK_REFUSED(read("[[1], [2, 3]]", Float32), "differ in length");
  CHECK_REFUSED(read(std::string(99'999, '[') + std::string(99'999, ']'), Int8), "32 deep");
}

}  // namespace
}  // namespace stagewise::test
