#pragma once

#include "libpipeline/serve/transport/traffic.hpp"

/// HTTP and gRPC as they go over one connection, apart from its socket and its thread.
namespace stagewise::serve {

/// Tells a client that is slow from one that has a lot to send or to read. Bytes buy it time, but
/// it can never save up more than one timeout.
class Pace {
 public:
  explicit Pace(Clock::duration timeout) : timeout_(timeout) {}

  /// The clock runs from the first call until `stop`.
  void advance(std::size_t bytes) {
    const Clock::time_point latest = Clock::now() + timeout_;
    const auto bought = std::chrono::microseconds(bytes * 1'000'000 / least_bytes_a_second);
    deadline_ = deadline_ ? std::min(*deadline_ + bought, latest) : latest;
  }
  void stop() { deadline_.reset(); }

  bool is_late(Clock::time_point now) const { return deadline_ && now > *deadline_; }

 private:
  Clock::duration timeout_;
  std::optional<Clock::time_point> deadline_;
};

/// Turns a client's bytes into exchanges, and their answers into bytes. One thread makes all calls,
/// and none throws. Destroying it hangs up on its exchanges.
class Protocol : NonCopyable {
 public:
  struct Context {
    Handler& handler;
    Traffic& traffic;
    /// Runs work on that thread, after which there may be output.
    Post post;
    std::string peer = {};
    /// The server has too many connections, so this one is only told that.
    bool is_surplus = false;

    /// Gives a head that has just come its id, and throws unless its body is to be read.
    void screen(Head& head) const;
    [[nodiscard]] Refusal too_slow() const;
    /// Whether a connection that has had no request since then is to be closed.
    bool has_idled(Clock::time_point since, Clock::time_point now) const;
  };

  virtual ~Protocol() = default;

  virtual bool wants_input() const = 0;
  virtual void receive(std::string_view bytes) = 0;
  /// The client sends no more.
  virtual void end_input() = 0;

  /// The next bytes to send, if any. Ask again only once they have gone.
  virtual std::string take_output() = 0;
  /// The connection is to be closed after the output so far.
  virtual bool has_ended() const = 0;

  /// Call it a few times a second. It gives up on clients that are slow or idle, and winds the
  /// connection down if the server drains.
  virtual void tick(Clock::time_point now) = 0;
};

std::unique_ptr<Protocol> make_http(Protocol::Context context);
std::unique_ptr<Protocol> make_grpc(Protocol::Context context);

}  // namespace stagewise::serve
