// gRPC, over nghttp2's HTTP/2. A connection has many calls at a time.

#include <nghttp2/nghttp2.h>

#include <array>

#include "libpipeline/serve/transport/grpc_stream.hpp"

namespace stagewise::serve {
namespace {

std::string_view text_of(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

class Grpc : public Protocol {
 public:
  explicit Grpc(Context context) : context_(std::move(context)) {
    nghttp2_session* session = nullptr;
    if (nghttp2_session_server_new(&session, callbacks(), this) != 0) {
      throw std::bad_alloc();
    }
    session_.reset(session);
    // Bytes are counted and refused as they come, so the windows need only be wide enough for
    // speed.
    constexpr std::int32_t window = 16 << 20;
    const std::array<nghttp2_settings_entry, 3> settings{
        {{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, most_calls_a_connection},
         {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, window},
         {NGHTTP2_SETTINGS_MAX_FRAME_SIZE, 1 << 20}}};
    nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, settings.data(), settings.size());
    nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0, window);
  }

  ~Grpc() override {
    for (const auto& [stream, call] : calls_) {
      call->close();
    }
  }

  // A client that does not read must not make the answers pile up.
  bool wants_input() const override {
    return nghttp2_session_get_outbound_queue_size(session_.get()) <= 4 * most_calls_a_connection;
  }

  void receive(std::string_view bytes) override {
    const auto* const first = reinterpret_cast<const std::uint8_t*>(bytes.data());
    is_broken_ = is_broken_ || nghttp2_session_mem_recv(session_.get(), first, bytes.size()) < 0;
  }

  void end_input() override { is_broken_ = true; }

  std::string take_output() override {
    constexpr std::size_t enough = std::size_t{256} << 10;
    std::string output;
    for (ssize_t size = 1; size > 0 && !is_broken_ && output.size() < enough;) {
      const std::uint8_t* bytes = nullptr;
      size = nghttp2_session_mem_send(session_.get(), &bytes);
      is_broken_ = size < 0;
      output += text_of(bytes, std::max<ssize_t>(size, 0));
    }
    return output;
  }

  bool has_ended() const override {
    return is_broken_ || (nghttp2_session_want_read(session_.get()) == 0 &&
                          nghttp2_session_want_write(session_.get()) == 0);
  }

  void tick(Clock::time_point now) override {
    for (const auto& [stream, call] : calls_) {
      is_broken_ = !call->tick(now) || is_broken_;
    }
    const bool is_leaving = context_.is_surplus || context_.traffic.is_draining;
    // A warning comes a tick earlier, so that the calls which were on their way have come by then.
    if (is_leaving && !has_warned_) {
      has_warned_ = nghttp2_submit_shutdown_notice(session_.get()) == 0;
    } else if (is_leaving || (calls_.empty() && context_.has_idled(last_call_, now))) {
      say_goodbye();
    }
  }

 private:
  void say_goodbye() {
    if (!std::exchange(has_said_goodbye_, true)) {
      nghttp2_submit_goaway(session_.get(), NGHTTP2_FLAG_NONE,
                            nghttp2_session_get_last_proc_stream_id(session_.get()),
                            NGHTTP2_NO_ERROR, nullptr, 0);
    }
  }

  static bool opens_call(const nghttp2_frame& frame) {
    return frame.hd.type == NGHTTP2_HEADERS && frame.headers.cat == NGHTTP2_HCAT_REQUEST;
  }

