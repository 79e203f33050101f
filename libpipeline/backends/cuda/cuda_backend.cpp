// The plug-in that runs subgraphs on an NVIDIA GPU.

#include <charconv>

#include "graph/ops/registry.hpp"
#include "libpipeline/backends/cuda/kernels/kernels.hpp"
#include "libpipeline/backends/cuda/program.hpp"
#include "libpipeline/backends/plugin.hpp"
#include "libpipeline/backends/specialised.hpp"
#include "libpipeline/backends/whole_graph.hpp"

namespace stagewise::cuda {
namespace {

// A card for data centres behind PCIe. They serve only to compare costs.
constexpr double flops_per_second = 20e12;
constexpr double seconds_per_kernel = 3e-6;
constexpr double seconds_per_visit = 50e-6;
constexpr double link_bytes_per_second = 10e9;
/// One copies in and one out, while two compute.
constexpr std::size_t runs_at_once = 4;

int device_count() {
  int count = 0;
  check(cudaGetDeviceCount(&count), "looking for a device");
  return count;
}

int device_in(const BackendName& name) {
  int device = 0;
  for (const auto& [key, value] : name.settings) {
    const char* const end = value.data() + value.size();
    const auto [stop, error] = std::from_chars(value.data(), end, device);
    if (key != "device" || error != std::errc() || stop != end || device < 0) {
      fail("its only setting is the number of a device, as in \"cuda:1\"");
    }
  }
  return device;
}

bool is_supported(ElementType type) {
  return type == ElementType::Float32 || type == ElementType::Int32 || type == ElementType::Int64 ||
         type == ElementType::Bool;
}

class CudaBackend : public Backend {
 public:
  explicit CudaBackend(const BackendName& name) : name_(name.whole), device_(device_in(name)) {}

  std::string name() const override { return name_; }

  Traits traits() const override {
    return {seconds_per_visit, 1 / link_bytes_per_second, runs_at_once};
  }

  std::string start() const override {
    if (const int count = device_count(); device_ >= count) {
      fail("there is no device {}; this machine has {}", device_, count);
    }
    cudaDeviceProp device{};
    check(cudaGetDeviceProperties(&device, device_), "describing the device");
    if (std::pair(device.major, device.minor) < std::pair(7, 5)) {
      fail("{} has compute capability {}.{}, and the kernels need 7.5 or later",
           std::string_view(device.name), device.major, device.minor);
    }
    return fmt::format("{}, {} MiB, cuDNN {}", std::string_view(device.name),
                       device.totalGlobalMem >> 20, cudnnGetVersion());
  }

  std::optional<std::string> decline(const Graph& graph,
                                     const Operation& operation) const override {
    if (find_operator(operation) == nullptr) {
      return describe_missing_operator(operation);
    }
    if (operation.is_break) {
      return operation.type + ", whose shapes follow from data";
    }
    if (follows_shapes(graph, operation)) {
      return std::nullopt;
    }
    const Graph alone = graph_of_one(graph, operation);
    for (const Fact& fact : alone.facts) {
      if (!is_supported(fact.type)) {
        return fmt::format(
            "{} on {}", operation.type,
            fact.type == ElementType::Undefined ? "an unknown type" : name_of(fact.type));
      }
    }
    return has_kernel(alone) ? std::nullopt
                             : std::optional(operation.type + ", for which it has no kernel");
  }

  std::vector<FusionGroup> fusion_groups(const Graph& graph, const Facts& typical) const override {
    std::vector<FusionGroup> groups;
    for (const Match& match : match_kernels(graph)) {
      const double flops = flops_of(graph, match.operations, typical);
      groups.push_back({match.operations, seconds_per_kernel + flops / flops_per_second});
    }
    for (const OperationIndex index : graph.operations.indices()) {
      if (follows_shapes(graph, graph.operations[index])) {
        groups.push_back({{index}});
      }
    }
    return groups;
  }

  std::shared_ptr<const Program> compile(Graph graph, const std::vector<PortUse>& outputs,
                                         const Tuning& tuning) const override {
    start();
    return compile_program(std::move(graph), outputs, tuning.precision, device_);
  }

 private:
  std::string name_;
  int device_;
};

std::shared_ptr<const Backend> make_backend(const BackendName& name) {
  return std::make_shared<CudaBackend>(name);
}

std::vector<std::string> variants() {
  int count = 0;
  std::vector<std::string> names(cudaGetDeviceCount(&count) == cudaSuccess ? count : 0);
  for (std::size_t device = 0; device < names.size(); ++device) {
    names[device] = fmt::format(":{}", device);
  }
  return names;
}

}  // namespace
}  // namespace stagewise::cuda

const stagewise::Plugin* stagewise_plugin() {
  static constexpr stagewise::Plugin plugin{STAGEWISE_VERSION, stagewise::cuda::make_backend,
                                            stagewise::cuda::variants};
  return &plugin;
}
