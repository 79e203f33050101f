// Inferences over gRPC, one to a call or many in a stream.

#include <deque>

#include "graph/tensor/shape.hpp"
#include "graph/tensor/strings.hpp"
#include "libpipeline/serve/base/log.hpp"
#include "libpipeline/serve/kserve/infer.hpp"
#include "libpipeline/serve/kserve/messages.hpp"
#include "libpipeline/serve/kserve/routes.hpp"
#include "libpipeline/serve/kserve/tensors.hpp"

namespace stagewise::serve::kserve {
namespace {

using inference::InferParameter;

Json json_of(const google::protobuf::Map<std::string, InferParameter>& parameters) {
  if (parameters.size() > most_keys_an_object) {
    refuse(Status::TooLarge, "the request has more than {} parameters", most_keys_an_object);
  }
  Json json = Json::object();
  for (const auto& [key, value] : parameters) {
    json[key] = value.has_bool_param()     ? Json(value.bool_param())
                : value.has_int64_param()  ? Json(value.int64_param())
                : value.has_uint64_param() ? Json(value.uint64_param())
                : value.has_double_param() ? Json(value.double_param())
                : value.has_string_param() ? Json(value.string_param())
                                           : Json();
  }
  return json;
}

/// The list in which the specification puts the elements of a `T`.
template <typename T>
const auto& list_for(const inference::InferTensorContents& contents) {
  if constexpr (std::is_same_v<T, bool>) {
    return contents.bool_contents();
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    return contents.int64_contents();
  } else if constexpr (std::is_same_v<T, std::uint64_t>) {
    return contents.uint64_contents();
  } else if constexpr (std::is_same_v<T, double>) {
    return contents.fp64_contents();
  } else if constexpr (std::is_same_v<T, std::string_view>) {
    return contents.bytes_contents();
  } else if constexpr (!std::is_integral_v<T>) {
    return contents.fp32_contents();
  } else if constexpr (std::is_signed_v<T>) {
    return contents.int_contents();
  } else {
    return contents.uint_contents();
  }
}

template <typename T>
Tensor read_contents(const inference::InferTensorContents& contents, const Shape& shape) {
  constexpr ElementType type = element_type_of<T>;
  const auto& list = list_for<T>(contents);
  if (kind_of(type) == NumberKind::Floating && size_of(type) == 2) {
    fail("{} must come in raw_input_contents", datatype_of(type));
  }
  if (const std::int64_t count = checked_count(type, shape); count != list.size()) {
    fail("its contents have {} elements of type {}, but the shape {} has {}", list.size(),
         datatype_of(type), to_string(shape), count);
  }
  if constexpr (type == ElementType::String) {
    return string_tensor(shape, {list.begin(), list.end()});
  } else {
    Tensor tensor = allocate_tensor(type, shape);
    std::ranges::transform(list, tensor.values<T>().begin(), [](auto number) {
      const auto element = static_cast<T>(number);
      if (std::is_integral_v<T> && static_cast<decltype(number)>(element) != number) {
        fail("its contents have {}, which is no {}", number, name_of(element_type_of<T>));
      }
      return element;
    });
    return tensor;
  }
}

InferRequest read_request(const inference::ModelInferRequest& message) {
  InferRequest request{.model = message.model_name(),
                       .version = message.model_version(),
                       .id = message.id(),
                       .parameters = json_of(message.parameters())};
  const int raw_count = message.raw_input_contents_size();
  if (raw_count > 0 && raw_count != message.inputs_size()) {
    fail("there are {} inputs, but {} raw_input_contents", message.inputs_size(), raw_count);
  }
  for (int place = 0; place < message.inputs_size(); ++place) {
    const inference::InferTensor& input = message.inputs(place);
    request.add_input(input.name(), Fields(json_of(input.parameters())), [&] {
      const ElementType type = type_called(input.datatype());
      const Shape shape(input.shape().begin(), input.shape().end());
      if (raw_count > 0 && input.contents().ByteSizeLong() > 0) {
        fail("it has both contents and raw_input_contents");
      }
      return raw_count > 0 ? read_raw(message.raw_input_contents(place), type, shape)
                           : visit_any_type(type, [&]<typename T>() {
                               return read_contents<T>(input.contents(), shape);
                             });
    });
  }
  for (const auto& output : message.outputs()) {
    request.add_output(output.name(), Fields(json_of(output.parameters())));
  }
  return request;
}

inference::ModelInferResponse message_of(const InferResponse& result) {
  // Protobuf cannot write a message of 2 GiB.
  if (result.bytes() > std::size_t{2000} << 20) {
    refuse(Status::TooLarge, "the outputs have {} bytes, which is too many for gRPC",
           result.bytes());
  }
  inference::ModelInferResponse message;
  message.set_model_name(result.model);
  message.set_model_version(result.version);
  message.set_id(result.id);
  for (const auto& [name, tensor] : result.outputs) {
    inference::InferTensor& output = *message.add_outputs();
    output.set_name(name);
    output.set_datatype(std::string(datatype_of(tensor.type())));
    output.mutable_shape()->Add(tensor.shape().begin(), tensor.shape().end());
    append_raw(*message.add_raw_output_contents(), tensor);
  }
  return message;
}

/// The requests of one stream, which are answered in their order. A request that fails gets an
/// error message, and the stream goes on. All of it happens on the connection's thread.
class InferStream : public std::enable_shared_from_this<InferStream> {
 public:
  InferStream(Resources& resources, std::shared_ptr<GrpcCall> call)
      : resources_(resources), call_(std::move(call)) {}

