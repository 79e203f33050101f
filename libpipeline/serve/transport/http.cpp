// HTTP/1.1, with Beast's parser. A connection has one request at a time.

#include <utility>  // Asio needs it first under GCC 12.
//
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "graph/base/text.hpp"
#include "libpipeline/report/words.hpp"
#include "libpipeline/serve/transport/compression.hpp"
#include "libpipeline/serve/transport/protocol.hpp"

namespace stagewise::serve {
namespace {

namespace http = boost::beast::http;

std::string_view view_of(boost::beast::string_view text) {
  return {text.data(), text.size()};
}

class Http : public Protocol {
 public:
  explicit Http(Context context) : context_(std::move(context)) {}

  ~Http() override {
    if (current_) {
      conclude(Status::Cancelled, "the client hung up");
    }
  }

  // It reads on while it answers, since only that shows when the client hangs up.
  bool wants_input() const override { return unparsed_.size() <= most_header_bytes; }

  void receive(std::string_view bytes) override {
    if (is_answering() || !unparsed_.empty()) {
      unparsed_ += bytes;
      parse_unparsed();
    } else {
      unparsed_ = bytes.substr(parse(bytes));
    }
    if (parser_) {
      pace_.advance(bytes.size());
    }
  }

  // A client that has only closed its own side still gets any answer that is ready in time.
  void end_input() override {
    keeps_alive_ = false;
    if (current_) {
      current_->cancel();
    } else {
      has_ended_ = true;
    }
  }

  std::string take_output() override {
    parse_unparsed();
    return std::exchange(output_, {});
  }

  bool has_ended() const override { return has_ended_; }

  void tick(Clock::time_point now) override {
    if (pace_.is_late(now)) {
      refuse_unread(context_.too_slow());
    } else if (!parser_ && !current_ && context_.has_idled(last_answer_, now)) {
      has_ended_ = true;
    }
  }

 private:
  /// Passes each call on to the connection's thread, for as long as the connection awaits it.
  class Request : public HttpExchange {
   public:
    Request(Head head, Http& http)
        : HttpExchange(std::move(head), http.context_.post), http_(&http) {}

    void respond(HttpResponse response) override {
      tell([response = std::move(response)](Http& http) { http.respond(response, ""); });
    }
    void send_events(std::string events, bool is_last) override {
      tell([events = std::move(events), is_last](Http& http) { http.stream(events, is_last); });
    }
    void refuse(const Refusal& refusal) override {
      tell([refusal](Http& http) { http.respond(refusal); });
    }

    void cancel() { hang_up_.request_stop(); }

    void conclude(Status status, std::string_view problem) {
      std::exchange(http_, nullptr)->context_.traffic.conclude(head_, body_id_, status, problem);
      cancel();
    }

   private:
    void tell(std::function<void(Http&)> work) {
      post([this, work = std::move(work)] {
        if (http_ != nullptr) {
          work(*http_);
        }
      });
    }

    Http* http_;
  };

  bool is_answering() const { return current_ || !output_.empty() || has_ended_; }

  void parse_unparsed() {
    if (!is_answering() && !unparsed_.empty()) {
      unparsed_.erase(0, parse(unparsed_));
    }
  }

  /// Stops after one request, and returns how many bytes it has used.
  std::size_t parse(std::string_view bytes) try {
    std::size_t used = 0;
    while (!current_ && used < bytes.size()) {
      if (!parser_ && (bytes[used] == '\r' || bytes[used] == '\n')) {
        ++used;  // Some clients end a body with a line end that they do not count.
        continue;
      }
      const std::optional<std::size_t> more = parse_part(bytes.substr(used));
      if (!more) {
        break;
      }
      used += *more;
    }
    return used;
  } catch (...) {
    refuse_unread(current_refusal());
    return bytes.size();
  }

  /// Nothing if the parser needs more bytes at once.
  std::optional<std::size_t> parse_part(std::string_view bytes) {
    if (!parser_) {
      begin_request();
    }
    const bool had_head = parser_->is_header_done();
    boost::beast::error_code error;
    const std::size_t used = parser_->put(boost::asio::buffer(bytes.data(), bytes.size()), error);
    head_bytes_ += had_head ? 0 : used;
    const bool needs_more = error == http::error::need_more;
    // After the head, the parser needs only a chunk's size or the trailers in one piece.
    if (error == http::error::header_limit ||
        (had_head ? 0 : head_bytes_) + (needs_more ? bytes.size() - used : 0) > most_header_bytes) {
      serve::refuse(Status::HeaderTooLarge, "the request's headers have more than {}",
                    say_bytes(most_header_bytes));
    }
    if (error == http::error::body_limit) {
      context_.traffic.refuse_size();
    }
    if (error && !needs_more) {
      fail("the request is not valid HTTP/1.1: {}", error.message());
    }
    if (!had_head && parser_->is_header_done()) {
      read_head();
    }
    if (parser_->is_header_done()) {
      read_body();
    }
    return needs_more && used == 0 ? std::nullopt : std::optional(used);
  }

  void begin_request() {
    parser_.emplace();
    parser_->header_limit(most_header_bytes);
    parser_->body_limit(std::numeric_limits<std::uint64_t>::max());  // Until the head is read.
    head_ = {.peer = context_.peer};
    head_bytes_ = 0;
    wants_body_ = true;
    pace_.advance(0);
  }

