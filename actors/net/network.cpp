#include "actors/net/network.hpp"

#include <caf/actor_system_config.hpp>
#include <caf/function_view.hpp>
#include <caf/io/broker.hpp>
#include <caf/io/middleman.hpp>
#include <caf/openssl/manager.hpp>
#include <caf/openssl/middleman_actor.hpp>
#include <caf/send.hpp>
#include <caf/thread_hook.hpp>

#include "actors/net/actor_thread.hpp"
#include "actors/net/tls_errors.hpp"
#include "actors/threads/threads.hpp"
#include "graph/base/error.hpp"
#include "graph/base/non_copyable.hpp"

namespace stagewise::cluster {

/// The broker's own two messages: a function to call, and its heartbeat.
struct BrokerCall {
  std::function<void()> work;
};
struct Tick {};

}  // namespace stagewise::cluster

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(stagewise::cluster::BrokerCall)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(stagewise::cluster::Tick)

namespace stagewise::cluster {
namespace {

using caf::io::connection_handle;

/// Of a link that has been accepted, until its owner says otherwise.
constexpr Network::Duration first_silence{5000};
/// Links that have been accepted and have not greeted. With no descriptor left to read the keys
/// with, CAF would end the process.
constexpr std::size_t most_strangers = 256;
/// CAF clears this much after every read, so it is small unless more is known to be coming.
constexpr std::size_t least_read = 16 << 10;

/// All links of a network. It lives in a broker, on the thread that CAF does its I/O on.
class LinkBroker : public std::enable_shared_from_this<LinkBroker> {
 public:
  LinkBroker(bool has_keys, LinkHandlers accepted)
      : has_keys_(has_keys), accepted_(std::move(accepted)) {}

  LinkId new_id() { return ++last_id_; }

  caf::behavior serve(caf::io::broker& broker) {
    broker_ = &broker;
    broker.set_error_handler([](caf::error&) {});
    set_timer();
    using Names = std::set<std::string>;
    return {
        [](const BrokerCall& call) { call.work(); },
        // The broker may outlive its network, and keeps this alive.
        [self = shared_from_this()](Tick) { self->tick(); },
        [this](const caf::io::new_data_msg& data) { read(by_handle_.at(data.handle), data.buf); },
        [this](const caf::io::new_connection_msg& accepted) { admit(accepted.handle); },
        [this](const caf::io::connection_closed_msg& closed) {
          if (const auto found = by_handle_.find(closed.handle); found != by_handle_.end()) {
            end(found->second, why_closed(links_.at(found->second)));
          }
        },
        [this](const caf::io::data_transferred_msg& sent) { on_sent(sent); },
        [](const caf::io::acceptor_closed_msg&) {},
        // The two that a helper of CAF's sends, with a socket that it has made.
        [this](caf::publish_atom, caf::io::doorman_ptr& door, std::uint16_t,
               const caf::strong_actor_ptr&,
               const Names&) { broker_->add_doorman(std::move(door)); },
        [this](caf::connect_atom, caf::io::scribe_ptr& socket, std::uint16_t) {
          adopt(std::move(socket));
          return caf::make_error(caf::sec::none);
        },
    };
  }

  /// A connect blocks its helper, so each has its own.
  caf::io::middleman_actor new_helper(caf::actor_system& system, const caf::actor& broker) const {
    return has_keys_ ? caf::openssl::make_middleman_actor(system, broker)
                     : caf::io::make_middleman_actor(system, broker);
  }

  void dial(LinkId id, const Address& address, Network::Duration silence, LinkHandlers handlers) {
    links_.emplace(id, Link{Channel(true), std::move(handlers), silence});
    attempt(id, [&] {
      require_safe(address, has_keys_);
      const auto room = make_room_for_threads(1);
      const auto helper = new_helper(broker_->system(), caf::actor_cast<caf::actor>(broker_));
      const caf::actor_id key = helper.id();
      dialling_[key] = id;
      broker_->request(helper, caf::infinite, caf::connect_atom_v, address.host, address.port)
          .then([](const caf::node_id&, const caf::strong_actor_ptr&,
                   const std::set<std::string>&) {},
                [this, key](const caf::error& error) { finish_dial(key, error); });
      broker_->send_exit(helper, caf::exit_reason::kill);
    });
  }

