#pragma once

#include "actors/request/request.hpp"
#include "actors/threads/thread_pool.hpp"
#include "graph/base/non_copyable.hpp"

/// Actors on the process's one CAF actor system. This is the only way in which the runtime uses
/// CAF's core, so that no other file has to compile its headers.
namespace stagewise {

/// Schedules the actors of one pipeline on one machine. They take turns, so they may share plain
/// objects without locks. A strand has no thread while its actors have no messages.
class Strand;

/// Starts the actor system unless it runs. Throws if its threads cannot start.
std::shared_ptr<Strand> make_strand();

/// Whether its actors have handled all their messages. Any thread may ask.
bool is_idle(Strand& strand);

/// An object with a CAF mailbox, which takes two kinds of message: a `Delivery`, and a function to
/// call. The messages of one sender are handled in order. It is destroyed on its strand, and
/// messages that are left are dropped.
class Actor : NonCopyable {
 public:
  /// Destroys the actor that owns all others of its strand, and waits until nothing holds the
  /// strand. It must not be called on that strand.
  struct Retire {
    void operator()(Actor* actor) const;
  };

  explicit Actor(std::shared_ptr<Strand> strand);
  virtual ~Actor();

  /// Work that is under way elsewhere holds a copy, so that `Retire` waits for it.
  const std::shared_ptr<Strand>& strand() const;

  /// Any thread may call these.
  void send(Delivery&& delivery) const;
  void post(std::function<void()> call) const;

  /// Posts, or does nothing once the actor is gone.
  Post poster() const;
  /// Likewise, but if the strand is idle, the calling thread gives its actors a few turns. That
  /// saves waking a thread. The caller must hold no lock.
  Post lending_poster() const;
  /// Says that this actor calls users' code, so that its strand must not hold up a lent thread.
  void refuse_lent_threads() const;
  /// Says that this actor has done a request's work itself, so that the caller is about to answer.
  /// The strand then keeps its own thread awake for a moment, which saves waking it again.
  void expect_answer() const;

 private:
  class Mailbox;

  virtual void receive(Delivery&& delivery) = 0;
  /// Ends each turn, which handles the messages that were waiting. Under load many requests share
  /// its cost.
  virtual void settle() = 0;
  /// With the message of an exception that has left `receive`, `settle` or a posted function.
  virtual void on_fault(const std::string& fault) = 0;

  /// Holds a reference to it.
  Mailbox* mailbox_;
};

template <typename Root>
using ActorOwner = std::unique_ptr<Root, Actor::Retire>;

}  // namespace stagewise
