#pragma once

#include "actors/cluster/site.hpp"
#include "actors/net/network.hpp"
#include "actors/wire/messages.hpp"

namespace stagewise::cluster {

/// The links over which one pipeline's stages on a worker send to other workers. All calls are on
/// the site's actor.
class Peers {
 public:
  /// The network must outlive it. `report` hears of each link that is lost, and of the first try
  /// that fails after that.
  Peers(Network& network, Site::Post post, Network::Duration silence,
        std::function<void(const Cutoff&)> report);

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
  Site::Post post_;
  Network::Duration silence_;
  std::function<void(const Cutoff&)> report_;
  std::map<Token, Peer> peers_;
};

}  // namespace stagewise::cluster
