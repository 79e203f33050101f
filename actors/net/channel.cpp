#include "actors/net/channel.hpp"

#include <algorithm>
#include <cstring>

#include "graph/base/error.hpp"
#include "graph/base/limits.hpp"
#include "graph/tensor/memory.hpp"

namespace stagewise::cluster {
namespace {

using Bytes = std::span<const std::byte>;

template <typename T>
std::span<std::byte> bytes_of(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

void append(std::vector<char>& out, Bytes bytes) {
  const auto* const first = reinterpret_cast<const char*>(bytes.data());
  out.insert(out.end(), first, first + bytes.size());
}

/// Moves bytes from `source` into `target` after the `filled` that it has. True once it is full,
/// and then `filled` starts again.
bool fill(std::span<std::byte> target, std::size_t& filled, Bytes& source) {
  const std::size_t count = std::min(target.size() - filled, source.size());
  std::copy_n(source.data(), count, target.data() + filled);
  source = source.subspan(count);
  filled = filled + count < target.size() ? filled + count : 0;
  return filled == 0 && (count > 0 || target.empty());
}

}  // namespace

Channel::Channel(bool speaks_first, VersionRange spoken)
    : spoken_(spoken), owes_greeting_(speaks_first), speaks_first_(speaks_first) {}

void Channel::send(Payload payload, Urgency urgency, int priority) {
  const auto is_urgent = [](const Outgoing& other) { return other.urgency == Urgency::Urgent; };
  const auto is_passed = [&](const Outgoing& other) {
    return urgency == Urgency::Disposable && other.urgency == Urgency::Disposable &&
           other.priority < priority;
  };
  const auto place = urgency == Urgency::Urgent
                         ? std::ranges::find_if_not(queue_, is_urgent)
                         : std::find_if_not(queue_.rbegin(), queue_.rend(), is_passed).base();
  queue_.insert(place, {std::move(payload), urgency, priority});
}

void Channel::discard() {
  std::erase_if(queue_, [](const Outgoing& entry) { return entry.urgency == Urgency::Disposable; });
}

void Channel::write(std::vector<char>& out) {
  if (std::exchange(owes_greeting_, false)) {
    Greeting greeting{.versions = spoken_};
    append(out, bytes_of(greeting));
  }
  const bool has_chunk = credit_ > 0 && !(sending_.empty() && queue_.empty());
  if (is_open() && (has_chunk || owed_credit_ >= window / 4 || is_beat_due_)) {
    const std::size_t head = out.size();
    out.resize(head + sizeof(Frame));
    write_chunk(out, std::min(chunk, credit_));
    const Frame frame{static_cast<std::uint32_t>(out.size() - head - sizeof(Frame)),
                      static_cast<std::uint32_t>(std::exchange(owed_credit_, 0))};
    std::memcpy(&out[head], &frame, sizeof frame);
    credit_ -= frame.size;
    is_beat_due_ = false;
  }
}

void Channel::write_chunk(std::vector<char>& out, std::size_t most) {
  while (most > 0 && !(sending_.empty() && queue_.empty())) {
    if (sending_.empty()) {
      sending_ = std::move(queue_.front().payload);
      queue_.pop_front();
    }
    const Bytes blob = sending_[blob_].bytes;
    Label label{};
    label.size = blob.size();
    label.is_last = blob_ + 1 == sending_.size() ? 1 : 0;
    const Bytes rest = offset_ < sizeof label ? bytes_of(label).subspan(offset_)
                                              : blob.subspan(offset_ - sizeof label);
    const std::size_t count = std::min(most, rest.size());
    append(out, rest.first(count));
    most -= count;
    offset_ += count;
    if (offset_ == sizeof label + blob.size()) {
      offset_ = 0;
      blob_ = (blob_ + 1) % sending_.size();
      sending_.resize(blob_ == 0 ? 0 : sending_.size());
    }
  }
}

std::vector<Payload> Channel::read(Bytes bytes) {
  std::vector<Payload> payloads;
  while (!bytes.empty()) {
    if (expects_ == Part::Greeting) {
      read_greeting(bytes);
    } else if (expects_ == Part::Frame) {
      read_frame(bytes);
    } else {
      const std::size_t count = std::min(frame_left_, bytes.size());
      read_chunk(std::exchange(bytes, bytes.subspan(count)).first(count), payloads);
      owed_credit_ += count;
      frame_left_ -= count;
      expects_ = frame_left_ > 0 ? Part::Chunk : Part::Frame;
    }
  }
  return payloads;
}

void Channel::read_greeting(Bytes& bytes) {
  const bool is_whole = fill(bytes_of(greeting_), head_filled_, bytes);
  if (greeting_.name != Greeting().name) {
    fail("it does not speak Stagewise's protocol");
  }
  const VersionRange& theirs = greeting_.versions;
  // The greeting of an early release ends after its one version.
  const bool is_early = head_filled_ >= sizeof greeting_ - sizeof theirs.oldest &&
                        theirs.newest < first_lasting_version;
  if (!is_whole && !is_early) {
    return;
  }
  owes_greeting_ = !speaks_first_;
  if (theirs.newest < spoken_.oldest) {
    fail("it speaks version {} of the protocol, and this program needs at least {}; upgrade it",
         theirs.newest, spoken_.oldest);
  }
  if (theirs.oldest > spoken_.newest) {
    fail(
        "it needs at least version {} of the protocol, and this program speaks {}; upgrade this "
        "one",
        theirs.oldest, spoken_.newest);
  }
  expects_ = Part::Frame;
}

void Channel::read_frame(Bytes& bytes) {
  if (fill(bytes_of(frame_), head_filled_, bytes)) {
    if (frame_.size > chunk || frame_.credit > window - credit_) {
      fail("it sent a malformed frame");
    }
    credit_ += frame_.credit;
    frame_left_ = frame_.size;
    expects_ = frame_left_ > 0 ? Part::Chunk : Part::Frame;
  }
}

void Channel::read_chunk(Bytes bytes, std::vector<Payload>& payloads) {
  while (!bytes.empty()) {
    if (!filling_ && fill(bytes_of(label_), blob_filled_, bytes)) {
      const std::size_t size = label_.size;
      if (size > limits::tensor_bytes) {
        fail("it sent a blob of {} bytes, which is more than a tensor may have", size);
      }
      // Large blobs are mapped, so a size that is only claimed takes no memory.
      const std::shared_ptr<std::byte> memory = allocate_bytes(size);
      filling_ = {memory.get(), size};
      receiving_.push_back({memory, *filling_});
    }
    if (filling_ && (!bytes.empty() || filling_->empty()) && fill(*filling_, blob_filled_, bytes)) {
      filling_.reset();
      if (label_.is_last != 0) {
        payloads.push_back(std::exchange(receiving_, {}));
      }
    }
  }
}

}  // namespace stagewise::cluster
