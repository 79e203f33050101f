#include "tests/fuzz/proto_mutator.hpp"

#include <google/protobuf/message.h>

#include <array>
#include <cmath>
#include <cstring>
#include <random>

namespace stagewise::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

struct Place {
  Message* owner;
  const FieldDescriptor* field;
};

class Mutator {
 public:
  Mutator(Message& root, unsigned seed) : random_(seed) { collect(root); }

  void change_one() {
    if (places_.empty()) {
      return;
    }
    const auto [owner, field] = pick(places_);
    const auto& fields = *owner->GetReflection();
    if (!field->is_repeated()) {
      random_() % 8 == 0 ? fields.ClearField(owner, field) : add_or_set(*owner, field);
      return;
    }
    // Each of growing, replacing, shrinking and swapping is made of these steps.
    const unsigned way = random_() % 6;
    if (way < 4) {
      add_or_set(*owner, field);
    }
    const int size = fields.FieldSize(*owner, field);
    fields.SwapElements(owner, field, static_cast<int>(random_() % size), size - 1);
    if (way > 0 && way < 5) {
      fields.RemoveLast(owner, field);
    }
  }

 private:
  void collect(Message& message) {
    const auto& fields = *message.GetReflection();
    std::vector<const FieldDescriptor*> present;
    fields.ListFields(message, &present);
    for (const FieldDescriptor* const field : present) {
      const bool is_message = field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE;
      const bool is_text = field->cpp_type() == FieldDescriptor::CPPTYPE_STRING;
      // Numbers are what the shape rules look at.
      places_.insert(places_.end(), is_message || is_text ? 1 : 4, {&message, field});
      if (!field->is_repeated() && is_message) {
        collect(*fields.MutableMessage(&message, field));
      } else if (!field->is_repeated() && is_text) {
        texts_.push_back(fields.GetString(message, field));
      }
      for (int item = 0;
           is_message && field->is_repeated() && item < fields.FieldSize(message, field); ++item) {
        collect(*fields.MutableRepeatedMessage(&message, field, item));
      }
    }
  }

  template <typename Items>
  Items::value_type pick(const Items& items) {
    return items[random_() % items.size()];
  }

  std::int64_t integer() {
    constexpr auto edges = std::to_array<std::int64_t>(
        {INT64_MIN, INT32_MIN, -1000, 255, 1 << 24, INT32_MAX, 1LL << 32, 1LL << 62, INT64_MAX});
    return random_() % 3 == 0
               ? pick(edges)
               : static_cast<std::int64_t>(random_() % (random_() % 2 == 0 ? 7 : 28)) - 3;
  }

  float real() { return pick(std::array{0.0F, -1.0F, 0.5F, 2.5F, 1e-30F, 1e30F, INFINITY, NAN}); }

  /// Raw data gets one new element, of a guessed type.
  std::string text(const Message& owner, const FieldDescriptor* field) {
    if (field->name() != "raw_data") {
      return pick(texts_);
    }
    std::string bytes = owner.GetReflection()->GetString(owner, field);
    const auto overwrite = [&](auto number) {
      if (const std::size_t count = bytes.size() / sizeof number; count > 0) {
        std::memcpy(&bytes[random_() % count * sizeof number], &number, sizeof number);
      }
    };
    random_() % 3 == 0 ? overwrite(real()) : overwrite(integer());
    return bytes;
  }

  void add_or_set(Message& owner, const FieldDescriptor* field) {
    using Fields = google::protobuf::Reflection;
    const Fields& fields = *owner.GetReflection();
    const auto put = [&](auto add, auto set, auto value) {
      (fields.*(field->is_repeated() ? add : set))(&owner, field, std::move(value));
    };
    switch (field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT64:
        return put(&Fields::AddInt64, &Fields::SetInt64, integer());
      case FieldDescriptor::CPPTYPE_INT32:
        return put(&Fields::AddInt32, &Fields::SetInt32, static_cast<std::int32_t>(integer()));
      case FieldDescriptor::CPPTYPE_FLOAT:
        return put(&Fields::AddFloat, &Fields::SetFloat, real());
      case FieldDescriptor::CPPTYPE_STRING:
        return put(&Fields::AddString, &Fields::SetString, text(owner, field));
      case FieldDescriptor::CPPTYPE_MESSAGE:
        if (field->is_repeated()) {
          const Message& first = fields.GetRepeatedMessage(owner, field, 0);
          fields.AddMessage(&owner, field)->CopyFrom(first);
        }
        return;
      default:
        return;
    }
  }

  std::mt19937 random_;
  std::vector<Place> places_;
  std::vector<std::string> texts_{""};
};

}  // namespace

void mutate(Message& message, unsigned seed) {
  for (unsigned change = 0; change <= seed % 3; ++change) {
    Mutator(message, seed + change).change_one();
  }
}

}  // namespace stagewise::fuzz
