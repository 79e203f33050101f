#include "libpipeline/serve/transport/connection.hpp"

#include "actors/net/address.hpp"
#include "libpipeline/serve/base/log.hpp"

namespace stagewise::serve {

using boost::system::error_code;

Connection::Connection(Socket socket, boost::asio::ssl::context* tls, Traffic& traffic)
    : socket_(std::move(socket)),
      traffic_(traffic),
      is_surplus_(++traffic.connections > traffic.limits().connections),
      pace_(traffic.limits().client_timeout * reading_allowance) {
  ++traffic.sockets;
  if (tls != nullptr) {
    tls_.emplace(socket_, *tls);
  }
}

void Connection::start(Scheme scheme, Handler& handler, const Post& post) {
  error_code ignored;
  std::ignore = socket_.set_option(boost::asio::ip::tcp::no_delay(true), ignored);
  std::ignore = socket_.set_option(Socket::keep_alive(true), ignored);
  const auto client = socket_.remote_endpoint(ignored);
  const auto post_and_pump = [post, weak = weak_from_this()](std::function<void()> work) {
    post([weak, work = std::move(work)] {
      work();
      if (const auto self = weak.lock()) {
        self->pump();
      }
    });
  };
  const Protocol::Context context{
      handler, traffic_, post_and_pump,
      cluster::Address{client.address().to_string(), client.port()}.text(), is_surplus_};
  const auto begin = [self = shared_from_this(), context, scheme](const error_code& error) {
    if (error) {
      log(Level::Info, "the TLS handshake failed",
          {{"client", context.peer}, {"error", error.message()}});
      self->close();
    } else if (self->socket_.is_open()) {
      self->deadline_.reset();
      self->protocol_ = scheme == Scheme::Http ? make_http(context) : make_grpc(context);
      self->pump();
    }
  };
  if (tls_) {
    deadline_ = Clock::now() + traffic_.limits().client_timeout;
    tls_->async_handshake(boost::asio::ssl::stream_base::server, begin);
  } else {
    begin({});
  }
}

bool Connection::tick(Clock::time_point now) {
  if (pace_.is_late(now) || (deadline_ && now > *deadline_)) {
    close();
  } else if (protocol_) {
    protocol_->tick(now);
    pump();
  }
  return socket_.is_open();
}

void Connection::close() {
  end_protocol();
  traffic_.sockets -= socket_.is_open() ? 1 : 0;
  error_code ignored;
  std::ignore = socket_.close(ignored);
}

void Connection::end_protocol() {
  protocol_.reset();
  traffic_.connections -= std::exchange(is_counted_, false) ? 1 : 0;
}

void Connection::pump() {
  if (!protocol_) {
    return;
  }
  if (output_.bytes.empty()) {
    output_.bytes = protocol_->take_output();
    if (!output_.bytes.empty()) {
      output_.charge = traffic_.charge(std::ssize(output_.bytes));
      pace_.advance(0);
      write();
    } else if (protocol_->has_ended()) {
      linger();
      return;
    }
  }
  if (protocol_->wants_input()) {
    read();
  }
}

void Connection::read() {
  if (has_input_ended_ || std::exchange(is_reading_, true)) {
    return;
  }
  const auto take = [this, self = shared_from_this()](const error_code& error, std::size_t size) {
    is_reading_ = false;
    has_input_ended_ = error.failed();
    if (protocol_) {
      error ? protocol_->end_input() : protocol_->receive({input_->data(), size});
      pump();
    } else {
      error ? close() : read();
    }
  };
  const auto room = boost::asio::buffer(*input_);
  tls_ ? tls_->async_read_some(room, take) : socket_.async_read_some(room, take);
}

void Connection::write() {
  const auto go_on = [this, self = shared_from_this()](const error_code& error, std::size_t size) {
    written_ += size;
    pace_.advance(size);
    if (error) {
      close();
    } else if (written_ < output_.bytes.size()) {
      write();
    } else {
      std::ignore = std::exchange(output_, {});  // Assigning would keep the string's memory.
      written_ = 0;
      pace_.stop();
      pump();
    }
  };
  const auto rest = boost::asio::buffer(std::as_const(output_.bytes)) + written_;
  tls_ ? tls_->async_write_some(rest, go_on) : socket_.async_write_some(rest, go_on);
}

void Connection::linger() {
  end_protocol();
  error_code ignored;
  std::ignore = socket_.shutdown(Socket::shutdown_send, ignored);
  deadline_ = Clock::now() + traffic_.limits().client_timeout;
  has_input_ended_ ? close() : read();
}

}  // namespace stagewise::serve
