// `run` on folders, video and pipeline files, and its forms of output.

#include <algorithm>
#include <cmath>

#include <csignal>

#include "libpipeline/io/text_file.hpp"
#include "tests/libpipeline/cli/workplace.hpp"
#include "tests/support/encoders.hpp"
#include "tests/support/farm.hpp"

namespace stagewise::test {
namespace {

/// A pipeline file of one module of the test library, from "x" to "y".
void write_pipeline(const Folder& folder, const std::string& module, const std::string& rest) {
  write_file(folder / "p.yaml", fmt::format("stagewise: 1\nmodules:\n  m:\n    use: {}\n"
                                            "    library: \"{}\"\n{}",
                                            module, test_library(), rest));
}

TEST_CASE_FIXTURE(Workplace, "subfolders are mirrored, but not loops or the results' own") {
  save("in/a.npy", 1);
  save("in/deep/er/a.npy", 2);
  save("in/.hidden/a.npy", 3);
  std::filesystem::create_directory_symlink("..", *this / "in/deep/up");
  for (int round = 0; round < 2; ++round) {
    const Finished run = stagewise({"run", "model.onnx", "in", "-o", "in/out"});
    CHECK_CONTAINS(run.errors, "skipping in/deep/up, a link to a folder above it");
    CHECK_CONTAINS(run.errors, "2 of 2 requests succeeded");
  }
  CHECK_EQ(source_of("in/out/a.npz"), 1);
  CHECK_EQ(source_of("in/out/deep/er/a.npz"), 2);
}

TEST_CASE_FIXTURE(Workplace, "JSON Lines has a line for each request, failed ones too") {
  save("in/a \"1\".npy", 0.1F);
  write_file(*this / "in/b.npy", "");
  write_file(*this / "in/c.npy", npy_of(Tensor::of<float>({1, 3}, {NAN, -INFINITY, 1e30F})));
  const std::string expected = R"({"input":"in/a \"1\".npy","outputs":{"y":[[0.0,0.2,-2.0]]}}
{"input":"in/b.npy","error":"the file is empty"}
{"input":"in/c.npy","outputs":{"y":[["NaN","-Infinity",2e+30]]}}
)";
  CHECK_EQ(stagewise({"run", "model.onnx", "in", "-o", "-"}).output, expected);
  CHECK_EQ(stagewise({"run", "model.onnx", "in", "-o", "new/all.jsonl"}).status, 1);
  CHECK_EQ(read_file(*this / "new/all.jsonl"), expected);

  std::filesystem::create_symlink("/dev/full", *this / "full.jsonl");
  const Finished full = stagewise({"run", "model.onnx", "in", "-o", "full.jsonl"});
  CHECK_EQ(full.status, 1);
  CHECK_CONTAINS(full.errors, "cannot write to full.jsonl: No space left");
}

TEST_CASE_FIXTURE(Workplace,
                  "a stacked array has a row for each request that fits, and names them") {
  std::vector<float> expected;
  for (int number = 0; number < 12; ++number) {
    save(fmt::format("in/{:02}.npy", number), static_cast<float>(number));
    expected.insert(expected.end(), {0, static_cast<float>(2 * number), -2});
  }
  write_file(*this / "in/05-wide.npy", npy_of(random_floats({2, 3}, 1)));
  const Finished run = stagewise({"run", "model.onnx", "in", "-o", "all.npy"});
  CHECK_CONTAINS(run.errors,
                 "05-wide.npy: its output is [2, 3], but the rows before it are [1, 3]");
  CHECK_RIGHT(read_npy(*this / "all.npy"), Tensor::of<float>({12, 1, 3}, expected));
  CHECK_EQ(io::filled_lines(read_file(*this / "all.rows.txt")).at(5), "in/05.npy");
  CHECK_CONTAINS(stagewise({"run", "model.onnx", "in", "-o", "in/00.npy"}).errors,
                 "would replace the input in/00.npy");
}

