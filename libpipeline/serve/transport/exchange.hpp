#pragma once

#include <map>
#include <stop_token>

#include "actors/request/budget.hpp"
#include "actors/threads/thread_pool.hpp"
#include "graph/base/non_copyable.hpp"
#include "libpipeline/serve/base/refusal.hpp"

/// What the routes see of a client: one HTTP request, or one gRPC call.
namespace stagewise::serve {

enum class Scheme : std::uint8_t { Http, Grpc };

inline bool is_visible_ascii(char letter) {
  return letter > ' ' && letter <= '~';
}

/// All of a request that comes before its body.
struct Head {
  /// Empty if there is none. Names are in lower case.
  std::string_view header(std::string_view name) const;
  /// A repeated header is one list.
  void add_header(std::string_view name, std::string_view value);

  /// The path without its percent-encoding.
  std::string decoded_path() const;
  /// Whether it only asks if the server is live, or ready.
  bool is_probe() const;
  /// Throws a `Refusal` if the request has another.
  void require_method(std::string_view wanted) const;
  [[noreturn]] void refuse_path() const;

  Scheme scheme = Scheme::Http;
  std::string method;
  /// Without the query, and still percent-encoded.
  std::string path;
  std::map<std::string, std::string, std::less<>> headers;
  /// The client's address.
  std::string peer;
  /// The client's `X-Request-Id` if that is short and plain, or else a random one.
  std::string id;
  Clock::time_point arrived = Clock::now();
};

/// An HTTP body or a gRPC message.
struct Body {
  std::string bytes;
  /// Such as "gzip"; empty for none.
  std::string coding = {};
  /// Counts the request against `Limits::buffered_bytes`. Hold it until the request has ended.
  Charge charge = {};
};

/// Any thread may use an exchange, also after its client has gone.
class Exchange : NonCopyable, public std::enable_shared_from_this<Exchange> {
 public:
  Exchange(Head head, Post post) : head_(std::move(head)), post_(std::move(post)) {}
  virtual ~Exchange() = default;

  const Head& head() const { return head_; }
  /// Is stopped when nobody waits for an answer any more.
  std::stop_token hang_up() const { return hang_up_.get_token(); }

  /// Has `work` done on the connection's thread, in the order of these calls. What it throws is
  /// the exchange's refusal.
  void post(std::function<void()> work);
  /// Does `work` at once, and likewise.
  void attempt(const std::function<void()>& work);

  /// Ends the exchange, in its protocol's form for errors.
  virtual void refuse(const Refusal& refusal) = 0;

  /// Adds to the log's line the id that the request's body gives it.
  void log_as(std::string body_id);

 protected:
  Head head_;
  std::string body_id_;
  std::stop_source hang_up_;

 private:
  Post post_;
};

struct HttpResponse {
  Status status = Status::Ok;
  std::string body = {};
  std::string_view type = "application/json";
  /// No text of a client's may be in these.
  std::vector<std::pair<std::string_view, std::string>> headers = {};
};

class HttpExchange : public Exchange {
 public:
  using Exchange::Exchange;

  virtual void respond(HttpResponse response) = 0;
  /// In place of that: sends server-sent events as they come, the last with `is_last`.
  virtual void send_events(std::string events, bool is_last) = 0;
};

class GrpcCall : public Exchange {
 public:
  using Exchange::Exchange;

  /// From the client's `grpc-timeout`.
  std::optional<Clock::time_point> deadline() const { return deadline_; }

  /// After the one with `is_last`, the call has succeeded. It may also end with no message.
  virtual void send(std::optional<std::string> message, bool is_last) = 0;

 protected:
  std::optional<Clock::time_point> deadline_;
};

/// Takes the messages of a call, on its connection's thread. What it throws refuses the call.
struct GrpcReader {
  std::function<void(Body)> on_message;
  /// Only for a call that takes any number of messages: no more will come. Given a reason, the call
  /// is to be refused for it once the messages so far are answered.
  std::function<void(std::optional<Refusal>)> on_end = {};
};

/// What a server serves. Connections call it on their threads, so it must not block. What it throws
/// is the refusal of that request.
class Handler {
 public:
  virtual ~Handler() = default;

  /// Throws for a request whose body is not even to be read.
  virtual void screen(const Head& /*head*/) const {}
  virtual void serve(const std::shared_ptr<HttpExchange>& exchange, Body body) = 0;
  virtual GrpcReader open(const std::shared_ptr<GrpcCall>& call) { call->head().refuse_path(); }
  /// The JSON of an error, in the form that the client of this path expects; by default KServe's.
  virtual std::string explain(const Head& head, const Refusal& refusal) const;
};

}  // namespace stagewise::serve