  void read_head() {
    const auto& message = parser_->get();
    const std::string_view target = view_of(message.target());
    wants_body_ = message.method() != http::verb::head;
    head_.method = wants_body_ ? view_of(message.method_string()) : "GET";
    head_.path = target.substr(0, target.find('?'));
    for (const auto& field : message) {
      head_.add_header(view_of(field.name_string()), view_of(field.value()));
    }
    keeps_alive_ = parser_->keep_alive();
    takes_chunks_ = message.version() >= 11;
    context_.screen(head_);
    if (const std::string coding = lower_case(head_.header("transfer-encoding"));
        !coding.empty() && coding != "chunked") {
      fail("the transfer encoding {} is not chunked", quote(coding));
    }
    body_ = {.coding = std::string(head_.header("content-encoding"))};
    coding_named(body_.coding);
    context_.traffic.require_room(parser_->content_length().value_or(0));
    parser_->body_limit(context_.traffic.limits().body_bytes);
    if (takes_chunks_ && lower_case(head_.header("expect")) == "100-continue") {
      output_ += "HTTP/1.1 100 Continue\r\n\r\n";
    }
  }

  void read_body() {
    // The parser fills a string of its own, which is lent here to be counted.
    std::string& filled = parser_->get().body();
    body_.bytes.swap(filled);
    context_.traffic.recharge(body_);
    if (!parser_->is_done()) {
      body_.bytes.swap(filled);
      return;
    }
    begin_answer();
    current_->attempt([this] { context_.handler.serve(current_, std::exchange(body_, {})); });
  }

  void begin_answer() {
    parser_.reset();
    pace_.stop();
    current_ = std::make_shared<Request>(std::move(head_), *this);
  }

  /// Where the next request would begin is not known, so the connection ends.
  void refuse_unread(const Refusal& refusal) {
    head_.id = head_.id.empty() ? request_id_for(head_) : head_.id;
    keeps_alive_ = false;
    body_ = {};
    begin_answer();
    respond(refusal);
  }

  void write_head(const HttpResponse& response, std::string_view framing) {
    const int status = number_of(response.status);
    keeps_alive_ = keeps_alive_ && !context_.traffic.is_draining;
    output_ += fmt::format(
        "HTTP/1.1 {} {}\r\nContent-Type: {}\r\nX-Content-Type-Options: nosniff\r\n"
        "X-Request-Id: {}\r\nConnection: {}\r\n{}",
        status, view_of(http::obsolete_reason(http::int_to_status(status))), response.type,
        current_->head().id, keeps_alive_ ? "keep-alive" : "close", framing);
    for (const auto& [name, value] : response.headers) {
      output_ += fmt::format("{}: {}\r\n", name, value);
    }
    output_ += "\r\n";
  }

  void respond(const HttpResponse& response, std::string_view problem) {
    write_head(response, fmt::format("Content-Length: {}\r\n", response.body.size()));
    output_ += wants_body_ ? response.body : std::string_view();
    conclude(response.status, problem);
  }

  void respond(const Refusal& refusal) {
    HttpResponse response{refusal.status(), context_.handler.explain(current_->head(), refusal)};
    if (is_streaming_) {
      stream(fmt::format("data: {}\n\n", response.body), true, &refusal);
      return;
    }
    if (invites_retry(refusal.status())) {
      response.headers.emplace_back("Retry-After", "1");
    } else if (refusal.status() == Status::Unauthenticated) {
      response.headers.emplace_back("WWW-Authenticate", R"(Basic realm="Stagewise", Bearer)");
    } else if (refusal.status() == Status::WrongMethod) {
      response.headers.emplace_back("Allow", current_->head().method == "GET" ? "POST" : "GET");
    }
    respond(response, refusal.what());
  }

  void stream(std::string_view events, bool is_last, const Refusal* refusal = nullptr) {
    if (!std::exchange(is_streaming_, true)) {
      keeps_alive_ = keeps_alive_ && takes_chunks_;
      write_head({.type = "text/event-stream",
                  .headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}}},
                 takes_chunks_ ? "Transfer-Encoding: chunked\r\n" : "");
    }
    if (!events.empty()) {
      output_ += takes_chunks_ ? fmt::format("{:x}\r\n{}\r\n", events.size(), events) : events;
    }
    if (is_last) {
      output_ += takes_chunks_ ? "0\r\n\r\n" : "";
      conclude(refusal != nullptr ? refusal->status() : Status::Ok,
               refusal != nullptr ? refusal->what() : "");
    }
  }

  void conclude(Status status, std::string_view problem) {
    std::exchange(current_, nullptr)->conclude(status, problem);
    is_streaming_ = false;
    has_ended_ = !keeps_alive_;
    last_answer_ = Clock::now();
  }

  Context context_;
  std::string unparsed_;
  std::string output_;
  bool has_ended_ = false;
  Clock::time_point last_answer_ = Clock::now();

  // The request that is being read.
  std::optional<http::request_parser<http::string_body>> parser_;
  Head head_;
  std::size_t head_bytes_ = 0;
  Body body_;
  Pace pace_{context_.traffic.limits().client_timeout};

  // The request that is being answered.
  std::shared_ptr<Request> current_;
  bool keeps_alive_ = false;
  bool wants_body_ = true;
  bool takes_chunks_ = true;
  bool is_streaming_ = false;
};

}  // namespace

std::unique_ptr<Protocol> make_http(Protocol::Context context) {
  return std::make_unique<Http>(std::move(context));
}

}  // namespace stagewise::serve