TEST_CASE_FIXTURE(Workplace,
                  "a pipeline file serves every command, with state and skipped outputs") {
  save("in/1.npy", 1);
  save("in/2.npy", 2);
  write_pipeline(*this, "add", R"(    with: {alpha: 10}
inputs: {x: {type: float32, shape: [1, 3]}}
outputs: {count: m.y, same: x}
state: [{from: m.y, to: m.x, shape: []}])");
  CHECK_CONTAINS(stagewise({"run", "p.yaml", "in", "-o", "all.npy"}).errors, "with --outputs");
  CHECK_EQ(stagewise({"run", "p.yaml", "in", "-o", "all.npy", "--outputs", "count"}).status, 0);
  CHECK_RIGHT(read_npy(*this / "all.npy"), floats({10, 20}));
  CHECK_CONTAINS(stagewise({"plan", "p.yaml"}).output, "stage 0 on function");
  CHECK_CONTAINS(stagewise({"bench", "p.yaml", "--seconds", "0.05"}).output, "throughput");

  write_pipeline(*this, "skip", "    inputs: {x: x}\ninputs: x\noutputs: {y: m.y}");
  CHECK_EQ(stagewise({"run", "p.yaml", "in/1.npy"}).output, "in/1.npy\n  y: skipped\n");
  CHECK_EQ(stagewise({"run", "p.yaml", "in/1.npy", "-o", "out"}).status, 0);
  CHECK(read_npz(*this / "out/1.npz").empty());
}

constexpr std::string_view echo_frames = R"(stagewise: 1
inputs: {frame: {type: uint8, shape: [any, any, 3]}}
outputs: {same: frame})";

TEST_CASE_FIXTURE(Workplace, "frames come from standard input in each pixel format") {
  write_file(*this / "p.yaml", echo_frames);
  const auto run = [&](const std::string& format, std::string_view bytes) {
    const Process process(path(),
                          {"run", "p.yaml", "--pixel-format", format, "--video", "2x1", "-o", "-"});
    process.write(bytes);
    return process.finish();
  };
  const Finished rgb = run("rgb24", "\1\2\3\4\5\6\6\5\4\3\2\1");
  CHECK_EQ(rgb.status, 0);
  CHECK_CONTAINS(rgb.output, R"([[[1,2,3],[4,5,6]]]}})"
                             "\n"
                             R"({"frame":1,"age_ms":)");
  CHECK_CONTAINS(rgb.errors, "2 succeeded, 0 dropped, 0 failed\nframe age: p50 ");
  CHECK_CONTAINS(run("bgr24", "\1\2\3\4\5\6").output, "[[[3,2,1],[6,5,4]]]");
  const Finished cut = run("gray", "\1\2\3");
  CHECK_CONTAINS(cut.output, "[[[1,1,1],[2,2,2]]]");
  CHECK_CONTAINS(cut.errors, "the video ends 1 bytes into frame 1, which needs 2");
  CHECK_EQ(cut.status, 1);
  CHECK_CONTAINS(run("gray", "").errors, "there is no frame");
}

TEST_CASE_FIXTURE(Workplace, "live video drops frames, says so, and keeps the newest") {
  // A batch that cannot fill keeps the first frame waiting while the others arrive.
  write_pipeline(*this, "add", R"(    with: {alpha: 0}
    batch: {size: 100, delay_ms: 500}
    inputs: {x: fit.tensor}
  fit: {use: prepare_image, with: {size: 1}, inputs: {image: frame}}
inputs: frame
outputs: {y: m.y})");
  const Process process(
      path(), {"run", "p.yaml", "--video", "1x1", "--live", "--in-flight", "1", "-o", "-"});
  process.write(std::string(3 * 50, 'a'));
  const Finished run = process.finish();
  CHECK_EQ(run.status, 0);
  const std::vector<std::string> lines = io::filled_lines(run.output);
  REQUIRE_EQ(lines.size(), 50);
  const auto dropped = std::ranges::count_if(
      lines, [](const std::string& line) { return line.ends_with(R"(,"dropped":true})"); });
  CHECK_GT(dropped, 0);
  CHECK_CONTAINS(lines.back(), R"({"frame":49,"age_ms":)");
  CHECK_CONTAINS(run.errors, fmt::format("{} succeeded, {} dropped", 50 - dropped, dropped));
}

