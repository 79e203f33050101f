#pragma once

#include <algorithm>
#include <array>
#include <deque>
#include <optional>

#include "actors/wire/payload.hpp"

/// The framing of messages on a link, which the network drives.
namespace stagewise::cluster {

/// The versions of the protocol that one end speaks. A link uses the newest that both do.
struct VersionRange {
  std::uint32_t newest = 0;
  std::uint32_t oldest = 0;
};

/// Every later release must speak this version too. Those before it were not negotiated.
inline constexpr std::uint32_t first_lasting_version = 7;
/// The newest that this release speaks. docs/protocol.md says how to add one.
inline constexpr std::uint32_t protocol_version = 7;

enum class Urgency : std::uint8_t {
  Usual,
  /// It passes the payloads that have not begun.
  Urgent,
  /// Until it has begun, `discard` may drop it, and a disposable one of a higher priority passes
  /// it.
  Disposable,
};

/// One end of a connection, without a socket: payloads of any size as a stream of bytes.
///
/// After a greeting with the protocol's versions come frames, each with a chunk of the payloads and
/// with credit for the other direction. No more than a window of bytes is ever without credit. An
/// empty frame is a heartbeat.
class Channel {
 public:
  /// It keeps 1 Gbit/s busy over a round trip of 30 ms.
  static constexpr std::size_t window = std::size_t{4} << 20;
  /// It stays in the processor's cache between the copy and the socket.
  static constexpr std::size_t chunk = std::size_t{128} << 10;

  /// The end that has accepted the connection says nothing until it is greeted.
  explicit Channel(bool speaks_first,
                   VersionRange spoken = {protocol_version, first_lasting_version});

  /// Whether both greetings have been exchanged.
  bool is_open() const { return expects_ != Part::Greeting; }
  /// The one that they have agreed on, once it is open.
  std::uint32_t version() const { return std::min(spoken_.newest, greeting_.versions.newest); }

  void send(Payload payload, Urgency urgency = Urgency::Usual, int priority = 0);
  void discard();
  /// Makes the next `write` give at least an empty frame.
  void beat() { is_beat_due_ = true; }
  /// Appends what may go out now, up to a chunk. Even after `read` has thrown, that may be a
  /// greeting.
  void write(std::vector<char>& out);

  /// Gives the payloads that these bytes complete. Throws for another protocol, or if no version
  /// is common to both ends.
  std::vector<Payload> read(std::span<const std::byte> bytes);
  /// How many bytes are certain to follow.
  std::size_t expected() const { return frame_left_; }

 private:
  struct Greeting {
    std::array<char, 12> name{"stagewise\r\n"};
    VersionRange versions;
  };
  struct Frame {
    std::uint32_t size = 0;
    std::uint32_t credit = 0;
  };
  /// Goes before each blob.
  struct Label {
    std::uint64_t size : 63;
    std::uint64_t is_last : 1;
  };
  struct Outgoing {
    Payload payload;
    Urgency urgency;
    int priority;
  };
  enum class Part : std::uint8_t { Greeting, Frame, Chunk };

  /// Appends up to `most` bytes of the payloads.
  void write_chunk(std::vector<char>& out, std::size_t most);
  void read_greeting(std::span<const std::byte>& bytes);
  void read_frame(std::span<const std::byte>& bytes);
  void read_chunk(std::span<const std::byte> bytes, std::vector<Payload>& payloads);

  VersionRange spoken_;
  bool owes_greeting_;
  bool speaks_first_;
  bool is_beat_due_ = false;

  std::deque<Outgoing> queue_;
  /// The payload that has begun, its next blob, and how much has gone of that and its label.
  Payload sending_;
  std::size_t blob_ = 0;
  std::size_t offset_ = 0;
  std::size_t credit_ = window;

  Part expects_ = Part::Greeting;
  Greeting greeting_;
  Frame frame_;
  /// How much there is so far of the greeting or the frame's head.
  std::size_t head_filled_ = 0;
  std::size_t frame_left_ = 0;
  std::size_t owed_credit_ = 0;
  Payload receiving_;
  Label label_{};
  /// Likewise of the label, or after it of the last blob of `receiving_`.
  std::size_t blob_filled_ = 0;
  std::optional<std::span<std::byte>> filling_;
};

}  // namespace stagewise::cluster