  /// Does `work` to the link if it is still there, and then sends what it can.
  template <typename Work>
  void change(LinkId id, const Work& work) {
    if (const auto found = links_.find(id); found != links_.end()) {
      attempt(id, [&] {
        work(found->second);
        write(found->second);
      });
    }
  }

  void close(LinkId id) {
    if (const auto entry = links_.extract(id); entry && entry.mapped().handle) {
      const connection_handle handle = *entry.mapped().handle;
      by_handle_.erase(handle);
      // Otherwise CAF keeps the socket, and its own thread, until a frozen peer has read all.
      if (!entry.mapped().owes_answer) {
        caf::io::network::shutdown_both(static_cast<caf::io::network::native_socket>(handle.id()));
      }
      broker_->close(handle);
    }
  }

  /// The broker ends when no helper is left. False if that may take long.
  bool stop() {
    is_stopping_ = true;
    while (!links_.empty()) {
      close(links_.begin()->first);
    }
    broker_->close_all();
    quit_if_idle();
    return dialling_.empty();
  }

  struct Link {
    Channel channel;
    LinkHandlers handlers;
    Network::Duration silence;
    /// Counted in ticks, so that a pause of this process is not blamed on its peers.
    Network::Duration silent_for{};
    /// Absent while it is being dialled.
    std::optional<connection_handle> handle;
    /// What CAF has been given and has not yet sent. It would buffer any amount.
    std::size_t unsent = 0;
    /// It has just been given a greeting, which tells a peer of another version why it is refused.
    bool owes_answer = false;
  };

 private:
  template <typename Work>
  void attempt(LinkId id, const Work& work) {
    try {
      work();
    } catch (...) {
      end(id, current_error_message());
    }
  }

  void admit(connection_handle handle) {
    std::erase_if(strangers_, [this](LinkId id) {
      return !links_.contains(id) || links_.at(id).channel.is_open();
    });
    if (strangers_.size() == most_strangers) {
      end(strangers_.front(), "it made way for another");
      strangers_.pop_front();
    }
    const LinkId id = strangers_.emplace_back(new_id());
    links_.emplace(id, Link{Channel(false), accepted_, first_silence});
    attach(id, handle);
  }

  void attach(LinkId id, connection_handle handle) {
    by_handle_[handle] = id;
    broker_->ack_writes(handle, true);
    broker_->configure_read(handle, caf::io::receive_policy::at_most(least_read));
    change(id, [&](Link& link) { link.handle = handle; });
  }

  void adopt(caf::io::scribe_ptr socket) {
    if (const LinkId id = dialling_.at(broker_->current_sender()->id()); links_.contains(id)) {
      const connection_handle handle = socket->hdl();
      broker_->add_scribe(std::move(socket));
      attach(id, handle);
    }
  }

  /// A helper that has connected ends with an error too.
  void finish_dial(caf::actor_id helper, const caf::error& error) {
    const LinkId id = dialling_.extract(helper).mapped();
    if (links_.contains(id) && !links_.at(id).handle) {
      const std::string text = broker_->system().render(error);
      const auto says = [&](const char* part) { return text.find(part) != std::string::npos; };
      end(id, says("no such host")               ? "there is no host of that name"
              : says("ip_connect") || !has_keys_ ? "nothing accepts a connection there"
                                                 : why_closed(links_.at(id)));
    }
    quit_if_idle();
  }

  void quit_if_idle() {
    if (is_stopping_ && dialling_.empty()) {
      broker_->quit();
    }
  }

