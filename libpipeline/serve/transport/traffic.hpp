#pragma once

#include "libpipeline/serve/base/limits.hpp"
#include "libpipeline/serve/transport/exchange.hpp"

namespace stagewise::serve {

/// What all connections of a server share: the limits, and the counts that go against them or into
/// the metrics. Any thread may use it.
class Traffic : NonCopyable {
 public:
  using Responses = std::map<std::pair<Scheme, Status>, std::uint64_t>;

  explicit Traffic(const Limits& limits) : limits_(limits) {}

  const Limits& limits() const { return limits_; }

  /// Counts bytes that the server has to hold in any case, such as a response's.
  Charge charge(std::int64_t bytes) const;
  std::int64_t buffered_bytes() const { return *buffered_; }

  /// Throws if a body of that size is too large, or if the server has no room for it now.
  void require_room(std::uint64_t body_bytes) const;
  [[noreturn]] void refuse_size() const;
  /// Counts the body as it is now, in place of its earlier charge. Throws likewise.
  void recharge(Body& body) const;
  /// Undoes the body's coding. Throws likewise, as soon as it grows too far.
  void inflate(Body& body) const;

  /// Counts and logs how an exchange has ended.
  void conclude(const Head& head, std::string_view body_id, Status status,
                std::string_view problem);
  Responses responses() const;

  std::atomic<std::size_t> connections = 0;
  /// Also those of the connections that have ended, and wait for their clients to close them.
  std::atomic<std::size_t> sockets = 0;
  /// The server finishes the requests that it has, and then ends.
  std::atomic<bool> is_draining = false;

 private:
  Limits limits_;
  /// Charges may outlast the server.
  std::shared_ptr<std::atomic<std::int64_t>> buffered_ =
      std::make_shared<std::atomic<std::int64_t>>();
  mutable std::mutex mutex_;
  Responses responses_;
};

/// For `Head::id`.
std::string request_id_for(const Head& head);

}  // namespace stagewise::serve
