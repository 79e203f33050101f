// Results as NumPy's files.

#include "graph/error.hpp"
#include "graph/shape.hpp"
#include "libpipeline/cli/sinks.hpp"
#include "libpipeline/io/npy.hpp"
#include "libpipeline/io/npz.hpp"
#include "libpipeline/io/whole_file.hpp"

namespace stagewise::cli {
namespace {

namespace fs = std::filesystem;

class FolderSink : public Sink {
 public:
  explicit FolderSink(fs::path folder) : folder_(std::move(folder)) {}

  fs::path path_of(const Job& job) const { return folder_ / (job.stem + ".npz"); }

  void take(const Subject& subject, const Tensors& outputs) override {
    const fs::path path = path_of(subject.job);
    make_folder(path.parent_path());
    io::write_npz(path, io::spread_sequences(outputs));
  }

 private:
  fs::path folder_;
};

class StackSink : public Sink {
 public:
  StackSink(const fs::path& array, const fs::path& names) : array_(array), names_(names) {}

  void take(const Subject& /*subject*/, const Tensors& outputs) override {
    if (outputs.empty()) {
      fail("its output was skipped, so it has no row");
    }
    const Tensor& row = outputs.begin()->second;
    if (rows_ > 0 && row.shape() != first_.shape()) {
      fail("its output is {}, but the rows before it are {}; write JSON Lines or a folder instead",
           to_string(row.shape()), to_string(first_.shape()));
    }
  }

  void record(const Subject& subject, const Result& result) override {
    if (result.error) {
      return;
    }
    const Tensor row = io::as_numpy_type(result.outputs.begin()->second);
    if (rows_++ == 0) {
      first_ = row;
      array_.append(header(rows_));
    }
    array_.append(row.bytes());
    names_.append(subject.job.label() + '\n');
  }

  void finish() override {
    if (rows_ > 0) {
      array_.replace_start(header(rows_));
      array_.commit();
      names_.commit();
    }
  }

 private:
  /// It is as long for any number of rows, so that the last can be written over the first.
  std::string header(std::int64_t rows) const {
    Shape shape = first_.shape();
    shape.insert(shape.begin(), std::numeric_limits<std::int64_t>::max());
    const std::int64_t longest = std::ssize(io::npy_header(first_.type(), shape));
    shape[0] = rows;
    return io::npy_header(first_.type(), shape, longest);
  }

  io::WholeFile array_;
  io::WholeFile names_;
  Tensor first_;
  std::int64_t rows_ = 0;
};

}  // namespace

std::unique_ptr<Sink> make_folder_sink(const fs::path& folder, const std::vector<Job>& jobs,
                                       const Originals& originals) {
  make_folder(folder);
  auto sink = std::make_unique<FolderSink>(folder);
  for (const Job& job : jobs) {
    const fs::path result = sink->path_of(job);
    originals.protect_from(result);
    if (!job.file.empty() && result.stem() != fs::path(job.file).stem()) {
      fmt::print(stderr, "{}: another input has the same stem, so its result is {}\n", job.label(),
                 printable(result.string()));
    }
  }
  return sink;
}

std::unique_ptr<Sink> make_stack_sink(const fs::path& file, const std::vector<TensorInfo>& outputs,
                                      const Originals& originals) {
  if (outputs.size() != 1) {
    fail("an .npy holds one output; choose among {} with --outputs", quote_names(outputs));
  }
  if (outputs[0].is_sequence) {
    fail("output {} is a sequence, which an .npy cannot hold", quote(outputs[0].name));
  }
  const fs::path names = fs::path(file).replace_extension(".rows.txt");
  originals.prepare_for(file);
  originals.prepare_for(names);
  return std::make_unique<StackSink>(file, names);
}

}  // namespace stagewise::cli
