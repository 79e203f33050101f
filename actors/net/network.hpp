#pragma once

#include <chrono>
#include <functional>

#include "actors/net/address.hpp"
#include "actors/net/channel.hpp"
#include "actors/net/keys.hpp"
#include "graph/base/non_copyable.hpp"

/// The links between machines, for coordinators and workers.
namespace stagewise::cluster {

/// A connection. Numbers are never used again, and 0 is none.
using LinkId = std::uint64_t;

/// They are called on the network's thread, and must only pass word on.
struct LinkHandlers {
  /// If it throws, the link is closed for that reason.
  std::function<void(LinkId, Payload)> receive;
  /// At most once, and not after `Network::close`. A link that never opened also ends here.
  std::function<void(LinkId, std::string reason)> close;
  /// Before any payload, with the version of the protocol that the ends agreed on. May be empty.
  std::function<void(LinkId, std::uint32_t version)> open = {};
};

/// Channels over CAF's sockets, with mutual TLS if there are keys. Any thread may use it, and no
/// call waits. Handlers may be called while it is being destroyed, and must not use it then. None
/// is called afterwards.
class Network : NonCopyable {
 public:
  using Duration = std::chrono::milliseconds;
  /// How often each end of a link shows that it is alive.
  static constexpr Duration heartbeat{100};

  /// The one that all of this process's coordinators with those keys use, while any does.
  static std::shared_ptr<Network> shared(const std::optional<Keys>& keys);

  explicit Network(std::optional<Keys> keys);
  /// Also accepts links. Throws if it cannot, or if the address needs keys.
  Network(std::optional<Keys> keys, const Address& listen, LinkHandlers accepted);
  ~Network();

  /// The one that it listens on.
  std::uint16_t port() const;

  /// The link is closed when nothing has come over it for `silence`.
  LinkId dial(const Address& address, Duration silence, LinkHandlers handlers);
  void set_silence(LinkId link, Duration silence);

  /// These do nothing to a link that has been closed.
  void send(LinkId link, Payload payload, Urgency urgency = Urgency::Usual, int priority = 0);
  void discard(LinkId link);
  /// Drops what has not been sent.
  void close(LinkId link);

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;
};

/// Throws unless there are keys or the address is a loopback one.
void require_safe(const Address& address, bool has_keys);

}  // namespace stagewise::cluster
