#include "libpipeline/backends/ort/session.hpp"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <fstream>

#include "graph/base/at_exit.hpp"
#include "graph/base/error.hpp"
#include "graph/base/limits.hpp"
#include "graph/onnx/writer.hpp"
#include "graph/tensor/strings.hpp"
#include "graph/tensor/tensor.hpp"
#include "libpipeline/backends/ort/provider_defaults.hpp"

namespace stagewise::ort {
namespace {

std::vector<const char*> pointers_to(const std::vector<std::string>& texts) {
  return mapped(texts, &std::string::c_str);
}

Fact fact_of(const OrtTensorTypeAndShapeInfo* info) {
  ONNXTensorElementDataType type{};
  std::size_t rank = 0;
  check(api().GetTensorElementType(info, &type));
  check(api().GetDimensionsCount(info, &rank));
  Shape shape(rank);
  check(api().GetDimensions(info, shape.data(), rank));
  return {element_type_from_code(type), shape};
}

Tensor strings_of(const OrtValue* value, const Shape& shape) {
  Tensor tensor = allocate_tensor(ElementType::String, shape);
  for (std::int64_t at = 0; at < tensor.size(); ++at) {
    std::size_t length = 0;
    check(api().GetStringTensorElementLength(value, at, &length));
    std::string text(length, '\0');
    check(api().GetStringTensorElement(value, length, at, text.data()));
    set_string(tensor, at, std::move(text));
  }
  return tensor;
}

Owned<OrtValue> copy_of_strings(const Tensor& tensor) {
  OrtAllocator* allocator = nullptr;
  check(api().GetAllocatorWithDefaultOptions(&allocator));
  auto value =
      make(api().ReleaseValue, api().CreateTensorAsOrtValue, allocator, tensor.shape().data(),
           tensor.shape().size(), ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  for (std::int64_t at = 0; at < tensor.size(); ++at) {
    char* room = nullptr;
    check(api().GetResizedStringTensorElementBuffer(value.get(), at, strings_in(tensor)[at].size(),
                                                    &room));
    std::ranges::copy(strings_in(tensor)[at], room);
  }
  return value;
}

Tensor tensor_of(Owned<OrtValue> value) {
  const Fact fact = fact_of(
      make(api().ReleaseTensorTypeAndShapeInfo, api().GetTensorTypeAndShape, value.get()).get());
  if (fact.type == ElementType::String) {
    return strings_of(value.get(), *fact.shape);
  }
  void* data = nullptr;
  check(api().GetTensorMutableData(value.get(), &data));
  return make_tensor(fact.type, *fact.shape, data, {.owner = std::move(value)});
}

template <typename Count, typename Name>
std::vector<std::string> names_of(const OrtSession* session, Count count_of, Name name_of) {
  OrtAllocator* allocator = nullptr;
  std::size_t count = 0;
  check(api().GetAllocatorWithDefaultOptions(&allocator));
  check(count_of(session, &count));
  std::vector<std::string> names(count);
  for (std::size_t port = 0; port < count; ++port) {
    char* name = nullptr;
    check(name_of(session, port, allocator, &name));
    names[port] = name;
    check(api().AllocatorFree(allocator, name));
  }
  return names;
}

/// The library takes the weights of bodies from no memory but the model's own, and that is limited
/// to 2 GiB. It maps or reads the files, so they can go once the session is there.
Owned<OrtSession> open_through_files(const Graph& graph, const OrtSessionOptions& options) {
  namespace fs = std::filesystem;
  std::string folder = fs::temp_directory_path() / "stagewise-ort-XXXXXX";
  const auto require = [&](bool succeeded) {
    if (!succeeded) {
      fail("cannot write the weights for ONNX Runtime to {}: {}; TMPDIR can name another place",
           printable(folder), std::generic_category().message(errno));
    }
  };
  require(mkdtemp(folder.data()) != nullptr);
  const AtExit cleanup([&] {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  });
  std::ofstream weights(folder + "/weights", std::ios::binary);
  const auto append = [&](std::span<const std::byte> bytes) {
    require(weights.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes)).good());
  };
  const std::string model = encode_model(
      graph, {.renames_twins = true, .append_weights = append, .weights_file = "weights"});
  const std::string file = folder + "/model.onnx";
  require(weights.flush().good() && (std::ofstream(file, std::ios::binary) << model).flush());
  return make(api().ReleaseSession, api().CreateSession, environment(), file.c_str(), &options);
}

Owned<OrtSession> open_session(Graph graph, const OrtSessionOptions& options) {
  for (const OperandIndex output : graph.outputs) {
    graph.facts[output].shape.reset();  // The library works these out for itself.
  }
  if (needs_weights_file(graph)) {
    return open_through_files(graph, options);
  }
  const std::string model = encode_model(graph, {.renames_twins = true});
  return make(api().ReleaseSession, api().CreateSessionFromArray, environment(), model.data(),
              model.size(), &options);
}

}  // namespace

