#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <stagewise/tensor.hpp>

/// Descriptions of a pipeline's ports, stages and hosts.
namespace stagewise {

/// An input, an output or a weight.
struct TensorInfo {
  std::string name;
  ElementType type = ElementType::Undefined;
  /// Absent if not even the rank is fixed. Single sizes may be `free_size`.
  std::optional<Shape> shape = {};
  /// It is a `Tensor::sequence` of tensors of that type.
  bool is_sequence = false;
  /// An ONNX optional: a request may leave it out, and a result may lack it.
  bool is_optional = false;
  /// For scores that the model passes through `ZipMap`: the int64 or the string that each place on
  /// their last axis stands for. Otherwise no tensor.
  Tensor labels = {};
};

/// An entry in the `inputs` or the `outputs` of a stage.
struct StagePort {
  std::size_t stage = 0;
  std::size_t port = 0;

  bool operator==(const StagePort&) const = default;
};

struct StageInfo {
  std::string backend;
  /// The model's nodes that it runs.
  std::vector<std::string> nodes;
  /// Tensor names. An edge joins each output to the inputs of the same name.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// Its part of the model's estimated cost, from 0 to 1.
  double estimated_share = 0;
  /// For each of `nodes`, why it is on this backend; empty for a function.
  std::vector<std::string> reasons = {};
};

/// An output of a stage that lies in the caller's memory, as then do the inputs that it feeds.
struct SharedPort {
  StagePort port;
  /// The global inputs that it is a view of, or may be where control flow decides.
  std::vector<std::string> inputs;
  /// The global output in whose buffer it is made, if `RequestOptions::into` has one.
  std::optional<std::string> output;
};

/// Weights that `Pipeline::set_params` can replace.
struct ParameterGroup {
  std::vector<TensorInfo> weights;
  /// The stages of its module.
  std::vector<std::size_t> stages;
};

/// A machine that a pipeline with workers may use.
struct HostInfo {
  /// A worker's address, or "local".
  std::string name;
  bool is_up = false;
  /// Why it is not up.
  std::string problem;
  /// Those that it runs, or last ran.
  std::vector<std::size_t> stages = {};
  int threads = 0;
  /// A worker's figures, as measured when it joined; 0 where they were not. The rate is one
  /// thread's.
  double gflops = 0;
  std::int64_t memory_bytes = 0;
  double link_bytes_per_second = 0;
  /// What its cache has lacked.
  std::int64_t weight_bytes_sent = 0;
  /// Those that a worker offers.
  std::vector<std::string> backends = {};
};

/// How a pipeline was cut and wired.
struct PlanInfo {
  std::vector<StageInfo> stages;
  /// Where each global input goes; nowhere if nothing reads it.
  std::map<std::string, std::vector<StagePort>> inputs;
  /// Where each global output comes from.
  std::map<std::string, StagePort> outputs;
  std::vector<SharedPort> shared;
  std::map<std::string, ParameterGroup> parameters;
};

}  // namespace stagewise