  static bool ends_stream(const nghttp2_frame& frame) {
    return (frame.hd.type == NGHTTP2_HEADERS || frame.hd.type == NGHTTP2_DATA) &&
           (frame.hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
  }

  /// Does nothing for a stream that has no call. No exception may pass through nghttp2.
  static int with_call(void* connection, std::int32_t stream, const auto& work) try {
    Grpc& self = *static_cast<Grpc*>(connection);
    if (const auto found = self.calls_.find(stream); found != self.calls_.end()) {
      work(self, *std::shared_ptr(found->second));
    }
    return 0;
  } catch (...) {
    return NGHTTP2_ERR_CALLBACK_FAILURE;
  }

  static int on_begin_headers(nghttp2_session* session, const nghttp2_frame* frame,
                              void* connection) try {
    Grpc& self = *static_cast<Grpc*>(connection);
    if (const std::int32_t stream = frame->hd.stream_id; opens_call(*frame)) {
      self.calls_.emplace(stream, std::make_shared<GrpcStream>(self.context_, session, stream));
    }
    return 0;
  } catch (...) {
    return NGHTTP2_ERR_CALLBACK_FAILURE;
  }

  static int on_header(nghttp2_session* /*session*/, const nghttp2_frame* frame,
                       const std::uint8_t* name, std::size_t name_size, const std::uint8_t* value,
                       std::size_t value_size, std::uint8_t /*flags*/, void* connection) {
    return with_call(connection, frame->hd.stream_id, [&](Grpc&, GrpcStream& call) {
      if (opens_call(*frame)) {
        call.add_header(text_of(name, name_size), text_of(value, value_size));
      }
    });
  }

  static int on_data(nghttp2_session* /*session*/, std::uint8_t /*flags*/, std::int32_t stream,
                     const std::uint8_t* bytes, std::size_t size, void* connection) {
    return with_call(connection, stream,
                     [&](Grpc&, GrpcStream& call) { call.receive(text_of(bytes, size)); });
  }

  static int on_received(nghttp2_session* /*session*/, const nghttp2_frame* frame,
                         void* connection) {
    return with_call(connection, frame->hd.stream_id, [&](Grpc&, GrpcStream& call) {
      if (opens_call(*frame)) {
        call.open();
      }
      if (ends_stream(*frame)) {
        call.end_input();
      }
    });
  }

  /// Tells a client that is still sending to a call which has ended that it can stop.
  static int on_sent(nghttp2_session* session, const nghttp2_frame* frame, void* /*connection*/) {
    const std::int32_t stream = frame->hd.stream_id;
    return ends_stream(*frame) && nghttp2_session_get_stream_remote_close(session, stream) == 0
               ? nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, stream, NGHTTP2_NO_ERROR)
               : 0;
  }

  static int on_close(nghttp2_session* /*session*/, std::int32_t stream, std::uint32_t /*error*/,
                      void* connection) {
    return with_call(connection, stream, [&](Grpc& self, GrpcStream& call) {
      self.calls_.erase(stream);
      self.last_call_ = Clock::now();
      call.close();
    });
  }

  static const nghttp2_session_callbacks* callbacks() {
    static const nghttp2_session_callbacks* const shared = [] {
      nghttp2_session_callbacks* made = nullptr;
      if (nghttp2_session_callbacks_new(&made) != 0) {
        throw std::bad_alloc();
      }
      nghttp2_session_callbacks_set_on_begin_headers_callback(made, on_begin_headers);
      nghttp2_session_callbacks_set_on_header_callback(made, on_header);
      nghttp2_session_callbacks_set_on_data_chunk_recv_callback(made, on_data);
      nghttp2_session_callbacks_set_on_frame_recv_callback(made, on_received);
      nghttp2_session_callbacks_set_on_frame_send_callback(made, on_sent);
      nghttp2_session_callbacks_set_on_stream_close_callback(made, on_close);
      return made;
    }();
    return shared;
  }

  Context context_;
  std::unique_ptr<nghttp2_session, void (*)(nghttp2_session*)> session_{nullptr,
                                                                        nghttp2_session_del};
  std::map<std::int32_t, std::shared_ptr<GrpcStream>> calls_;
  Clock::time_point last_call_ = Clock::now();
  bool has_warned_ = false;
  bool has_said_goodbye_ = false;
  bool is_broken_ = false;
};

}  // namespace

std::unique_ptr<Protocol> make_grpc(Protocol::Context context) {
  return std::make_unique<Grpc>(std::move(context));
}

}  // namespace stagewise::serve
