#include "libpipeline/serve/transport/server.hpp"

#include "libpipeline/serve/transport/connection.hpp"
//
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <list>

#include "actors/threads/compute_pool.hpp"
#include "actors/threads/threads.hpp"
#include "graph/base/mapped_file.hpp"
#include "libpipeline/serve/base/log.hpp"

namespace stagewise::serve {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

/// So many sockets beyond the limit may wait to be told of it, or to be closed by their clients.
/// Any more are closed without a word.
constexpr std::size_t spare_sockets = 1024;

/// One thread, and the connections that it serves.
class EventLoop : NonCopyable {
 public:
  EventLoop() {
    schedule_tick();
    thread_ = start_thread([this] { run(); });
  }

  ~EventLoop() { stop(); }

  asio::io_context& context() { return *context_; }

  /// Once the loop has stopped, work is dropped.
  Post poster() const {
    return [weak = std::weak_ptr(context_)](std::function<void()> work) {
      if (const auto context = weak.lock()) {
        asio::post(*context, std::move(work));
      }
    };
  }

  /// On the loop's thread.
  void adopt(const std::shared_ptr<Connection>& connection) { connections_.push_back(connection); }

  void stop() {
    if (thread_.joinable()) {
      context_->stop();
      thread_.join();
      for (const auto& connection : std::exchange(connections_, {})) {
        connection->close();
      }
    }
  }

 private:
  void run() {
    while (!context_->stopped()) {
      try {
        context_->run();
      } catch (...) {
        log(Level::Error, "a connection failed", {{"error", current_error_message()}});
      }
    }
  }

  void schedule_tick() {
    timer_.expires_after(std::chrono::milliseconds(200));
    timer_.async_wait([this](const error_code&) {
      schedule_tick();
      const Clock::time_point now = Clock::now();
      connections_.remove_if([&](const auto& one) { return !one->tick(now); });
    });
  }

  std::shared_ptr<asio::io_context> context_ = std::make_shared<asio::io_context>(1);
  asio::steady_timer timer_{*context_};
  std::list<std::shared_ptr<Connection>> connections_;
  std::thread thread_;
};

/// gRPC's clients go on only if the handshake names HTTP/2.
int choose_http2(SSL* /*connection*/, const unsigned char** chosen, unsigned char* chosen_size,
                 const unsigned char* offered, unsigned int offered_size, void* /*argument*/) {
  static constexpr std::array<unsigned char, 3> ours{2, 'h', '2'};
  return SSL_select_next_proto(const_cast<unsigned char**>(chosen), chosen_size, ours.data(),
                               ours.size(), offered, offered_size) == OPENSSL_NPN_NEGOTIATED
             ? SSL_TLSEXT_ERR_OK
             : SSL_TLSEXT_ERR_ALERT_FATAL;
}

asio::ssl::context tls_context(const TlsFiles& files, Scheme scheme) {
  asio::ssl::context tls(asio::ssl::context::tls_server);
  SSL_CTX_set_min_proto_version(tls.native_handle(), TLS1_2_VERSION);
  SSL_CTX_set_mode(tls.native_handle(), SSL_MODE_RELEASE_BUFFERS);
  if (scheme == Scheme::Grpc) {
    SSL_CTX_set_alpn_select_cb(tls.native_handle(), choose_http2, nullptr);
  }
  // OpenSSL would otherwise ask for a password on the terminal.
  tls.set_password_callback([](std::size_t, auto) { return std::string(); });
  const auto load = [](const std::filesystem::path& file, std::string_view what, const auto& use) {
    with_context(naming(file), [&] {
      const MappedFile mapped(file);
      error_code error;
      if (use(asio::buffer(mapped.bytes().data(), mapped.bytes().size()), error)) {
        fail("it is not {} in PEM: {}", what, error.message());
      }
    });
  };
  load(files.certificate, "a certificate",
       [&](const auto& text, error_code& error) { return tls.use_certificate_chain(text, error); });
  load(files.key, "the certificate's key, without a password,",
       [&](const auto& text, error_code& error) {
         return tls.use_private_key(text, asio::ssl::context::pem, error);
       });
  if (SSL_CTX_check_private_key(tls.native_handle()) != 1) {
    fail("{}: it is not the certificate's key", printable(files.key.string()));
  }
  return tls;
}

}  // namespace

