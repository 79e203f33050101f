#pragma once

#include <onnx/onnx_pb.h>

#include <map>
#include <string>
#include <tuple>
#include <vector>

/// Inlining the functions that an ONNX model defines, for the reader.
namespace stagewise {

/// A model's local functions.
class Functions {
 public:
  explicit Functions(const onnx::ModelProto& model);

  /// The function that `node` calls, or null.
  const onnx::FunctionProto* find(const onnx::NodeProto& node) const;

  /// How many nodes `graph` has once every call is inlined, saturating just above the limit.
  /// Throws for a function that calls itself.
  std::int64_t inlined_size(const onnx::GraphProto& graph) const;

 private:
  using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
  using Sizes = std::map<const onnx::FunctionProto*, std::int64_t>;

  std::int64_t inlined_size(const Nodes& nodes, Sizes& known, int depth) const;

  /// By domain, name and overload.
  std::map<std::tuple<std::string, std::string, std::string>, const onnx::FunctionProto*> by_name_;
};

/// The nodes that replace `call`, with its arguments and attributes put in. Every name that is the
/// function's own gets `prefix`. It adds their memory to `bytes`, and throws past the limit.
std::vector<onnx::NodeProto> inline_call(const onnx::FunctionProto& function,
                                         const onnx::NodeProto& call, const std::string& prefix,
                                         std::int64_t& bytes);

/// "ai.onnx" and "" are one domain.
std::string canonical_domain(const std::string& domain);

}  // namespace stagewise