  void receive(Body body) {
    // Even empty requests get answers, which must not pile up for a client that reads none.
    resources_.traffic.require_room(1);
    Slot& slot = slots_.emplace_back(Slot{.charge = resources_.traffic.charge(sizeof(Slot))});
    try {
      resources_.traffic.inflate(body);
      const auto message = parse_message<inference::ModelInferRequest>(body.bytes);
      slot.id = message.id().size() <= most_id_bytes ? message.id() : "";
      InferRequest request = read_request(message);
      request.deadline = call_->deadline();
      infer(resources_, *call_, std::move(request),
            [self = shared_from_this(), &slot](const InferOutcome& outcome) {
              self->answer(slot, outcome);
            });
    } catch (...) {
      answer(slot, current_refusal());
    }
  }

  void end(std::optional<Refusal> reason) {
    has_ended_ = true;
    reason_ = std::move(reason);
    flush();
  }

 private:
  struct Slot {
    std::string id = {};
    std::optional<std::string> response = {};
    Charge charge;
  };

  void answer(Slot& slot, const InferOutcome& outcome) {
    inference::ModelStreamInferResponse message;
    const auto* const refusal = std::get_if<Refusal>(&outcome);
    if (refusal != nullptr) {
      message.set_error_message(refusal->what());
      message.mutable_infer_response()->set_id(slot.id);
    } else {
      *message.mutable_infer_response() = message_of(std::get<InferResponse>(outcome));
    }
    (*message.mutable_infer_response()->mutable_parameters())["triton_final_response"]
        .set_bool_param(true);
    log(refusal != nullptr ? Level::Info : Level::Debug,
        refusal != nullptr ? "refused in a stream" : "answered in a stream",
        {{"request", call_->head().id}, {"id", slot.id}, {"error", message.error_message()}});
    slot.response = message.SerializeAsString();
    slot.charge = resources_.traffic.charge(std::ssize(*slot.response));
    flush();
  }

  void flush() {
    for (; !slots_.empty() && slots_.front().response; slots_.pop_front()) {
      call_->send(std::move(slots_.front().response), false);
    }
    if (has_ended_ && slots_.empty()) {
      reason_ ? call_->refuse(*reason_) : call_->send(std::nullopt, true);
    }
  }

  Resources& resources_;
  std::shared_ptr<GrpcCall> call_;
  std::deque<Slot> slots_;
  bool has_ended_ = false;
  std::optional<Refusal> reason_;
};

void answer_call(Resources& resources, const std::shared_ptr<GrpcCall>& call,
                 InferOutcome outcome) {
  if (auto* const result = std::get_if<InferResponse>(&outcome)) {
    const std::size_t work = result->bytes() / copying_speedup;
    resources.code(*call, work, [call, whole = std::move(*result)] {
      call->send(message_of(whole).SerializeAsString(), true);
    });
  } else {
    call->refuse(std::get<Refusal>(outcome));
  }
}

}  // namespace

GrpcReader open_infer(Resources& resources, const std::shared_ptr<GrpcCall>& call) {
  const auto start = [&resources, call](const Body& body) {
    InferRequest request = read_request(parse_message<inference::ModelInferRequest>(body.bytes));
    request.arrived = call->head().arrived;
    request.deadline = call->deadline();
    call->log_as(request.id.substr(0, most_id_bytes));
    infer(resources, *call, std::move(request),
          std::bind_front(answer_call, std::ref(resources), call));
  };
  return {[&resources, call, start](Body body) {
    const std::size_t work = body.bytes.size() / copying_speedup;
    resources.decode(*call, std::move(body), work, start);
  }};
}

GrpcReader open_stream_infer(Resources& resources, const std::shared_ptr<GrpcCall>& call) {
  const auto stream = std::make_shared<InferStream>(resources, call);
  return {std::bind_front(&InferStream::receive, stream),
          std::bind_front(&InferStream::end, stream)};
}

}  // namespace stagewise::serve::kserve
