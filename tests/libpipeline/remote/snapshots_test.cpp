// Models whose files are overwritten in place while they are loaded, as a server's may be.

#include "graph/base/snapshots.hpp"

#include <unistd.h>

#include "graph/base/mapped_file.hpp"
#include "graph/onnx/writer.hpp"
#include "libpipeline/io/bytes.hpp"
#include "tests/libpipeline/remote/spread.hpp"

namespace stagewise::test {
namespace {

struct TakingSnapshots : NonCopyable {
  explicit TakingSnapshots(const std::filesystem::path& folder) { start_taking_snapshots(folder); }
  ~TakingSnapshots() { stop_taking_snapshots(); }
};

/// Looks up rows in a table of 2 MiB, which no kernel packs, and which lies in weights.bin.
Sketch saved_lookup(const Folder& folder) {
  Sketch model;
  const OperandIndex rows = model.input("rows", integers({0, 500, 1023}));
  model.output(model.named("y", "Gather", {model.weights({1024, 512}), rows}));
  std::string weights;
  const auto append = [&](io::Bytes bytes) { weights += io::as_text(bytes); };
  write_file(
      folder / "model.onnx",
      encode_model(model.simplified(), {.append_weights = append, .weights_file = "weights.bin"}));
  write_file(folder / "weights.bin", weights);
  return model;
}

void overwrite_with_zeros(const std::filesystem::path& file) {
  const std::uintmax_t size = file_size(file);
  resize_file(file, 0);
  resize_file(file, size);
}

TEST_CASE("without snapshots, a loaded model reads what is written over its external weights") {
  const Folder folder;
  const Sketch model = saved_lookup(folder);
  Pipeline pipeline = load(folder / "model.onnx");
  overwrite_with_zeros(folder / "weights.bin");
  CHECK_EQ(values_of(pipeline.run(model.request)), std::vector<float>(3UL * 512));
}

TEST_CASE("with snapshots, a loaded model outlasts its files, on disk or in memory") {
  const Folder cache;
  const std::filesystem::path unusable = write_file(cache / "file", "") / "folder";
  for (const std::filesystem::path& place : {cache / "new", std::filesystem::path(), unusable}) {
    const TakingSnapshots taking(place);
    const Folder folder;
    const Sketch model = saved_lookup(folder);
    Pipeline pipeline = load(folder / "model.onnx");
    overwrite_with_zeros(folder / "weights.bin");
    CHECK_RIGHT(pipeline.run(model.request), model.expected());
    resize_file(folder / "weights.bin", 0);
    resize_file(folder / "model.onnx", 0);
    CHECK_RIGHT(pipeline.run(model.request), model.expected());
  }
  CHECK(names_in(cache / "new").empty());
}

TEST_CASE("with snapshots, a worker that joins later gets the weights that were loaded") {
  const Folder folder;
  const TakingSnapshots taking(folder / "cache");
  const Sketch model = saved_lookup(folder);
  Farm farm(1, Farm::Wiring::Loopback, {"--cache-size", "0"});
  Pipeline pipeline = load(folder / "model.onnx", farm.options());
  std::filesystem::resize_file(folder / "weights.bin", 0);
  farm.start(0);
  CHECK_RIGHT(pipeline.run(model.request), model.expected());
}

TEST_CASE("a snapshot takes memory only where it is read, and can be evicted") {
  const Folder folder;
  write_file(folder / "large", std::string(32 * mebibyte, 'x'));
  const TakingSnapshots taking(folder / "cache");
  const auto resident = [] { return 1024 * status_of(getpid(), "VmRSS:"); };
  const std::int64_t before = resident();
  const MappedFile mapped(folder / "large");
  CHECK_LT(resident(), before + 8 * mebibyte);
  MappedFile::evict(mapped.bytes());
  CHECK_EQ(io::as_text(mapped.bytes()).find_first_not_of('x'), std::string_view::npos);
}

TEST_CASE("files in the snapshots' own folder are not copied") {
  const Folder cache;
  const TakingSnapshots taking(cache.path());
  const MappedFile mapped(write_file(cache / "models/file", "x"));
  overwrite_with_zeros(cache / "models/file");
  CHECK(mapped.bytes()[0] == std::byte{0});
}

TEST_CASE("a file that is written before its snapshot is complete is refused") {
  const Folder folder;
  const TakingSnapshots taking({});
  for (const std::string_view contents :
       {"short", "as long as it was", "longer than it was at first"}) {
    const std::filesystem::path path = write_file(folder / "file", "its first content");
    last_write_time(path, last_write_time(path) - std::chrono::seconds(1));
    const OpenFile file(path);
    write_file(path, contents);
    CHECK_REFUSED(map_file_or_snapshot(path, file), "changed while it was being read");
  }
}

}  // namespace
}  // namespace stagewise::test
