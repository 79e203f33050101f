// Results as the rows of one NumPy array.

#include <algorithm>
#include <array>

#include "graph/base/error.hpp"
#include "graph/base/mapped_file.hpp"
#include "graph/tensor/shape.hpp"
#include "graph/tensor/tensor.hpp"
#include "libpipeline/cli/results/sinks.hpp"
#include "libpipeline/io/npy.hpp"
#include "libpipeline/io/whole_file.hpp"

namespace stagewise::cli {
namespace {

namespace fs = std::filesystem;

class StackSink : public Sink {
 public:
  StackSink(const fs::path& array, const fs::path& names)
      : array_(array), names_(names), origins_(OriginList::path_for(array)) {}

  /// Starts with the rows of an earlier run, and removes the jobs that they are for.
  void carry_on(const Storing& storing, const Tensor& array, std::string_view names) {
    if (array.shape().empty() || array.shape()[0] != std::ranges::count(names, '\n')) {
      fail("its rows are not those of the list beside it");
    }
    const auto row_at = [&](std::size_t row) {
      const std::size_t size = array.bytes().size() / array.shape()[0];
      return array.bytes().subspan(row * size, size);
    };
    OriginList origins(storing.command.output);
    std::vector<EarlierResult> rows;
    for (std::size_t end = 0; (end = names.find('\n')) != std::string_view::npos;) {
      const std::string name(names.substr(0, end));
      rows.push_back({name, origins.take(name, row_at(rows.size()))});
      names.remove_prefix(end + 1);
    }
    type_ = array.type();
    row_shape_.assign(array.shape().begin() + 1, array.shape().end());
    const std::vector<bool> keeps = resume_list(storing, rows, &Job::label);
    for (std::size_t row = 0; row < rows.size(); ++row) {
      if (keeps[row]) {
        add_row(rows[row].name, row_at(row), rows[row].origin);
      }
    }
  }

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
      type_ = row.type();
      row_shape_ = row.shape();
      add_row(subject.job.label(), row.bytes(), subject.origin);
    }
  }

  void finish() override {
    if (rows_ > 0) {
      array_.truncate(sizes_[0]);
      names_.truncate(sizes_[1]);
      origins_.truncate(sizes_[2]);
      array_.replace_start(header(rows_));
      origins_.commit();
      array_.commit();
      names_.commit();
    }
  }

 private:
  /// A row counts once all three files have it, so that a full disk costs no other.
  void add_row(const std::string& name, io::Bytes bytes, const std::optional<Origin>& origin) {
    array_.append(rows_ == 0 ? header(0) : "");
    array_.append(bytes);
    names_.append(name + '\n');
    origins_.append(origin ? OriginList::entry(*origin, name, bytes) : "");
    const std::array sizes{array_.flush(), names_.flush(), origins_.flush()};
    sizes_ = sizes;
    ++rows_;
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
  io::WholeFile origins_;
  /// Of those three, up to the last whole row.
  std::array<std::int64_t, 3> sizes_{};
  ElementType type_ = ElementType::Undefined;
  Shape row_shape_;
  std::int64_t rows_ = 0;
};

}  // namespace

std::unique_ptr<Sink> make_stack_sink(const Storing& storing,
                                      const std::vector<TensorInfo>& outputs) {
  const Command& command = storing.command;
  if (outputs.size() != 1) {
    fail("an .npy holds one output; choose among {} with --outputs", quote_names(outputs));
  }
  if (outputs[0].is_sequence) {
    fail("output {} is a sequence, which an .npy cannot hold", quote(outputs[0].name));
  }
  if (outputs[0].type == ElementType::String) {
    fail("output {} holds strings, whose lengths vary; write JSON Lines or a folder instead",
         quote(outputs[0].name));
  }
  const fs::path file = command.output;
  const fs::path names = fs::path(file).replace_extension(".rows.txt");
  storing.originals.prepare_for(file);
  storing.originals.prepare_for(names);
  auto sink = std::make_unique<StackSink>(file, names);
  if (command.resumes && fs::exists(file) && fs::exists(names)) {
    with_context([&] { return fmt::format("cannot resume {}: ", printable(file.string())); },
                 [&] {
                   sink->carry_on(storing, io::decode_npy(MappedFile(file).bytes()),
                                  io::as_text(MappedFile(names).bytes()));
                 });
  }
  return sink;
}

}  // namespace stagewise::cli