SessionSettings::SessionSettings(std::map<std::string, std::string> settings)
    : provider_options_(std::move(settings)) {
  if (const auto provider = provider_options_.extract("provider")) {
    provider_ = provider.mapped();
  }
  if (const auto threads = provider_options_.extract("threads")) {
    const std::string& text = threads.mapped();
    const char* const end = text.data() + text.size();
    if (std::from_chars(text.data(), end, threads_).ptr != end || threads_ < 1 ||
        threads_ > limits::threads) {
      fail("threads is {}, but must be from 1 to {}", quote(text), limits::threads);
    }
  }
  if (provider_.empty() && !provider_options_.empty()) {
    fail("the setting {} is for a provider, and none is named",
         quote(provider_options_.begin()->first));
  }
}

Owned<OrtSessionOptions> SessionSettings::options(bool optimises, Precision precision) const {
  environment();
  auto made = make(api().ReleaseSessionOptions, api().CreateSessionOptions);
  // With one thread it has no pool, and runs on the compute thread that calls it.
  check(api().SetIntraOpNumThreads(made.get(), optimises ? threads_ : 1));
  check(api().AddSessionConfigEntry(made.get(), "session.intra_op.allow_spinning", "0"));
  check(api().SetSessionGraphOptimizationLevel(made.get(),
                                               optimises ? ORT_ENABLE_ALL : ORT_DISABLE_ALL));
  if (!provider_.empty()) {
    add_provider(made.get(), precision);
  }
  return made;
}

void SessionSettings::add_provider(OrtSessionOptions* options, Precision precision) const {
  const auto chosen = with_precision(provider_options_, provider_, precision);
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : chosen) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
  const OrtApi& ort = api();
  if (provider_ == "CUDA") {
    const auto own = make(ort.ReleaseCUDAProviderOptions, ort.CreateCUDAProviderOptions);
    check(ort.UpdateCUDAProviderOptions(own.get(), keys.data(), values.data(), keys.size()));
    check(ort.SessionOptionsAppendExecutionProvider_CUDA_V2(options, own.get()));
  } else if (provider_ == "TensorRT") {
    const auto own = make(ort.ReleaseTensorRTProviderOptions, ort.CreateTensorRTProviderOptions);
    check(ort.UpdateTensorRTProviderOptions(own.get(), keys.data(), values.data(), keys.size()));
    check(ort.SessionOptionsAppendExecutionProvider_TensorRT_V2(options, own.get()));
  } else {
    check(ort.SessionOptionsAppendExecutionProvider(options, provider_.c_str(), keys.data(),
                                                    values.data(), keys.size()));
  }
}

Session::Session(const Graph& graph, const OrtSessionOptions& options)
    : session_(open_session(graph, options)),
      host_(make(api().ReleaseMemoryInfo, api().CreateCpuMemoryInfo, OrtDeviceAllocator,
                 OrtMemTypeDefault)),
      inputs_(names_of(session_.get(), api().SessionGetInputCount, api().SessionGetInputName)),
      outputs_(names_of(session_.get(), api().SessionGetOutputCount, api().SessionGetOutputName)) {}

Fact Session::output(std::size_t port) const {
  const auto type =
      make(api().ReleaseTypeInfo, api().SessionGetOutputTypeInfo, session_.get(), port);
  const OrtTensorTypeAndShapeInfo* tensor = nullptr;
  check(api().CastTypeInfoToTensorInfo(type.get(), &tensor));
  if (tensor == nullptr) {
    fail("only tensors come back from ONNX Runtime");
  }
  Fact fact = fact_of(tensor);
  if (fact.shape->empty()) {
    fact.shape.reset();  // The library says the same of a scalar and of an unknown rank.
  }
  return fact;
}

void Session::run(const std::vector<Tensor>& inputs, std::vector<Tensor>& outputs,
                  const OrtRunOptions* options) const {
  std::vector<Owned<OrtValue>> borrowed;
  const auto borrow = [&](const Tensor& tensor) -> OrtValue* {
    if (!tensor) {
      return nullptr;
    }
    if (tensor.type() == ElementType::String) {
      return borrowed.emplace_back(copy_of_strings(tensor)).get();
    }
    borrowed.push_back(make(api().ReleaseValue, api().CreateTensorWithDataAsOrtValue, host_.get(),
                            const_cast<std::byte*>(tensor.bytes().data()), tensor.bytes().size(),
                            tensor.shape().data(), tensor.shape().size(),
                            static_cast<ONNXTensorElementDataType>(tensor.type())));
    return borrowed.back().get();
  };
  std::vector<OrtValue*> given(inputs.size());
  std::vector<OrtValue*> made(outputs.size());
  std::ranges::transform(inputs, given.begin(), borrow);
  std::ranges::transform(outputs, made.begin(), borrow);
  check(api().Run(session_.get(), options, pointers_to(inputs_).data(), given.data(), given.size(),
                  pointers_to(outputs_).data(), made.size(), made.data()));

  std::vector<Owned<OrtValue>> owned;
  owned.reserve(made.size());
  for (std::size_t port = 0; port < made.size(); ++port) {
    owned.emplace_back(outputs[port] ? nullptr : made[port], api().ReleaseValue);
  }
  for (std::size_t port = 0; port < made.size(); ++port) {
    outputs[port] = outputs[port] ? outputs[port] : tensor_of(std::move(owned[port]));
  }
}

}  // namespace stagewise::ort
