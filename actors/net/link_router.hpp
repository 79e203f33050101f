#pragma once

#include "actors/net/network.hpp"
#include "actors/threads/thread_pool.hpp"
#include "actors/wire/messages.hpp"

namespace stagewise::cluster {

/// The half of a host's router that leads to other machines. All calls are on the host's strand.
///
/// What waits for one link at one priority goes in one message, in which a tensor for several
/// stages travels once. Large values count against the sender's budget until the receiver has used
/// them. So a slow host holds up the one that feeds it, as a slow stage does on one machine.
class LinkRouter {
 public:
  using FindLink = std::function<LinkId(const Deployment&, HostIndex)>;
  /// The receiver's own request for those values; null to drop them.
  using FindRequest = std::function<std::shared_ptr<Request>(const RequestValues&)>;

  /// The network must outlive it. `post` is that of an actor which calls `flush` after each turn.
  LinkRouter(Network& network, std::shared_ptr<Budget> budget, Post post, FindLink find_link);

  /// Takes the delivery if it is for another host, and says so. In either case its failures are
  /// marked as this host's, unless they name one.
  bool forward(Delivery& delivery);
  void flush();

  /// The deliveries that have come over a link. Throws unless they fit their requests' plans.
  std::vector<Delivery> unpack(LinkId link, Values values, const FindRequest& find_request);
  void receive(const Receipt& receipt) { unconfirmed_.erase(receipt.number); }

  /// For a new attempt: drops what has not been sent, and expects no receipts.
  void discard();
  /// Expects no receipts over the links that are not open.
  void forget_closed(const std::function<bool(LinkId)>& is_open);

 private:
  /// What is left here of the values that were sent for one request.
  struct Sent {
    LinkId link = 0;
    std::shared_ptr<Request> request;
    std::vector<Charge> charges;
  };
  struct Outgoing {
    Values message;
    /// Of the message's last request.
    Sent last;
  };

  struct DueReceipt {
    LinkId link = 0;
    Receipt receipt;
  };

  /// Ends the message's last request, and sends the message if that was large or `is_due`.
  void seal(Outgoing& outgoing, int priority, bool is_due);
  void send_receipts();

  Network& network_;
  std::shared_ptr<Budget> budget_;
  Post post_;
  FindLink find_link_;
  /// By the priority on the link, the highest first.
  std::map<std::pair<int, LinkId>, Outgoing, std::greater<>> outgoing_;
  std::map<std::uint64_t, Sent> unconfirmed_;
  std::uint64_t last_receipt_ = 0;
  /// By their requests' priority, the highest first.
  std::multimap<int, DueReceipt, std::greater<>> receipts_due_;
};

}  // namespace stagewise::cluster
