#pragma once

namespace google::protobuf {
class Message;
}

namespace stagewise::fuzz {

/// Changes a few fields: numbers to edge cases, texts to others of the message, and lists in
/// length.
void mutate(google::protobuf::Message& message, unsigned seed);

}  // namespace stagewise::fuzz
