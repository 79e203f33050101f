#include "actors/worker/peers.hpp"

#include <algorithm>

#include "graph/base/error.hpp"

namespace stagewise::cluster {

Peers::Peers(Network& network, Post post, Network::Duration silence, Events events)
    : network_(network), post_(std::move(post)), silence_(silence), events_(std::move(events)) {}

bool Peers::has(LinkId link) const {
  return std::ranges::any_of(peers_,
                             [link](const auto& entry) { return entry.second.link == link; });
}

LinkId Peers::link_to(const Prepare::Peer& target) {
  if (target.address.empty()) {
    return 0;
  }
  Peer& peer = peers_[target.token];
  if (peer.link == 0 && peer.retry_at <= Clock::now()) {
    dial(target, peer);
  }
  return peer.is_open ? peer.link : 0;
}

bool Peers::is_dialling() const {
  return std::ranges::any_of(peers_, [](const auto& entry) {
    return !entry.second.is_open && entry.second.pause == Clock::duration();
  });
}

void Peers::discard() {
  for (const auto& [token, peer] : peers_) {
    network_.discard(peer.link);
  }
}

void Peers::keep_only(const std::set<Token>& tokens) {
  std::erase_if(peers_, [&](const auto& entry) {
    if (!tokens.contains(entry.first)) {
      network_.close(entry.second.link);
    }
    return !tokens.contains(entry.first);
  });
}

void Peers::dial(const Prepare::Peer& target, Peer& peer) {
  const Token token = target.token;
  // A message may come after its link has been given up.
  const auto later = [this, token, post = post_](LinkId link, std::function<void(Peer&)> work) {
    post([this, token, link, work = std::move(work)] {
      if (const auto found = peers_.find(token);
          found != peers_.end() && found->second.link == link) {
        work(found->second);
      }
    });
  };
  // Its first answer says that it has this pipeline: the address might lead to another worker.
  const auto receive = [this, later](LinkId link, const Payload& payload) {
    const Message message = decode(payload);
    if (const auto* const receipt = std::get_if<Receipt>(&message)) {
      later(link, [this, copy = *receipt](Peer&) { events_.receipt(copy); });
      return;
    }
    if (!std::holds_alternative<Echo>(message)) {
      fail("its address leads to another worker");
    }
    later(link, [](Peer& found) {
      found.is_open = true;
      found.has_reported = false;
    });
  };
  const auto close = [this, later, token](LinkId link, const std::string& reason) {
    later(link, [this, token, reason](Peer& found) { on_close(token, found, reason); });
  };
  peer.link = network_.dial(Address::parse(target.address), silence_, {receive, close});
  network_.send(peer.link, encode(Hello{silence_, token}));
}

void Peers::on_close(Token token, Peer& peer, const std::string& reason) {
  using namespace std::chrono_literals;
  const bool was_open = std::exchange(peer.is_open, false);
  peer.link = 0;
  peer.pause = std::clamp<Clock::duration>(2 * peer.pause, 500ms, 60s);
  peer.retry_at = Clock::now() + peer.pause;
  if (was_open || !std::exchange(peer.has_reported, true)) {
    events_.cutoff({token, was_open, reason});
  }
}

}  // namespace stagewise::cluster
