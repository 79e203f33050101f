#pragma once

#include "actors/request/recorder.hpp"
#include "actors/wire/assignment.hpp"
#include "actors/wire/portable_program.hpp"

/// What a coordinator and its workers say to each other; docs/protocol.md tells it in order.
///
/// Ownership: a message is plain data. Its large tensors are shared with the payload, and nobody
/// writes to them.
///
/// Threads: any thread may encode or decode. Messages on one link arrive in the order in which they
/// were sent, except that an urgent one passes those that have not begun to go out. So do `Values`
/// pass those of a lower priority, unless a stage of their plan keeps order.
///
/// Failure: nothing is sent twice. A message that is malformed or out of turn closes its link, and
/// a closed link makes the coordinator `Begin` a new attempt if values may have been lost.
///
/// These structs, and all that they hold, are fixed: machines of different releases exchange them.
/// docs/protocol.md says how to change one all the same.
namespace stagewise::cluster {

/// Stands for one pipeline's stay on one worker. It is random, so a worker that has restarted is
/// never taken for its former self.
using Token = std::uint64_t;

/// The first message on a link: from a coordinator, or with a token from another worker.
struct Hello {
  std::chrono::milliseconds silence{};
  std::optional<Token> token;
  /// From a coordinator: the bound on the bytes of values, which pipelines with the same name
  /// share unless that is empty.
  std::int64_t byte_limit = 0;
  std::string budget;
  /// From a coordinator: the name of the pipeline's file, if it has one.
  std::string title = {};
};

/// A worker's answer to a coordinator's `Hello`.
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
  /// The same for all pipelines of the worker's process, which may have several addresses.
  std::uint64_t instance = 0;
};

/// For timing the link, and comparing the clocks.
struct Probe {
  Tensor ballast;
};

/// Answers a `Probe`, or another worker's `Hello`.
struct Echo {
  Clock::time_point now;
};

/// Has a worker install its stages of a `Deployment`. The worker sends a `Want` for each piece of
/// the blobs that it lacks, and then one `Ready`.
struct Prepare {
  struct Peer {
    /// Empty for one that only the coordinator can reach.
    std::string address;
    Token token = 0;
  };
  using Manifests = std::map<SubgraphIndex, std::vector<BlobKey>>;

  std::uint32_t version = 0;
  /// Versions of the same plan share their stage actors.
  std::uint32_t plan_number = 0;
  Plan plan;
  std::uint64_t item_window = 1;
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
/// With the kernels of each stage that the worker now holds, or else why it holds none.
struct Ready {
  std::uint32_t version = 0;
  std::map<SubgraphIndex, ProgramInfo> programs;
  std::optional<std::string> refusal;
};
/// No request will name the version again.
struct Release {
  std::uint32_t version = 0;
};

/// Only tickets of this attempt count from now on, and all work on others is dropped.
struct Begin {
  std::uint32_t attempt = 0;
};

/// Deliveries for one request, and what its `Request` says.
struct RequestValues {
  struct Profiling {
    std::uint64_t recorder = 0;
    bool records_nodes = false;
    std::uint64_t number = 0;
  };
  struct Part {
    SubgraphIndex to;
    Delivery::Kind kind = Delivery::Kind::Values;
    std::vector<std::uint32_t> item;
    std::vector<std::pair<std::uint64_t, Value>> values;
  };

  std::uint64_t request = 0;
  std::uint32_t attempt = 0;
  std::uint32_t version = 0;
  std::vector<std::uint16_t> replicas;
  std::optional<Selection> selection;
  std::uint64_t lane = 0;
  std::uint64_t stream = 0;
  int priority = 0;
  std::optional<Profiling> profiling;
  std::vector<Part> parts;
  /// Unless it is 0, the sender counts these bytes as its own until a `Receipt` has this number.
  std::uint64_t receipt = 0;
  std::string label = {};
};

/// Between any two hosts. Those of an earlier attempt are dropped.
struct Values {
  std::vector<RequestValues> requests;
};

/// The receiver of some `RequestValues` has used them up, or dropped them.
struct Receipt {
  std::uint64_t number = 0;
};

/// These requests have been stopped, also those that have yet to reach the worker. They still end
/// as usual, with marks in place of values.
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
/// Answers the oldest open `Audit`.
struct Account {
  struct OfPlan {
    std::map<SubgraphIndex, StageMetrics> metrics;
    Recording::Excerpt excerpt;
  };

  /// The coordinator's recorder that the excerpts are for.
  std::uint64_t recorder = 0;
  std::map<std::uint32_t, OfPlan> plans;
};

/// Asks how a worker is, in place of a `Hello`. It may be repeated, and starts no session.
struct Inquiry {};
/// Answers an `Inquiry`.
struct Status {
  struct Pipeline {
    std::string name;
    std::string title;
    /// Those that the worker holds or has held, and the sums of their counts.
    std::vector<std::uint32_t> stages;
    std::uint64_t runs = 0;
    std::uint64_t failures = 0;
    std::uint64_t waiting = 0;
  };

  /// Such as "0.2.0".
  std::string release;
  bool is_draining = false;
  int threads = 1;
  std::chrono::nanoseconds uptime{};
  /// What its process has used, on all threads.
  std::chrono::nanoseconds processor_time{};
  std::int64_t resident_bytes = 0;
  /// As a `Welcome` would give them now.
  std::int64_t free_bytes = 0;
  std::set<std::string> backends;
  std::vector<Pipeline> pipelines;
};

/// A message's place here is its number on the wire, so new ones go at the end.
using Message =
    std::variant<Hello, Welcome, Probe, Echo, Prepare, Want, Slice, Ready, Release, Begin, Values,
                 Receipt, Cancel, Cutoff, Leaving, Audit, Account, Inquiry, Status>;

Payload encode(const Message& message);
/// Throws for a payload that is malformed, or whose indices lead nowhere.
Message decode(const Payload& payload);

/// The deliveries, for the request that the receiver keeps. Throws unless they fit its plan.
std::vector<Delivery> deliveries_in(RequestValues values, const std::shared_ptr<Request>& request,
                                    const Charge& charge = nullptr);

}  // namespace stagewise::cluster
