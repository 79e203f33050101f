#include "graph/onnx/model_file.hpp"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <onnx/onnx_pb.h>
#include <unistd.h>

#include <array>

#include "graph/base/error.hpp"
#include "graph/base/limits.hpp"
#include "graph/base/open_file.hpp"

namespace stagewise {
namespace {

/// Refuses the files that people most often have in place of a model.
void check_contents(const OpenFile& file) {
  std::array<char, 32> start{};
  const ssize_t count = pread(file.descriptor(), start.data(), start.size(), 0);
  if (count < 0) {
    fail_with_errno(errno, "cannot read the file");
  }
  const std::string_view text(start.data(), count);
  if (text.empty()) {
    fail("the file is empty");
  }
  if (text.starts_with("version https://git-lfs")) {
    fail("the file is a Git LFS pointer, not the model; fetch the model with `git lfs pull`");
  }
  if (text.starts_with("<!") || text.starts_with("<html")) {
    fail("the file is a web page, not an ONNX model; download the raw file");
  }
  if (text.starts_with("PK\x03\x04")) {
    fail("the file is a zip archive, such as a PyTorch checkpoint, not an ONNX model");
  }
  if (file.size() > std::numeric_limits<int>::max()) {
    fail("an ONNX file cannot be larger than 2 GiB; save the model with external weights");
  }
}

}  // namespace

void parse_model_file(const std::filesystem::path& path, onnx::ModelProto& model) {
  const OpenFile file(path);
  check_contents(file);
  // From a stream, so that the weights are never in memory twice.
  google::protobuf::io::FileInputStream blocks(file.descriptor());
  google::protobuf::io::CodedInputStream coded(&blocks);
  // A body is three messages deep. The margin lets the reader name the cause.
  coded.SetRecursionLimit(3 * 10 * limits::body_depth);
  const bool is_parsed = model.ParseFromCodedStream(&coded) && coded.ConsumedEntireMessage();
  file.require_unchanged();
  if (!is_parsed) {
    fail(
        "cannot parse the file: it is truncated, corrupt or not an ONNX model, or its control flow "
        "is nested far deeper than the limit of {}",
        limits::body_depth);
  }
  if (!model.has_graph()) {
    fail("the file holds no graph: it is truncated or not an ONNX model");
  }
  if (model.opset_import_size() == 0 && model.ir_version() >= 3) {
    fail("the model names no operator set; the file may be truncated");
  }
}

}  // namespace stagewise
