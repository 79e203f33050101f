#pragma once

#include "graph/onnx/writer.hpp"
#include "libpipeline/io/whole_file.hpp"

/// Writing an ONNX model whose weights are never in memory together.
namespace stagewise::checkpoint {

inline constexpr std::string_view model_file_name = "model.onnx";
inline constexpr std::string_view weights_file_name = "model.onnx.data";

/// Gathers a graph, while its weights go straight to the file beside it.
class ModelWriter {
 public:
  explicit ModelWriter(const std::filesystem::path& folder);

  OperandIndex input(std::string name, ElementType type, Shape shape);
  /// Gives a float32 result its name and its shape, and makes it the next output.
  void output(OperandIndex operand, std::string name, Shape shape);

  /// Constants of int64, each of which is shared by all who ask for it.
  OperandIndex list(const Integers& values);
  OperandIndex scalar(std::int64_t value);
  /// A weight, all of whose bytes must be given to `append` before the next one is begun.
  OperandIndex begin_weight(std::string name, ElementType type, Shape shape);
  void append(io::Bytes bytes) { weights_.append(bytes); }
  OperandIndex weight(std::string name, const Tensor& value);

  /// Adds the node "scope/type", and returns its first output. An operator of ONNX Runtime's own
  /// domain is named in full.
  OperandIndex add(const std::string& scope, std::string_view type,
                   std::vector<OperandIndex> inputs, Attributes attributes = {});
  /// The output at `position` of the last node. Those that this skips are left out.
  OperandIndex further_output(std::size_t position);

  /// Writes the model, and gives both files their names.
  void commit();

 private:
  OperandIndex constant(const std::string& text, const Tensor& value);

  std::filesystem::path folder_;
  io::WholeFile weights_;
  Graph graph_;
  OperationIndex last_;
  WriteOptions options_;
  std::map<std::string, OperandIndex> constants_;
};

}  // namespace stagewise::checkpoint
