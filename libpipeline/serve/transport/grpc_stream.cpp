#include "libpipeline/serve/transport/grpc_stream.hpp"

#include <cstring>

#include "libpipeline/report/words.hpp"
#include "libpipeline/serve/transport/compression.hpp"

namespace stagewise::serve {
namespace {

/// nghttp2 copies the texts, and writes to none.
std::vector<nghttp2_nv> fields_of(const Metadata& metadata) {
  const auto bytes_of = [](std::string_view text) {
    return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
  };
  return mapped(metadata, [&](const auto& entry) {
    return nghttp2_nv{bytes_of(entry.first), bytes_of(entry.second), entry.first.size(),
                      entry.second.size(), NGHTTP2_NV_FLAG_NONE};
  });
}

}  // namespace

GrpcStream::GrpcStream(const Protocol::Context& context, nghttp2_session* session,
                       std::int32_t stream)
    : GrpcCall({.scheme = Scheme::Grpc, .peer = context.peer}, context.post),
      context_(context),
      session_(session),
      stream_(stream),
      receiving_(context.traffic.limits().client_timeout),
      sending_(context.traffic.limits().client_timeout * reading_allowance) {
  receiving_.advance(0);
}

void GrpcStream::send(std::optional<std::string> message, bool is_last) {
  post([this, framed = message ? with_prefix(*message) : "", is_last]() mutable {
    queue(std::move(framed), is_last, std::nullopt);
  });
}

void GrpcStream::refuse(const Refusal& refusal) {
  post([this, refusal] { queue("", true, refusal); });
}

void GrpcStream::add_header(std::string_view name, std::string_view value) {
  constexpr std::size_t bytes_of_an_entry = 32;  // As HTTP/2 counts them.
  head_bytes_ += name.size() + value.size() + bytes_of_an_entry;
  if (name == ":path") {
    head_.path = value.substr(0, most_header_bytes);
  } else if (head_bytes_ <= most_header_bytes) {
    head_.add_header(name, value);
  }
}

void GrpcStream::open() try {
  has_head_ = true;
  context_.screen(head_);
  if (head_bytes_ > most_header_bytes) {
    serve::refuse(Status::HeaderTooLarge, "the call's metadata has more than {}",
                  say_bytes(most_header_bytes));
  }
  if (!head_.header("content-type").starts_with("application/grpc")) {
    fail("this port takes only gRPC, whose content type is application/grpc");
  }
  if (const auto timeout = parse_grpc_timeout(head_.header("grpc-timeout"))) {
    deadline_ = head_.arrived + *timeout;
  }
  const std::string coding(head_.header("grpc-encoding"));
  messages_.emplace(context_.traffic, coding_named(coding) ? coding : "");
  reader_ = context_.handler.open(std::static_pointer_cast<GrpcCall>(shared_from_this()));
  if (reader_.on_end) {
    receiving_.stop();
  }
} catch (...) {
  stop_reading(current_refusal());
}

void GrpcStream::receive(std::string_view bytes) try {
  receiving_.advance(bytes.size());
  while (messages_ && !bytes.empty()) {
    if (std::optional<Body> message = messages_->read(bytes)) {
      reader_.on_message(std::move(*message));
      if (!reader_.on_end) {
        stop_reading(std::nullopt);
      }
    }
  }
  if (!messages_ || messages_->is_between_messages()) {
    receiving_.stop();
  }
} catch (...) {
  stop_reading(current_refusal());
}

void GrpcStream::end_input() {
  if (messages_ && (!reader_.on_end || !messages_->is_between_messages())) {
    stop_reading(Refusal(Status::Invalid, "the call ended before its message did"));
  } else {
    stop_reading(std::nullopt);
  }
}

bool GrpcStream::tick(Clock::time_point now) {
  if (receiving_.is_late(now)) {
    if (!has_head_) {
      return false;
    }
    stop_reading(context_.too_slow());
  } else if (context_.traffic.is_draining && reader_.on_end && messages_->is_between_messages()) {
    stop_reading(Refusal(Status::Unavailable, "the server is shutting down"));
  }
  if (sending_.is_late(now)) {
    sending_.stop();
    nghttp2_submit_rst_stream(session_, NGHTTP2_FLAG_NONE, stream_, NGHTTP2_CANCEL);
  }
  return true;
}

void GrpcStream::close() {
  if (!has_sent_status_) {
    outcome_ = Refusal(Status::Cancelled, "the client hung up");
  }
  context_.traffic.conclude(head_, body_id_, outcome_ ? outcome_->status() : Status::Ok,
                            outcome_ ? outcome_->what() : "");
  has_ended_ = true;
  messages_.reset();
  reader_ = {};
  outbox_.clear();
  hang_up_.request_stop();
}

void GrpcStream::stop_reading(const std::optional<Refusal>& reason) {
  messages_.reset();
  receiving_.stop();
  if (const GrpcReader reader = std::exchange(reader_, {}); reader.on_end) {
    reader.on_end(reason);
  } else if (reason) {
    queue("", true, reason);
  }
}

void GrpcStream::queue(std::string framed, bool is_last, const std::optional<Refusal>& refusal) {
  if (has_ended_) {
    return;
  }
  if (!framed.empty()) {
    Charge charge = context_.traffic.charge(std::ssize(framed));
    outbox_.push_back({.bytes = std::move(framed), .charge = std::move(charge)});
    sending_.advance(0);
  }
  has_ended_ = is_last;
  outcome_ = refusal;
  if (std::exchange(has_responded_, true)) {
    nghttp2_session_resume_data(session_, stream_);
    return;
  }
  Metadata metadata{{":status", "200"},
                    {"content-type", "application/grpc"},
                    {"grpc-accept-encoding", "identity,deflate,gzip"},
                    {"x-request-id", head_.id}};
  // Clients retry only a call whose status has come with its first headers.
  has_sent_status_ = is_last && outbox_.empty();
  if (has_sent_status_) {
    std::ranges::move(trailers_for(outcome_), std::back_inserter(metadata));
  }
  const std::vector<nghttp2_nv> fields = fields_of(metadata);
  const nghttp2_data_provider provider{{.ptr = this}, provide};
  nghttp2_submit_response(session_, stream_, fields.data(), fields.size(),
                          has_sent_status_ ? nullptr : &provider);
}

ssize_t GrpcStream::provide(nghttp2_session* /*session*/, std::int32_t /*stream*/,
                            std::uint8_t* room, std::size_t size, std::uint32_t* flags,
                            nghttp2_data_source* source, void* /*connection*/) {
  auto& call = *static_cast<GrpcStream*>(source->ptr);
  const auto filled = static_cast<ssize_t>(call.fill({room, size}));
  if (!call.outbox_.empty() || !call.has_ended_) {
    return filled > 0 ? filled : ssize_t{NGHTTP2_ERR_DEFERRED};
  }
  *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
  const Metadata trailers = trailers_for(call.outcome_);
  nghttp2_submit_trailer(call.session_, call.stream_, fields_of(trailers).data(), trailers.size());
  call.has_sent_status_ = true;
  return filled;
}

std::size_t GrpcStream::fill(std::span<std::uint8_t> room) {
  std::size_t filled = 0;
  while (filled < room.size() && !outbox_.empty()) {
    const std::string& first = outbox_.front().bytes;
    const std::size_t part = std::min(room.size() - filled, first.size() - sent_of_first_);
    std::memcpy(&room[filled], &first[sent_of_first_], part);
    filled += part;
    sent_of_first_ += part;
    if (sent_of_first_ == first.size()) {
      outbox_.pop_front();
      sent_of_first_ = 0;
    }
  }
  outbox_.empty() ? sending_.stop() : sending_.advance(filled);
  return filled;
}

}  // namespace stagewise::serve