class Server::Sockets {
 public:
  Sockets(Traffic& traffic, const TlsFiles& tls) : traffic_(traffic) {
    if (!tls.certificate.empty()) {
      for (const Scheme scheme : {Scheme::Http, Scheme::Grpc}) {
        tls_.emplace(scheme, tls_context(tls, scheme));
      }
    }
    // One thread moves the bytes for several cores' worth of even the smallest model.
    while (std::ssize(loops_) < std::clamp(ComputePool::available_cores() / 4, 1, 16)) {
      loops_.emplace_back();
    }
  }

  ~Sockets() { stop(); }

  cluster::Address listen(const cluster::Address& address, Scheme scheme, Handler& handler) try {
    asio::io_context& context = loops_.front().context();
    const tcp::endpoint endpoint =
        *tcp::resolver(context)
             .resolve(address.host, std::to_string(address.port), tcp::resolver::numeric_service)
             .begin();
    const auto port = std::make_shared<Port>(
        Port{tcp::acceptor(context, endpoint), asio::steady_timer(context), scheme, handler});
    cluster::Address bound{address.host, port->acceptor.local_endpoint().port()};
    asio::post(context, [this, port] { accept(*ports_.emplace_back(port)); });
    return bound;
  } catch (const boost::system::system_error& error) {
    fail("cannot listen on {}: {}", address.text(), error.code().message());
  }

  void drain() {
    traffic_.is_draining = true;
    asio::post(loops_.front().context(), [this] {
      for (const auto& port : ports_) {
        port->acceptor.close();
      }
    });
  }

  void stop() {
    for (EventLoop& loop : loops_) {
      loop.stop();
    }
    ports_.clear();
  }

 private:
  struct Port {
    tcp::acceptor acceptor;
    asio::steady_timer pause;
    Scheme scheme;
    Handler& handler;
  };

  void accept(Port& port) {
    EventLoop& loop = loops_[next_loop_++ % loops_.size()];
    port.acceptor.async_accept(
        loop.context(), [this, &port, &loop](const error_code& error, Socket socket) {
          if (error && port.acceptor.is_open()) {
            log(Level::Warning, "cannot accept a connection", {{"error", error.message()}});
            port.pause.expires_after(std::chrono::milliseconds(100));
            port.pause.async_wait([this, &port](const error_code&) { accept(port); });
          } else if (!error) {
            accept(port);
            if (traffic_.sockets < traffic_.limits().connections + spare_sockets) {
              hand_over(std::move(socket), port, loop);
            }
          }
        });
  }

  void hand_over(Socket socket, const Port& port, EventLoop& loop) {
    const auto tls = tls_.find(port.scheme);
    const auto connection = std::make_shared<Connection>(
        std::move(socket), tls != tls_.end() ? &tls->second : nullptr, traffic_);
    asio::post(loop.context(), [connection, &port, &loop] {
      loop.adopt(connection);
      connection->start(port.scheme, port.handler, loop.poster());
    });
  }

  Traffic& traffic_;
  std::map<Scheme, asio::ssl::context> tls_;
  std::deque<EventLoop> loops_;
  // The first loop's thread has these.
  std::vector<std::shared_ptr<Port>> ports_;
  std::size_t next_loop_ = 0;
};

Server::Server(Traffic& traffic, const TlsFiles& tls)
    : sockets_(std::make_unique<Sockets>(traffic, tls)) {}

Server::~Server() = default;

cluster::Address Server::listen(const cluster::Address& address, Scheme scheme, Handler& handler) {
  return sockets_->listen(address, scheme, handler);
}

void Server::drain() {
  sockets_->drain();
}

void Server::stop() {
  sockets_->stop();
}

}  // namespace stagewise::serve
