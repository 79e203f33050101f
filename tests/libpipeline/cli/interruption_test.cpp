// `run` when the disk fills, a pipe closes or a signal comes, and `--resume` afterwards.

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "tests/libpipeline/cli/workplace.hpp"
#include "tests/support/control_flow.hpp"
#include "tests/support/farm.hpp"

namespace stagewise::test {
namespace {

namespace fs = std::filesystem;

TEST_CASE_FIXTURE(Workplace, "a full disk leaves whole files, and --resume does only the rest") {
  save("in/a.npy", 1);
  write_file(*this / "in/b.npy", npy_of(random_floats({1000, 3}, 1)));
  save("in/c.npy", 3);
  const Finished full = limited({"--fsize=2000"}, {"run", "model.onnx", "in", "-o", "out"});
  CHECK_EQ(full.status, 1);
  CHECK_CONTAINS(full.errors, "cannot write out/b.npz: Write error: File too large");
  CHECK_EQ(names_in(*this / "out"), Words{"a.npz", "c.npz"});

  const Words resume{"run", "model.onnx", "in", "-o", "out", "--resume"};
  const auto first_written = fs::last_write_time(*this / "out/a.npz");
  CHECK_CONTAINS(stagewise(resume).errors, "skipping 2 of 3");
  CHECK(fs::last_write_time(*this / "out/a.npz") == first_written);
  CHECK_EQ(read_npz(*this / "out/b.npz").at("y").shape(), Shape{1000, 3});
  CHECK_EQ(stagewise(resume).status, 0);

  SUBCASE("a damaged result, and one whose input has changed, are made again") {
    fs::resize_file(*this / "out/a.npz", 100);
    save("in/c.npy", 4);
    fs::last_write_time(*this / "out/c.npz", first_written - std::chrono::hours(1));
    CHECK_CONTAINS(stagewise(resume).errors, "skipping 1 of 3");
    CHECK_EQ(source_of("out/a.npz"), 1);
    CHECK_EQ(source_of("out/c.npz"), 4);
  }
}

TEST_CASE_FIXTURE(Workplace, "a disk that stays full ends the run early") {
  write_file(*this / "a.npy", npy_of(random_floats({1000, 3}, 1)));
  Words words{"run", "model.onnx", "-o", "out"};
  for (int number = 0; number < 50; ++number) {
    fs::create_symlink("a.npy", *this / words.emplace_back(fmt::format("{}.npy", number)));
  }
  const Finished full = limited({"--fsize=2000"}, words);
  CHECK_EQ(full.status, 1);
  CHECK_CONTAINS(full.errors, "stopping, since results cannot be written");
  CHECK_EQ(std::ranges::count(full.errors, '\n'), 4);
}

TEST_CASE_FIXTURE(Workplace, "a folder that takes no files is refused before any request runs") {
  save("a.npy", 1);
  const Finished run = stagewise({"run", "model.onnx", "a.npy", "-o", "/proc/self"});
  CHECK_EQ(run.status, 1);
  CHECK(run.errors.starts_with("stagewise: cannot write in the folder /proc/self"));
}

TEST_CASE_FIXTURE(Workplace, "a stacked array keeps the whole rows that a full disk had room for") {
  for (int number = 0; number < 6; ++number) {
    write_file(*this / fmt::format("in/{}.npy", number), npy_of(random_floats({100, 3}, number)));
  }
  const Words words{"run", "model.onnx", "in", "-o", "all.npy", "--resume"};
  CHECK_CONTAINS(limited({"--fsize=3000"}, words).errors, "cannot write all.npy: File too large");
  CHECK_EQ(read_npy(*this / "all.npy").shape(), Shape{2, 100, 3});
  CHECK_EQ(read_file(*this / "all.rows.txt"), "in/0.npy\nin/1.npy\n");
  CHECK_CONTAINS(stagewise(words).errors, "skipping 2 of 6");
  stagewise({"run", "model.onnx", "in", "-o", "whole.npy"});
  CHECK(read_file(*this / "all.npy") == read_file(*this / "whole.npy"));
}

TEST_CASE_FIXTURE(Workplace, "SIGTERM ends a run whose output nobody reads") {
  write_file(*this / "a.npy", npy_of(random_floats({50'000, 3}, 1)));
  REQUIRE_EQ(mkfifo((*this / "pipe").c_str(), 0600), 0);
  const int unread = open((*this / "pipe").c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  const std::string script = R"(exec "$0" run model.onnx a.npy a.npy -o - --report r.json >pipe)";
  const Process process(path(), {"-c", script, Process::stagewise()}, "", "bash");
  wait_until("it has written", [&] {
    pollfd output{unread, POLLIN};
    return poll(&output, 1, 0) > 0;
  });
  process.signal(SIGTERM);
  CHECK_EQ(process.finish().status, 128 + SIGTERM);
  CHECK(fs::exists(*this / "r.json"));
  close(unread);
}

TEST_CASE_FIXTURE(Workplace, "a run ends though a call that has timed out never returns") {
  write_file(*this / "stuck.yaml", fmt::format(R"(
stagewise: 1
inputs: [x]
modules: {{m: {{use: sleep, library: "{}", with: {{ms: 1e7}}, inputs: {{x: x}}}}}}
outputs: {{y: m.y}})",
                                               test_library()));
  save("a.npy", 1);
  const Finished run = stagewise({"run", "stuck.yaml", "a.npy", "--timeout", "0.3"});
  CHECK_EQ(run.status, 1);
  CHECK_CONTAINS(run.errors, "deadline");
}

TEST_CASE_FIXTURE(Workplace, "JSON Lines keeps whole lines, and resumes after the last") {
  for (int number = 0; number < 10; ++number) {
    // Long names, so that the lines outgrow the list of their origins.
    save(fmt::format("in/{:060}.npy", number), static_cast<float>(number));
  }
  const std::string all = stagewise({"run", "model.onnx", "in", "-o", "-"}).output;
  const Words resume{"run", "model.onnx", "in", "-o", "all.jsonl", "--resume"};
  CHECK_CONTAINS(limited({"--fsize=400"}, resume).errors,
                 "cannot write to all.jsonl: File too large");
  const std::string kept = read_file(*this / "all.jsonl");
  CHECK_EQ(kept, all.substr(0, all.rfind('\n', 399) + 1));

  write_file(*this / "all.jsonl", kept + R"({"input":"in/9.npy","error":"no"})"
                                         "\n"
                                         R"({"input":"in/8.npy","outputs":{)");
  CHECK_CONTAINS(stagewise(resume).errors, "skipping 3 of 10");
  CHECK_EQ(read_file(*this / "all.jsonl"), all);

  write_file(*this / "all.jsonl", "my notes\n");
  CHECK_CONTAINS(stagewise(resume).errors, "cannot resume all.jsonl");
  CHECK_EQ(read_file(*this / "all.jsonl"), "my notes\n");
}

TEST_CASE_FIXTURE(Workplace, "a stacked array resumes with the rows that it lacks") {
  const Words resume{"run", "model.onnx", "in", "-o", "all.npy", "--resume"};
  save("in/b.npy", 1);
  stagewise(resume);
  save("in/a.npy", 2);
  CHECK_CONTAINS(stagewise(resume).errors, "skipping 1 of 2");
  CHECK_CONTAINS(stagewise(resume).errors, "skipping 2 of 2");
  CHECK_RIGHT(read_npy(*this / "all.npy"), Tensor::of<float>({2, 1, 3}, {0, 2, -2, 0, 4, -2}));
  CHECK_EQ(read_file(*this / "all.rows.txt"), "in/b.npy\nin/a.npy\n");

  write_file(*this / "all.rows.txt", "in/b.npy\n");
  CHECK_CONTAINS(stagewise(resume).errors, "its rows are not those of the list");
}

TEST_CASE_FIXTURE(Workplace, "--resume is refused where skipping would change results") {
  write_file(*this / "sum.yaml", R"(
stagewise: 1
modules: {m: {model: model.onnx}}
state: [{from: m.y, to: m.x, shape: [1, 3], initial: 1}]
outputs: {y: m.y})");
  CHECK_CONTAINS(stagewise({"run", "sum.yaml", "-o", "out", "--resume"}).errors, "has state");
  CHECK_CONTAINS(stagewise({"run", "model.onnx", "-o", "-", "--resume"}).errors, "-o must be");
}

TEST_CASE_FIXTURE(Workplace, "a kill leaves whole results and nothing else") {
  const std::string input = npy_of(random_floats({100'000, 3}, 1));
  write_file(*this / "large.npy", input);
  Words words{"run", "model.onnx", "-o", "out", "--resume"};
  words.insert(words.end(), 60, "large.npy");
  fs::create_directory(*this / "out");
  for (const std::size_t results : {3, 11, 24}) {
    const Process killed(path(), words);
    wait_until("there are results", [&] { return names_in(*this / "out").size() >= results; });
  }
  for (const std::string& name : names_in(*this / "out")) {
    CHECK(name.starts_with("large"));
    CHECK_EQ(read_npz(*this / "out" / name).at("y").size(), 300'000);
  }
  CHECK_EQ(stagewise(words).status, 0);
  CHECK_EQ(names_in(*this / "out").size(), 60);
}

TEST_CASE_FIXTURE(Workplace, "a closed pipe ends the run quietly, and what was done is written") {
  save("a.npy", 1);
  write_file(*this / "labels.txt", fmt::format("{:a<10000}\nb\nc", ""));
  const std::string script =
      R"("$0" run model.onnx "$@" -o all.npy --labels labels.txt | head -c 1; exit "${PIPESTATUS[0]}")";
  Words words{"-c", script, Process::stagewise()};
  words.insert(words.end(), 100, "a.npy");
  const Finished run = Process(path(), words, "", "bash").finish();
  CHECK_EQ(run.status, 128 + SIGPIPE);
  CHECK_EQ(run.errors.find("stagewise:"), std::string::npos);
  CHECK_GT(read_npy(*this / "all.npy").size(), 0);
}

TEST_CASE_FIXTURE(Workplace, "an endless loop ends at --timeout, and at one Ctrl-C") {
  endless_loop().save(*this / "loop.onnx");
  write_file(*this / "in/a.npy", npy_of(flag(false)));
  write_file(*this / "in/b.npy", npy_of(flag(true)));
  CHECK_CONTAINS(stagewise({"run", "loop.onnx", "in/b.npy", "--timeout", "0.05"}).errors,
                 "deadline");

  for (const char* const executor : {"dataflow", "linear"}) {
    const Process process(path(), {"run", "loop.onnx", "in", "-o", "-", "--executor", executor});
    process.wait_for_lines(1);
    process.signal(SIGINT);
    const Finished run = process.finish();
    CHECK_EQ(run.status, 128 + SIGINT);
    CHECK(run.output.starts_with(R"({"input":"in/a.npy","outputs":{"y":1.0}})"));
  }
}

}  // namespace
}  // namespace stagewise::test
