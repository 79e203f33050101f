#pragma once

#include "libpipeline/serve/base/fields.hpp"
#include "libpipeline/serve/models/resources.hpp"

/// An inference, whichever of KServe's two protocols it has come by.
namespace stagewise::serve::kserve {

/// How many bytes of a binary tensor are as much work as one byte of text, for `Resources::code`.
inline constexpr std::size_t copying_speedup = 256;

struct InferRequest {
  /// Each throws for a name that it has already, and for parameters that the server lacks.
  void add_input(const std::string& name, Fields parameters, const std::function<Tensor()>& read);
  void add_output(const std::string& name, Fields parameters);

  std::string model;
  /// Empty for the highest.
  std::string version;
  std::string id;
  Tensors inputs;
  /// If empty, all.
  std::vector<std::string> outputs;
  /// Those of the request as a whole.
  Json parameters = Json::object();
  Clock::time_point arrived = Clock::now();
  std::optional<Clock::time_point> deadline;
  /// Counts its inputs among the server's buffers.
  Charge charge;
};

struct InferResponse {
  std::string model;
  std::string version;
  std::string id;
  /// In the order in which they were asked for, or else in the model's.
  std::vector<std::pair<std::string, Tensor>> outputs;

  std::size_t bytes() const;
};

using InferOutcome = std::variant<InferResponse, Refusal>;

/// Starts the request, or throws. `done` is then called once, on the connection's thread.
void infer(Resources& resources, Exchange& exchange, InferRequest request,
           std::function<void(InferOutcome)> done);

}  // namespace stagewise::serve::kserve