  void read(LinkId id, const std::vector<char>& bytes) {
    Link& link = links_.at(id);
    link.silent_for = {};
    const bool was_open = link.channel.is_open();
    try {
      std::vector<Payload> payloads = link.channel.read(std::as_bytes(std::span(bytes)));
      broker_->configure_read(
          *link.handle, caf::io::receive_policy::at_most(link.channel.expected() + least_read));
      write(link);
      if (!was_open && link.channel.is_open() && link.handlers.open) {
        link.handlers.open(id, link.channel.version());
      }
      for (Payload& payload : payloads) {
        link.handlers.receive(id, std::move(payload));
      }
    } catch (...) {
      link.owes_answer = !was_open && write(link);
      end(id, current_error_message());
    }
  }

  void on_sent(const caf::io::data_transferred_msg& sent) {
    change(by_handle_.at(sent.handle), [&](Link& link) {
      link.unsent = sent.remaining;
      // CAF tries again without a pause for as long as a frozen peer holds up a TLS handshake.
      if (sent.written == 0 && !link.channel.is_open()) {
        std::this_thread::sleep_for(std::chrono::microseconds(100));
      }
    });
  }

  /// Whether there was anything.
  bool write(Link& link) {
    if (!link.handle || link.unsent > 0) {
      return false;
    }
    std::vector<char>& buffer = broker_->wr_buf(*link.handle);
    link.channel.write(buffer);
    link.unsent = buffer.size();
    broker_->flush(*link.handle);
    return link.unsent > 0;
  }

  void tick() {
    std::vector<LinkId> silent;
    for (auto& [id, link] : links_) {
      link.channel.beat();
      write(link);
      link.silent_for += Network::heartbeat;
      if (link.silent_for > link.silence) {
        silent.push_back(id);
      }
    }
    for (const LinkId id : silent) {
      const Link& link = links_.at(id);
      end(id, fmt::format("it {} for {:g} s",
                          link.channel.is_open() ? "has been silent" : "gave no answer",
                          std::chrono::duration<double>(link.silence).count()));
    }
    set_timer();
  }

  /// The broker's own method would name it as the sender, and a last tick would keep it for ever.
  void set_timer() {
    caf::delayed_anon_send(caf::actor_cast<caf::actor>(broker_), Network::heartbeat, Tick());
  }

  std::string why_closed(const Link& link) const {
    return link.channel.is_open() ? "the connection has closed"
           : has_keys_ ? "it refused the connection; it may have no keys, or another cluster's"
                       : "it refused the connection; it may need keys";
  }

  void end(LinkId id, std::string reason) {
    const auto tell = std::move(links_.at(id).handlers.close);
    close(id);
    tell(id, std::move(reason));
  }

  bool has_keys_;
  LinkHandlers accepted_;
  std::atomic<LinkId> last_id_ = 0;
  caf::io::broker* broker_ = nullptr;
  std::map<LinkId, Link> links_;
  std::map<connection_handle, LinkId> by_handle_;
  /// Oldest first. Some may have greeted or gone since.
  std::deque<LinkId> strangers_;
  /// By helper.
  std::map<caf::actor_id, LinkId> dialling_;
  bool is_stopping_ = false;
};

/// CAF makes its sessions on its I/O thread, and on those of the helpers that dial.
struct TlsThreadHook : caf::thread_hook {
  void init(caf::actor_system& /*system*/) override {}
  void thread_started() override { isolate_tls_errors(); }
  void thread_terminates() override {}
};

void configure(caf::actor_system_config& config, const std::optional<Keys>& keys) {
  config.load<caf::io::middleman>();
  config.set("middleman.workers", 0);
  if (keys) {
    config.load<caf::openssl::manager>();
    config.add_thread_hook<TlsThreadHook>();
    config.openssl_cafile = keys->authority_path();
    config.openssl_certificate = keys->certificate_path();
    config.openssl_key = keys->key_path();
  }
}

}  // namespace

struct Network::Parts : NonCopyable {
  Parts(std::optional<Keys> keys, LinkHandlers accepted, const Address* listen)
      : board(std::make_shared<LinkBroker>(keys.has_value(), std::move(accepted))),
        thread(
            [keys = std::move(keys)](caf::actor_system_config& config) { configure(config, keys); },
            [&](caf::actor_system& system) { start(system, listen); }) {}

