#pragma once

#include "actors/protocol/routing.hpp"
#include "actors/request/recorder.hpp"
#include "actors/wire/assignment.hpp"
#include "actors/wire/portable_program.hpp"

/// What a coordinator and its workers say to each other. A change here, or to a struct that these
/// hold, needs a new `protocol_version`.
namespace stagewise::cluster {

/// Stands for one pipeline's stay on one worker. It is random, so a worker that has restarted is
/// never taken for its former self.
using Token = std::uint64_t;

/// The first message on a link: from a coordinator, or with a token from another worker.
struct Hello {
  std::chrono::milliseconds silence{};
  std::optional<Token> token;
};

struct Welcome {
  Token token = 0;
  /// Where other workers reach it; if empty, where the coordinator does.
  std::string advertised;
  int threads = 1;
  /// Of one thread.
  double gflops = 0;
  std::int64_t memory_bytes = 0;
  std::set<std::string> modules;
  std::set<std::string> backends;
};

/// For timing the link, and comparing the clocks.
struct Probe {
  Tensor ballast;
};
struct Echo {
  Clock::time_point now;
};

/// Has a worker make its stages of a setup ready. It asks for the blobs that it lacks.
struct Prepare {
  struct Peer {
    /// Empty for one that only the coordinator can reach.
    std::string address;
    Token token = 0;
  };
  using Manifests = std::map<SubgraphIndex, std::vector<BlobKey>>;

  std::uint32_t setup = 0;
  /// Setups with the same plan share their stage actors.
  std::uint32_t plan_number = 0;
  Plan plan;
  Assignment assignment;
  HostIndex self;
  std::map<HostIndex, Peer> peers;
  Manifests manifests;
};
struct Want {
  BlobKey blob;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};
/// Answers the oldest open `Want`; without bytes if the blob is no longer needed.
struct Slice {
  Tensor bytes;
};
struct Ready {
  std::uint32_t setup = 0;
  std::map<SubgraphIndex, ProgramInfo> programs;
  std::optional<std::string> refusal;
};
/// No request will use the setup again.
struct Release {
  std::uint32_t setup = 0;
};

/// Only tickets of this attempt count from now on, and all work on others is dropped.
struct Begin {
  std::uint32_t attempt = 0;
  std::uint64_t item_window = 1;
};

/// Deliveries for one request, and what its `Request` says.
struct Values {
  struct Profiling {
    std::uint64_t recorder = 0;
    bool records_nodes = false;
    std::uint64_t number = 0;
  };
  struct Part {
    SubgraphIndex to;
    Delivery::Kind kind = Delivery::Kind::Values;
    std::vector<std::uint32_t> item;
    std::vector<std::pair<std::uint64_t, Value>> arrivals;
  };

  std::uint64_t request = 0;
  std::uint32_t attempt = 0;
  Itinerary itinerary;
  std::optional<Selection> selection;
  std::uint64_t lane = 0;
  std::uint64_t stream = 0;
  std::optional<Profiling> profiling;
  std::vector<Part> parts;
};

struct Cancel {
  std::vector<std::uint64_t> requests;
  /// All before it have ended.
  std::uint64_t oldest = 0;
};

/// A worker has no link to a peer, and sends through the coordinator meanwhile.
struct Cutoff {
  Token peer = 0;
  /// The link was open, so values may have been lost.
  bool was_open = false;
  std::string reason;
};

/// A worker takes no new stages from this coordinator, or turns it away in place of a `Welcome`.
struct Leaving {
  std::string reason = "it is shutting down";
};

/// Asks what the stages have done since the last `Account`.
struct Audit {};
struct Account {
  struct OfPlan {
    std::map<SubgraphIndex, StageCounts> counts;
    Recording::Excerpt excerpt;
  };

  /// The coordinator's recorder that the excerpts are for.
  std::uint64_t recorder = 0;
  std::map<std::uint32_t, OfPlan> plans;
};

using Message = std::variant<Hello, Welcome, Probe, Echo, Prepare, Want, Slice, Ready, Release,
                             Begin, Values, Cancel, Cutoff, Leaving, Audit, Account>;

Payload encode(const Message& message);
/// Throws for a payload that is malformed, or whose indices lead nowhere.
Message decode(const Payload& payload);

/// The deliveries, with the job that the receiver keeps for them. Throws unless they fit its plan.
std::vector<Delivery> deliveries_in(Values values, const std::shared_ptr<Request>& job);

/// Before a delivery leaves a host: names that host in the failures that name none yet.
void sign_failures(Delivery& delivery, HostIndex host);

}  // namespace stagewise::cluster
