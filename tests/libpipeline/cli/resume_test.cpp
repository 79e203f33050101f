// `run --resume` ties each result to its input.

#include "libpipeline/io/npz.hpp"
#include "tests/libpipeline/cli/workplace.hpp"

namespace stagewise::test {
namespace {

namespace fs = std::filesystem;

struct Months : Workplace {
  Months() {
    save("jan/IMG_1.npy", 1);
    save("feb/IMG_1.npy", 2);
  }

  /// What it says on standard error.
  std::string resume(Words inputs, const std::string& place) const {
    inputs.insert(inputs.begin(), {"run", "model.onnx", "--resume", "-o", place});
    const Finished run = stagewise(inputs);
    CHECK_MESSAGE(run.status == 0, run.errors);
    return run.errors;
  }

  /// As release 0.1 wrote it, without an origin.
  void save_old_result(const std::string& name, float value) const {
    fs::create_directories((*this / name).parent_path());
    io::write_npz(*this / name, {{"y", Tensor::of<float>({1, 3}, {0, 2 * value, -2})}});
  }
};

TEST_CASE_FIXTURE(Months, "a result is never taken for that of another input with its stem") {
  resume({"jan"}, "out");
  CHECK_CONTAINS(resume({"feb"}, "out"), "skipping 0 of 1");
  CHECK_CONTAINS(resume({"feb", "jan"}, "out"), "skipping 2 of 2");
  CHECK_EQ(names_in(*this / "out"), Words{"IMG_1-2.npz", "IMG_1.npz"});
  CHECK_EQ(source_of("out/IMG_1.npz"), 1);
  CHECK_EQ(source_of("out/IMG_1-2.npz"), 2);

  save("feb/IMG_1.npy", 3);
  CHECK_CONTAINS(resume({"feb", "jan"}, "out"), "skipping 1 of 2");
  CHECK_EQ(source_of("out/IMG_1.npz"), 1);
  CHECK_EQ(source_of("out/IMG_1-2.npz"), 3);
}

TEST_CASE_FIXTURE(Months, "an input is known however it is spelled, in every kind of place") {
  fs::create_directory_symlink("jan", *this / "link");
  for (const std::string place : {"out", "all.jsonl", "all.npy"}) {
    INFO(place);
    resume({"jan", "feb"}, place);
    CHECK_CONTAINS(resume({*this / "feb/", "./feb/../jan/IMG_1.npy"}, place), "skipping 2 of 2");
    fs::last_write_time(*this / "jan/IMG_1.npy", fs::file_time_type::clock::now());
    CHECK_CONTAINS(resume({"link"}, place), "skipping 1 of 1");
  }
}

TEST_CASE_FIXTURE(Months, "a line or a row whose input has changed is replaced") {
  resume({"jan", "feb"}, "all.jsonl");
  resume({"jan", "feb"}, "all.npy");
  const auto old_time = fs::last_write_time(*this / "jan/IMG_1.npy");
  save("jan/IMG_1.npy", 5);
  fs::last_write_time(*this / "jan/IMG_1.npy", old_time);
  CHECK_CONTAINS(resume({"jan", "feb"}, "all.jsonl"), "skipping 1 of 2");
  CHECK_EQ(read_file(*this / "all.jsonl"),
           stagewise({"run", "model.onnx", "feb", "jan", "-o", "-"}).output);
  CHECK_CONTAINS(resume({"jan", "feb"}, "all.npy"), "skipping 1 of 2");
  CHECK_RIGHT(read_npy(*this / "all.npy"), Tensor::of<float>({2, 1, 3}, {0, 4, -2, 0, 10, -2}));
  CHECK_EQ(read_file(*this / "all.rows.txt"), "feb/IMG_1.npy\njan/IMG_1.npy\n");
}

TEST_CASE_FIXTURE(Months, "inputs that have moved keep their results") {
  resume({"jan"}, "out");
  fs::rename(*this / "jan", *this / "january");
  CHECK_CONTAINS(resume({"january"}, "out"), "skipping 1 of 1");
}

TEST_CASE_FIXTURE(Months, "a shared input counts as part of each request") {
  resume({"-i", "x=jan/IMG_1.npy"}, "out");
  CHECK_CONTAINS(resume({"-i", "x=./jan/IMG_1.npy"}, "out"), "skipping 1 of 1");
  CHECK_CONTAINS(resume({"-i", "x=feb/IMG_1.npy"}, "out"), "skipping 0 of 1");
  CHECK_EQ(source_of("out/result.npz"), 2);
}

TEST_CASE_FIXTURE(Months, "a result without an origin counts by stem, unless two inputs have it") {
  save_old_result("out/IMG_1.npz", 1);
  CHECK_CONTAINS(resume({"jan"}, "out"), "skipping 1 of 1");
  CHECK_CONTAINS(resume({"feb", "jan"}, "out"), "skipping 0 of 2");
  CHECK_EQ(source_of("out/IMG_1.npz"), 2);
  CHECK_EQ(source_of("out/IMG_1-2.npz"), 1);

  save_old_result("older/IMG_1.npz", 7);
  fs::last_write_time(*this / "older/IMG_1.npz",
                      fs::file_time_type::clock::now() - std::chrono::hours(1));
  CHECK_CONTAINS(resume({"jan"}, "older"), "skipping 0 of 1");
  CHECK_EQ(source_of("older/IMG_1.npz"), 1);
}

TEST_CASE_FIXTURE(Months, "what desktops leave in a folder is no request") {
  for (const char* const name : {"Thumbs.db", "Desktop.ini", "__MACOSX/a.npy", "@eaDir/a.npy",
                                 "IMG_1.npy:Zone.Identifier", ".DS_Store"}) {
    write_file(*this / "jan" / name, "litter");
  }
  CHECK_CONTAINS(resume({"jan"}, "out"), "skipping 0 of 1");
}

}  // namespace
}  // namespace stagewise::test
