#include <fcntl.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "libpipeline/io/npz.hpp"
#include "tests/libpipeline/cli/workplace.hpp"

namespace stagewise::test {
namespace {

TEST_CASE_FIXTURE(Workplace, "run writes a result for each visible file, whatever its name") {
  save("in/größe 1.NPY", 1);
  save("in/a.b.npy", 2);
  save("in/.hidden.npy", 3);
  const Finished run = stagewise({"run", "model.onnx", "--cut", "a", "in", "-o", "out/deep"});
  CHECK_EQ(run.status, 0);
  CHECK_EQ(run.output, "");
  CHECK_EQ(run.errors.find('\r'), std::string::npos);
  CHECK_EQ(quote_all(names_in(*this / "out/deep")), R"("a.b.npz", "größe 1.npz")");
  CHECK_EQ(source_of("out/deep/größe 1.npz"), 1);
  CHECK_EQ(source_of("out/deep/a.b.npz"), 2);
}

TEST_CASE_FIXTURE(Workplace, "requests with one stem keep their own results") {
  save("one/a.npy", 1);
  save("two/a.npy", 2);
  save("two/b/a-2.npy", 3);
  const Finished run = stagewise({"run", "model.onnx", "one", "two", "two/b", "-o", "out"});
  CHECK_EQ(run.status, 0);
  CHECK_CONTAINS(run.errors,
                 "two/a.npy: another input has the same stem, so its result is out/a-3.npz");
  CHECK_EQ(source_of("out/a.npz"), 1);
  CHECK_EQ(source_of("out/a-3.npz"), 2);
  CHECK_EQ(source_of("out/a-2.npz"), 3);
}

TEST_CASE_FIXTURE(Workplace, "no result replaces an input") {
  const Tensors request{{"x", random_floats({1, 3}, 1)}};
  io::write_npz(*this / "result.npz", request);
  for (const char* const input : {"result.npz", "-ix=result.npz"}) {
    const Finished run = stagewise({"run", "model.onnx", input, "-o", "."});
    CHECK_EQ(run.status, 1);
    CHECK_CONTAINS(run.errors, "would replace the input");
    CHECK_RIGHT(read_npz(*this / "result.npz"), request);
  }
}

TEST_CASE_FIXTURE(Workplace, "bad requests are reported, and the rest go on") {
  save("in/1.npy", 1);
  write_file(*this / "in/2.npy", npy_of(floats({1, 2})));
  write_file(*this / "in/3.npy", "");
  save("in/4.npy", 4);
  for (const char* const executor : {"dataflow", "linear"}) {
    const Finished run = stagewise(
        {"run", "model.onnx", "absent.npy", "in", "-o", executor, "--executor", executor});
    CHECK_EQ(run.status, 1);
    CHECK_CONTAINS(run.errors, "absent.npy: cannot read the file: No such file");
    CHECK_CONTAINS(run.errors,
                   R"(in/2.npy: input "x" is float32 [2], but the model expects float32 [?, 3])");
    CHECK_CONTAINS(run.errors, "in/3.npy: the file is empty");
    CHECK_CONTAINS(run.errors, "2 of 5 requests succeeded");
    CHECK_EQ(quote_all(names_in(*this / executor)), R"("1.npz", "4.npz")");
  }
}

TEST_CASE_FIXTURE(Workplace, "without a folder, run prints a summary or the top classes") {
  save("a.npy", 1);
  CHECK_EQ(stagewise({"run", "model.onnx", "-i", "x=a.npy"}).output,
           "result\n  y: float32 [1, 3] 0 2 -2\n");

  write_file(*this / "labels.txt", "cat\r\ndog\r\nemu\r\n");
  CHECK_EQ(stagewise({"run", "model.onnx", "a.npy", "--labels", "labels.txt", "--top", "2"}).output,
           "a.npy\n   86.7%  dog\n   11.7%  cat\n");
  write_file(*this / "labels.txt", "\xea\xee\xf2\n\xef\xb8\xf1\nemu\n");
  const Finished guessed = stagewise({"run", "model.onnx", "a.npy", "--labels", "labels.txt"});
  CHECK_EQ(guessed.status, 0);
  CHECK(guessed.errors.starts_with("stagewise: labels.txt is not UTF-8"));
  CHECK_EQ(std::ranges::count(guessed.errors, '\n'), 1);
  write_file(*this / "labels.txt", "cat\ndog\n");
  CHECK_CONTAINS(stagewise({"run", "model.onnx", "a.npy", "--labels", "labels.txt"}).errors,
                 "it has 2 labels");
}

TEST_CASE_FIXTURE(Workplace, "on a terminal there is a progress bar") {
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK);
  REQUIRE_GE(terminal, 0);
  REQUIRE_EQ(unlockpt(terminal), 0);
  save("in/1.npy", 1);
  save("in/2.npy", 2);
  CHECK_EQ(stagewise({"run", "model.onnx", "in", "-o", "out"}, ptsname(terminal)).status, 0);
  std::string shown(1000, '\0');
  CHECK_GT(read(terminal, shown.data(), shown.size()), 0);
  close(terminal);
  CHECK_CONTAINS(shown, "[############------------]  50%");
}

TEST_CASE_FIXTURE(Workplace, "plan prints the stages and the maps of names") {
  const auto plan =
      nlohmann::json::parse(stagewise({"plan", "model.onnx", "--cut", "b", "--json"}).output);
  CHECK_EQ(plan["inputs"].dump(), R"({"x":[{"port":0,"stage":0},{"port":1,"stage":1}]})");
  CHECK_EQ(plan["outputs"].dump(), R"({"y":{"port":0,"stage":1}})");
  CHECK_EQ(plan["shared"].dump(), R"([{"inputs":[],"output":"y","port":0,"stage":1}])");
  CHECK_EQ(plan["stages"][0]["nodes"].dump(), R"(["a","b"])");
  CHECK_EQ(plan["stages"][1]["inputs"].dump(), R"(["b","x"])");
  CHECK_EQ(plan["stages"][1]["backend"].dump(), R"("cpu")");
  CHECK_CONTAINS(stagewise({"plan", "model.onnx", "--cut", "b"}).output,
                 R"(input "x": float32 [?, 3] -> stage 0 port 0, stage 1 port 1)");
}

TEST_CASE_FIXTURE(Workplace, "bench prints its figures, from random inputs of a given shape") {
  const Finished bench =
      stagewise({"bench", "model.onnx", "--shape", "x=5x3", "--seconds", "0.05", "--json"});
  const auto figures = nlohmann::json::parse(bench.output);
  for (const char* const name : {"throughput", "load_ms", "first_result_ms", "peak_rss_mb"}) {
    CHECK_GT(figures.at(name).get<double>(), 0);
  }
  CHECK_LE(figures["latency_ms"].at("p50").get<double>(),
           figures["latency_ms"].at("p99").get<double>());
  CHECK_CONTAINS(stagewise({"bench", "model.onnx", "--shape", "x=5x4"}).errors,
                 "expects float32 [?, 3]");
  CHECK_CONTAINS(stagewise({"bench", "model.onnx", "--shape", "x=5xx"}).errors, "is not a shape");
}

TEST_CASE_FIXTURE(Workplace, "help has examples, and a wrong command line names its fault") {
  for (const std::string& command : Words{"run", "bench", "plan", "worker"}) {
    CHECK_CONTAINS(stagewise({command, "--help"}).output, "Examples:\n  stagewise " + command);
  }
  CHECK_EQ(stagewise({}).status, 2);
  const Finished zero = stagewise({"plan", "model.onnx", "--stages", "0"});
  CHECK_EQ(zero.status, 2);
  CHECK_CONTAINS(zero.errors, "--stages: \"0\" is not a number above 0");
  CHECK_CONTAINS(stagewise({"plan", "model.onnx", "--precision", "f64"}).errors, "bf16");
  const Finished absent = stagewise({"plan", "absent.onnx"});
  CHECK_EQ(absent.status, 1);
  CHECK_CONTAINS(absent.errors, "stagewise: absent.onnx: cannot read the file");
}

}  // namespace
}  // namespace stagewise::test
