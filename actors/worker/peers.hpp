#pragma once

#include "actors/net/network.hpp"
#include "actors/threads/thread_pool.hpp"
#include "actors/wire/messages.hpp"
#include "graph/base/non_copyable.hpp"

namespace stagewise::cluster {

/// The links over which one pipeline's stages on a worker send to other workers. All calls are on
/// the pipeline's strand.
class Peers : NonCopyable {
 public:
  struct Events {
    /// For each link that is lost, and for the first try that fails after that.
    std::function<void(const Cutoff&)> cutoff;
    std::function<void(const Receipt&)> receipt;
  };

  /// The network must outlive it.
  Peers(Network& network, Post post, Network::Duration silence, Events events);
  ~Peers() { keep_only({}); }

  bool has(LinkId link) const;

  /// 0 while there is no link, for which it then dials.
  LinkId link_to(const Prepare::Peer& target);
  /// Whether some peer has not yet answered or failed to, even once.
  bool is_dialling() const;

  /// Drops the deliveries that have not begun to go out.
  void discard();
  /// Closes the links to all others.
  void keep_only(const std::set<Token>& tokens);

 private:
  struct Peer {
    LinkId link = 0;
    bool is_open = false;
    bool has_reported = false;
    /// It grows for good, so that a link which breaks under load is mostly left alone.
    Clock::duration pause{};
    Clock::time_point retry_at;
  };

  void dial(const Prepare::Peer& target, Peer& peer);
  void on_close(Token token, Peer& peer, const std::string& reason);

  Network& network_;
  Post post_;
  Network::Duration silence_;
  Events events_;
  std::map<Token, Peer> peers_;
};

}  // namespace stagewise::cluster