  void start(caf::actor_system& system, const Address* listen) {
    // Without an argument, CAF's `spawn` dereferences a null pointer to an empty tuple.
    broker = system.middleman().spawn_broker(
        [](caf::io::broker* self, const std::shared_ptr<LinkBroker>& links) {
          return links->serve(*self);
        },
        board);
    if (listen == nullptr) {
      return;
    }
    const auto helper = board->new_helper(system, broker);
    const auto opened =
        caf::make_function_view(helper)(caf::open_atom_v, listen->port, listen->host, true);
    caf::anon_send_exit(helper, caf::exit_reason::kill);
    port = opened ? *opened : 0;
  }

  void post(std::function<void(LinkBroker&)> work) const {
    caf::anon_send(broker,
                   BrokerCall{[held = board.get(), work = std::move(work)] { work(*held); }});
  }

  ~Parts() {
    const auto stopped = std::make_shared<std::promise<bool>>();
    post([stopped](LinkBroker& links) { stopped->set_value(links.stop()); });
    broker = nullptr;
    // A connect to a machine that does not answer cannot be interrupted, and lasts minutes.
    if (!stopped->get_future().get()) {
      thread.abandon_after(heartbeat);
    }
  }

  std::shared_ptr<LinkBroker> board;
  caf::actor broker;
  std::uint16_t port = 0;
  ActorThread thread;
};

std::shared_ptr<Network> Network::shared(const std::optional<Keys>& keys) {
  static std::mutex mutex;
  static auto* const networks = new std::map<std::string, std::weak_ptr<Network>>;
  const std::lock_guard lock(mutex);
  std::weak_ptr<Network>& known = (*networks)[keys ? keys->identity() : ""];
  std::shared_ptr<Network> network = known.lock();
  known = network = network ? network : std::make_shared<Network>(keys);
  return network;
}

Network::Network(std::optional<Keys> keys)
    : parts_(std::make_unique<Parts>(std::move(keys), LinkHandlers(), nullptr)) {}

Network::Network(std::optional<Keys> keys, const Address& listen, LinkHandlers accepted) {
  require_safe(listen, keys.has_value());
  parts_ = std::make_unique<Parts>(std::move(keys), std::move(accepted), &listen);
  if (parts_->port == 0) {
    fail(
        "cannot listen on {}: the port is in use or reserved, or the address is not this machine's",
        listen.text());
  }
}

Network::~Network() = default;

std::uint16_t Network::port() const {
  return parts_->port;
}

LinkId Network::dial(const Address& address, Duration silence, LinkHandlers handlers) {
  const LinkId id = parts_->board->new_id();
  parts_->post([=, handlers = std::move(handlers)](LinkBroker& board) {
    board.dial(id, address, silence, handlers);
  });
  return id;
}

void Network::set_silence(LinkId link, Duration silence) {
  parts_->post([=](LinkBroker& board) {
    board.change(link, [&](LinkBroker::Link& found) { found.silence = silence; });
  });
}

void Network::send(LinkId link, Payload payload, Urgency urgency, int priority) {
  parts_->post([=, payload = std::move(payload)](LinkBroker& board) mutable {
    board.change(link, [&](LinkBroker::Link& found) {
      found.channel.send(std::move(payload), urgency, priority);
    });
  });
}

void Network::discard(LinkId link) {
  parts_->post([=](LinkBroker& board) {
    board.change(link, [](LinkBroker::Link& found) { found.channel.discard(); });
  });
}

void Network::close(LinkId link) {
  parts_->post([=](LinkBroker& board) { board.close(link); });
}

void require_safe(const Address& address, bool has_keys) {
  if (!has_keys && !address.is_loopback()) {
    fail(
        "{} is not a loopback address, so it needs keys; make them with `stagewise keys DIR`, and "
        "give --keys DIR on every machine",
        address.text());
  }
}

}  // namespace stagewise::cluster
