#include "libpipeline/serve/kserve/messages.hpp"

#include <google/protobuf/util/json_util.h>
#include <google/protobuf/wire_format_lite.h>

#include "libpipeline/serve/base/limits.hpp"
#include "libpipeline/serve/base/refusal.hpp"

namespace stagewise::serve::kserve {
namespace {

namespace protobuf = google::protobuf;
using Wire = protobuf::internal::WireFormatLite;

/// Two bytes on the wire can become a hundred in memory, so the fields are counted first. A packed
/// list of numbers is one field. What is damaged is left for the parser to refuse.
void count_fields(protobuf::io::CodedInputStream& input, const protobuf::Descriptor& type,
                  std::int64_t& count) {
  while (const std::uint32_t tag = input.ReadTag()) {
    if (++count > most_values) {
      refuse(Status::TooLarge, "the message has more than {} fields", most_values);
    }
    const protobuf::FieldDescriptor* const field =
        type.FindFieldByNumber(Wire::GetTagFieldNumber(tag));
    const Wire::WireType wire_type = Wire::GetTagWireType(tag);
    if (wire_type == Wire::WIRETYPE_START_GROUP) {
      fail("the message has a group, which KServe's never do");
    }
    if (field != nullptr && field->message_type() != nullptr &&
        wire_type == Wire::WIRETYPE_LENGTH_DELIMITED) {
      const auto outer = input.ReadLengthAndPushLimit();
      count_fields(input, *field->message_type(), count);
      input.PopLimit(outer);
    } else if (!Wire::SkipField(&input, tag)) {
      return;
    }
  }
}

}  // namespace

void parse_message(std::string_view bytes, protobuf::Message& message) {
  // Protobuf would write its own line on standard error for a string that is not UTF-8.
  [[maybe_unused]] static auto* const usual_handler = protobuf::SetLogHandler(nullptr);
  const auto size = static_cast<int>(bytes.size());
  protobuf::io::CodedInputStream input(reinterpret_cast<const std::uint8_t*>(bytes.data()), size);
  std::int64_t count = 0;
  count_fields(input, *message.GetDescriptor(), count);
  if (!message.ParseFromArray(bytes.data(), size)) {
    fail(
        "the message is damaged, is not the one that this method takes, or has text that is not "
        "UTF-8");
  }
}

std::string serialise_json(const io::Json& json, protobuf::Message&& message) {
  if (const auto status = protobuf::util::JsonStringToMessage(io::to_text(json), &message);
      !status.ok()) {
    throw Refusal(Status::Internal, status.ToString());
  }
  return message.SerializeAsString();
}

}  // namespace stagewise::serve::kserve