TEST_CASE_FIXTURE(Workplace, "Ctrl-C ends a video that is still open, and what was done is kept") {
  write_file(*this / "p.yaml", echo_frames);
  write_file(*this / "labels.txt", "red\ngreen\nblue");
  const Process process(path(), {"run", "p.yaml", "--video", "1x1", "-o", "all.npy", "--labels",
                                 "labels.txt", "--top", "1"});
  process.write("\1\2\3\4\5\6");
  process.wait_for_lines(4);
  process.signal(SIGINT);
  CHECK_EQ(process.finish(false).status, 130);
  CHECK_RIGHT(read_npy(*this / "all.npy"),
              Tensor::of<std::uint8_t>({2, 1, 1, 3}, {1, 2, 3, 4, 5, 6}));
}

/// In place of FastestDet: each half of the picture is an object, as sure as it is bright.
void save_detector(const std::filesystem::path& path) {
  Sketch model;
  const auto image = model.input("input.1", Tensor(ElementType::Float32, {1, 3, 352, 352}));
  const Integers half{352, 176};
  const auto halves = model.add("MaxPool", {image}, {{"kernel_shape", half}, {"strides", half}});
  Tensor weights(ElementType::Float32, {8, 3, 1, 1});
  for (const int channel : {0, 1, 2}) {
    weights.values<float>()[channel] = weights.values<float>()[3 * (5 + channel) + channel] = 1;
  }
  // Centred in its cell, a quarter as wide as the picture and half as high.
  const float centre = std::atanh(0.5F);
  const Tensor bias = floats({0, centre, centre, std::log(0.25F / 0.75F), 0, 0, 0, 0});
  model.output(model.named("758", "Conv", {halves, model.constant(weights), model.constant(bias)}));
  model.save(path);
}

/// In place of ResNet-18: the classes are red, green and blue.
void save_classifier(const std::filesystem::path& path) {
  Sketch model;
  const auto image = model.input("image", Tensor(ElementType::Float32, {1, 3, 224, 224}));
  model.output(model.named("logits", "Flatten", {model.add("GlobalAveragePool", {image})}));
  model.save(path);
}

TEST_CASE_FIXTURE(Workplace, "the example detects, crops and classifies") {
  std::filesystem::copy(STAGEWISE_EXAMPLES "/detect_classify/pipeline.yaml", path());
  save_detector(*this / "fastestdet.onnx");
  save_classifier(*this / "resnet18.onnx");
  Tensor photo(ElementType::UInt8, {400, 704, 3});
  write_file(*this / "photos/dark.png", encode_png(photo));
  for (std::int64_t pixel = 0; pixel < photo.size() / 3; ++pixel) {
    const std::int64_t column = pixel % 704;
    photo.values<std::uint8_t>()[3 * pixel + (column < 352 ? 0 : 2)] = column < 340   ? 204
                                                                       : column > 364 ? 255
                                                                                      : 0;
  }
  write_file(*this / "photos/red and blue.png", encode_png(photo));

  CHECK_EQ(stagewise({"run", "pipeline.yaml", "photos", "-o", "out"}).status, 0);
  const Tensors found = read_npz(*this / "out/red and blue.npz");
  CHECK_RIGHT(found.at("boxes"),
              Tensor::of<float>({2, 4}, {440, 100, 616, 300, 88, 100, 264, 300}));
  CHECK_RIGHT(found.at("scores"), floats({1, 0.8}));
  CHECK_RIGHT(found.at("classes"), integers({0, 2}));  // The detector sees blue first.
  CHECK_RIGHT(found.at("kinds"), Tensor::of<std::int64_t>({2, 1, 3}, {2, 1, 0, 0, 2, 1}));
  CHECK(read_npz(*this / "out/dark.npz").at("kinds").shape() == Shape{0, 1, 3});
}

}  // namespace
}  // namespace stagewise::test
