// An inference over HTTP: JSON, and after it the tensors that are binary.

#include "libpipeline/io/scalars.hpp"
#include "libpipeline/serve/base/json_writer.hpp"
#include "libpipeline/serve/kserve/infer.hpp"
#include "libpipeline/serve/kserve/routes.hpp"
#include "libpipeline/serve/kserve/tensors.hpp"
#include "libpipeline/serve/transport/compression.hpp"

namespace stagewise::serve::kserve {
namespace {

constexpr std::string_view json_size_header = "Inference-Header-Content-Length";

/// Which outputs the client wants as binary.
struct Encodings {
  bool is_binary(const std::string& output) const {
    const auto found = by_output.find(output);
    return found != by_output.end() ? found->second : is_usually_binary;
  }

  bool is_usually_binary = false;
  std::map<std::string, bool> by_output;
};

/// Nothing if the whole body is JSON.
std::optional<std::size_t> json_size_in(const Head& head) {
  const std::string_view text = head.header("inference-header-content-length");
  if (text.empty()) {
    return std::nullopt;
  }
  return with_context([] { return fmt::format("{}: ", json_size_header); },
                      [&] { return static_cast<std::size_t>(io::parse_integer(text)); });
}

Shape shape_in(Fields& input) {
  const Json& sizes = input.required("shape");
  const auto is_size = [](const Json& size) {
    return size.is_number_integer() && size.get<std::int64_t>() >= 0;
  };
  if (!sizes.is_array() || !std::all_of(sizes.begin(), sizes.end(), is_size)) {
    input.refuse("shape", "must be a list of whole numbers that are not negative");
  }
  return sizes.get<Shape>();
}

/// Takes a binary tensor from the front of `binary`.
Tensor read_input(Fields& input, const TensorJson& document, std::string_view& binary) {
  const ElementType type = type_called(input.required_text("datatype"));
  const Shape shape = shape_in(input);
  const auto size = input.object("parameters").integer("binary_data_size", 0);
  if (!size) {
    checked_count(type, shape);
    return document.read_tensor(input.required("data"), type, shape);
  }
  if (input.find("data") != nullptr) {
    fail("it has both data and a binary_data_size");
  }
  if (*size > std::ssize(binary)) {
    fail("its binary_data_size is {}, but only {} bytes are left after the {} of JSON", *size,
         binary.size(), json_size_header);
  }
  return read_raw(std::exchange(binary, binary.substr(*size)).substr(0, *size), type, shape);
}

void read_request(std::string_view body, std::size_t json_size, InferRequest& request,
                  Encodings& encodings) {
  if (json_size > body.size() || (json_size == 0 && !body.empty())) {
    fail("the {} must be from 1 to the body's {} bytes", json_size_header, body.size());
  }
  const TensorJson document(body.substr(0, json_size));
  std::string_view binary = body.substr(json_size);
  Fields fields(document.json());
  request.id = fields.text("id").value_or("");
  fields.required("inputs");
  for (Fields& input : fields.objects("inputs")) {
    request.add_input(input.required_text("name"), input.object("parameters"),
                      [&] { return read_input(input, document, binary); });
  }
  if (!binary.empty()) {
    fail("the body has {} bytes more than its inputs", binary.size());
  }
  encodings.is_usually_binary =
      fields.object("parameters").flag("binary_data_output").value_or(false);
  for (Fields& output : fields.objects("outputs")) {
    const std::string name = output.required_text("name");
    request.add_output(name, output.object("parameters"));
    if (const auto is_binary = output.object("parameters").flag("binary_data")) {
      encodings.by_output[name] = *is_binary;
    }
  }
  if (const Json* const parameters = fields.find("parameters")) {
    request.parameters = *parameters;
  }
}

HttpResponse write_response(const InferResponse& result, const Encodings& encodings) {
  std::string json = fmt::format(R"({{"model_name":{},"model_version":"{}",)",
                                 io::to_text(result.model), result.version);
  json += result.id.empty() ? "" : fmt::format(R"("id":{},)", io::to_text(result.id));
  json += R"("outputs":[)";
  std::optional<std::string> binary;
  for (const auto& [name, tensor] : result.outputs) {
    json +=
        fmt::format(R"({}{{"name":{},"datatype":"{}","shape":{},)", json.back() == '[' ? "" : ",",
                    io::to_text(name), datatype_of(tensor.type()), io::to_text(tensor.shape()));
    if (encodings.is_binary(name)) {
      const std::size_t before = (binary ? *binary : binary.emplace()).size();
      append_raw(*binary, tensor);
      json += fmt::format(R"("parameters":{{"binary_data_size":{}}})", binary->size() - before);
    } else {
      json += R"("data":)";
      with_context(
          [&name = name] { return fmt::format("output {} needs binary_data: ", quote(name)); },
          [&, &tensor = tensor] { append_elements(json, tensor); });
    }
    json += '}';
  }
  json += "]}";
  if (!binary) {
    return {.body = std::move(json)};
  }
  return {.body = json + *binary,
          .type = "application/octet-stream",
          .headers = {{json_size_header, std::to_string(json.size())}}};
}

void answer(Resources& resources, const std::shared_ptr<HttpExchange>& exchange,
            InferResponse result, const Encodings& encodings) {
  const std::optional<Coding> coding = accepted_coding(exchange->head().header("accept-encoding"));
  const bool is_copied = !coding && std::ranges::all_of(result.outputs, [&](const auto& output) {
    return encodings.is_binary(output.first);
  });
  const std::size_t bytes = result.bytes() / (is_copied ? copying_speedup : 1);
  resources.code(*exchange, bytes, [exchange, coding, encodings, result = std::move(result)] {
    HttpResponse response = write_response(result, encodings);
    if (coding) {
      response.body = compress(response.body, *coding);
      response.headers.emplace_back("Content-Encoding", name_of(*coding));
    }
    exchange->respond(std::move(response));
  });
}

}  // namespace

void infer_http(Resources& resources, const std::shared_ptr<HttpExchange>& exchange,
                const std::string& model, const std::string& version, Body body) {
  const std::optional<std::size_t> json_size = json_size_in(exchange->head());
  const std::size_t size = body.bytes.size();
  const std::size_t work = std::min(json_size.value_or(size), size) + size / copying_speedup;
  resources.decode(*exchange, std::move(body), work, [=, &resources](const Body& whole) {
    InferRequest request{.model = model, .version = version, .arrived = exchange->head().arrived};
    Encodings encodings;
    read_request(whole.bytes, json_size.value_or(whole.bytes.size()), request, encodings);
    exchange->log_as(request.id.substr(0, most_id_bytes));
    infer(resources, *exchange, std::move(request), [=, &resources](InferOutcome outcome) {
      auto* const result = std::get_if<InferResponse>(&outcome);
      result != nullptr ? answer(resources, exchange, std::move(*result), encodings)
                        : exchange->refuse(std::get<Refusal>(outcome));
    });
  });
}

}  // namespace stagewise::serve::kserve
