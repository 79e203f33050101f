// Results as NumPy's files.

#include <algorithm>

#include "graph/error.hpp"
#include "graph/mapped_file.hpp"
#include "graph/shape.hpp"
#include "graph/tensor.hpp"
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

  /// Not one that is older than its input, or that a loss of power has damaged.
  bool claim_earlier(const Job& job) override try {
    const fs::path path = path_of(job);
    io::decode_npz(MappedFile(path).bytes());
    return job.file.empty() || fs::last_write_time(path) >= fs::last_write_time(job.file);
  } catch (const std::runtime_error&) {
    return false;
  }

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

  /// Starts with the rows of an earlier run.
  void carry_on(const Tensor& array, std::string_view names) {
    if (array.shape().empty() || array.shape()[0] != std::ranges::count(names, '\n')) {
      fail("its rows are not those of the list beside it");
    }
    for (std::size_t end = 0; (end = names.find('\n')) != std::string_view::npos;) {
      names_.append(names.substr(0, end + 1));
      earlier_.emplace(names.substr(0, end));
      names.remove_prefix(end + 1);
    }
    add_rows(array);
  }

  bool claim_earlier(const Job& job) override { return !earlier_.extract(job.label()).empty(); }

  void take(const Subject& /*subject*/, const Tensors& outputs) override {
    if (outputs.empty()) {
      fail("its output was skipped, so it has no row");
    }
    const Tensor row = io::as_numpy_type(outputs.begin()->second);
    if (rows_ > 0 && row.shape() != row_shape_) {
      fail("its output is {}, but the rows before it are {}; write JSON Lines or a folder instead",
           to_string(row.shape()), to_string(row_shape_));
    }
    if (rows_ > 0 && row.type() != type_) {
      fail("its output is {}, but the rows before it are {}", name_of(row.type()), name_of(type_));
    }
  }

  void record(const Subject& subject, const Result& result) override {
    if (!result.error) {
      const Tensor row = io::as_numpy_type(result.outputs.begin()->second);
      add_rows(reshaped(row, concatenated(Shape{1}, row.shape())));
      names_.append(subject.job.label() + '\n');
    }
  }

  void finish() override {
    if (rows_ > 0) {
      array_.replace_start(header(rows_));
      array_.commit();
      names_.commit();
    }
  }

 private:
  void add_rows(const Tensor& rows) {
    if (rows_ == 0 && rows.shape()[0] > 0) {
      type_ = rows.type();
      row_shape_.assign(rows.shape().begin() + 1, rows.shape().end());
      array_.append(header(0));
    }
    rows_ += rows.shape()[0];
    array_.append(rows.bytes());
  }

  /// It is as long for any number of rows, so that the last can be written over the first.
  std::string header(std::int64_t rows) const {
    Shape shape = row_shape_;
    shape.insert(shape.begin(), std::numeric_limits<std::int64_t>::max());
    const std::int64_t longest = std::ssize(io::npy_header(type_, shape));
    shape[0] = rows;
    return io::npy_header(type_, shape, longest);
  }

  io::WholeFile array_;
  io::WholeFile names_;
  std::multiset<std::string> earlier_;
  ElementType type_ = ElementType::Undefined;
  Shape row_shape_;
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

std::unique_ptr<Sink> make_stack_sink(const Command& command,
                                      const std::vector<TensorInfo>& outputs,
                                      const Originals& originals) {
  if (outputs.size() != 1) {
    fail("an .npy holds one output; choose among {} with --outputs", quote_names(outputs));
  }
  if (outputs[0].is_sequence) {
    fail("output {} is a sequence, which an .npy cannot hold", quote(outputs[0].name));
  }
  const fs::path file = command.output;
  const fs::path names = fs::path(file).replace_extension(".rows.txt");
  originals.prepare_for(file);
  originals.prepare_for(names);
  auto sink = std::make_unique<StackSink>(file, names);
  if (command.resumes && fs::exists(file) && fs::exists(names)) {
    with_context([&] { return fmt::format("cannot resume {}: ", printable(file.string())); },
                 [&] {
                   sink->carry_on(io::decode_npy(MappedFile(file).bytes()),
                                  io::as_text(MappedFile(names).bytes()));
                 });
  }
  return sink;
}

}  // namespace stagewise::cli
