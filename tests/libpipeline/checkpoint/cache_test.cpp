// Keeping converted models, and sharing them.

#include "libpipeline/checkpoint/cache.hpp"

#include <sys/resource.h>

#include <array>
#include <atomic>
#include <csignal>
#include <set>
#include <thread>

#include "graph/base/at_exit.hpp"
#include "tests/libpipeline/checkpoint/decoding.hpp"

namespace stagewise::test {
namespace {

namespace fs = std::filesystem;

TEST_CASE("a checkpoint is a folder with a configuration and safetensors") {
  const TinyCheckpoint tiny;
  CHECK(checkpoint::is_checkpoint(tiny.folder));
  CHECK(checkpoint::is_checkpoint(TinyCheckpoint({.layers = 1, .shards = 2}).folder));
  CHECK_FALSE(checkpoint::is_checkpoint(tiny.folder / "config.json"));
  CHECK_FALSE(checkpoint::is_checkpoint(tiny.root / "absent"));
  for (const char* const file : {"config.json", "model.safetensors"}) {
    const TinyCheckpoint lacking;
    fs::remove(lacking.folder / file);
    CHECK_FALSE(checkpoint::is_checkpoint(lacking.folder));
    CHECK_REFUSED(lacking.convert(), std::string(file) + ": cannot read the file");
  }
}

TEST_CASE("a second conversion finds the first, by any path to the same files") {
  const TinyCheckpoint tiny;
  const checkpoint::Converted first = tiny.convert();
  CHECK_EQ(first.context, 256);
  write_file(first.model, "marked");
  fs::create_directory_symlink(tiny.folder, tiny.root / "link");
  CHECK_EQ(checkpoint::convert(tiny.root / "link", {.context = 256}, tiny.cache).model,
           first.model);
  CHECK_EQ(read_file(first.model), "marked");
}

TEST_CASE("other options, another configuration and newer weights each get their own entry") {
  const TinyCheckpoint tiny;
  std::set models{tiny.convert().model, tiny.convert({.context = 100}).model,
                  tiny.convert({.weights = Weights::Q8}).model,
                  tiny.convert({.weights = Weights::Q4}).model};
  const fs::path weights = tiny.folder / "model.safetensors";
  fs::last_write_time(weights, fs::last_write_time(weights) + std::chrono::seconds(1));
  models.insert(tiny.convert().model);
  const TinyCheckpoint scaled({.layers = 1, .rope = RopeScaling::Linear});
  write_file(tiny.folder / "config.json", read_file(scaled.folder / "config.json"));
  models.insert(tiny.convert().model);
  CHECK_EQ(models.size(), 6);
}

TEST_CASE("what a killed conversion left is cleared, and an entry that lost a file is made again") {
  const TinyCheckpoint tiny;
  write_file(tiny.cache / ".partial/left-over", "");
  const fs::path entry = tiny.convert().model.parent_path();
  const std::vector<std::string> files{"model.onnx", "model.onnx.data"};
  CHECK_EQ(names_in(entry), files);
  CHECK_EQ(names_in(tiny.cache), std::vector<std::string>{".lock", entry.filename()});
  fs::remove(entry / "model.onnx.data");
  tiny.convert();
  CHECK_EQ(names_in(entry), files);
}

TEST_CASE("of those who want an entry at once, one fills it and none sees a part") {
  const Folder cache;
  std::atomic<int> fills = 0;
  const auto fill = [&](const fs::path& folder) {
    ++fills;
    write_file(folder / "file", "part");
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    write_file(folder / "file", "whole");
  };
  const auto read = [&] {
    const std::array<std::string_view, 1> files{"file"};
    return read_file(checkpoint::find_or_fill(cache.path(), "entry", files, fill) / "file");
  };
  std::array<std::future<std::string>, 4> readers;
  for (auto& reader : readers) {
    reader = std::async(std::launch::async, read);
  }
  for (auto& reader : readers) {
    CHECK_EQ(reader.get(), "whole");
  }
  CHECK_EQ(fills.load(), 1);
}

TEST_CASE("a disk that takes no more is a clear error, and leaves no entry") {
  const TinyCheckpoint tiny;
  std::string error;
  {
    rlimit usual{};
    getrlimit(RLIMIT_FSIZE, &usual);
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    const AtExit restoring([&] {
      setrlimit(RLIMIT_FSIZE, &usual);
      std::signal(SIGXFSZ, handler);
    });
    const rlimit small{100'000, usual.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
    error = error_of([&] { tiny.convert(); });
  }
  CHECK_CONTAINS(error, "cannot write " + tiny.cache.string());
  CHECK_CONTAINS(error, "File too large");
  CHECK_EQ(names_in(tiny.cache), std::vector<std::string>{".lock"});
  CHECK(exists(tiny.convert().model));
}

TEST_CASE("a cache that cannot be made is named") {
  const TinyCheckpoint tiny;
  write_file(tiny.cache, "a file");
  CHECK_REFUSED(tiny.convert(), "cannot write " + tiny.cache.string());
}

}  // namespace
}  // namespace stagewise::test
