#pragma once

#include "libpipeline/serve/models/served_model.hpp"

namespace stagewise::serve {

/// Triton's sequences, each of which is a `Stream`. A sequence stays with the version that it
/// started on, since another version's state would mean nothing to it. Any thread may use this.
class Sequences {
 public:
  struct Sequence {
    std::shared_ptr<ServedModel> model;
    Stream stream;
    /// When its last request came or ended. It is not idle while a request holds it.
    std::atomic<Clock::time_point> last_used = Clock::now();
  };

  /// A request's place in a sequence.
  struct Step {
    std::string id;
    bool is_start = false;
    bool is_end = false;
  };

  /// `idle` is for the models whose config.pbtxt gives no time.
  explicit Sequences(Clock::duration idle) : idle_(idle) {}

  /// Calls `submit` with the step's sequence, which starts on the model that `find_model` gives.
  /// If that throws, nothing has changed. Requests of a sequence run in the order of these calls.
  void advance(const std::string& model_name, const Step& step,
               const std::function<std::shared_ptr<ServedModel>()>& find_model,
               const std::function<void(const std::shared_ptr<Sequence>&)>& submit);

  /// Ends those that have been idle for too long, and those of models that are not among `names`.
  void expire(const std::set<std::string>& names);

  Clock::duration idle_time_of(const ServedModel& model) const;
  std::size_t size() const;

 private:
  bool has_expired(const std::shared_ptr<Sequence>& sequence) const;

  Clock::duration idle_;
  mutable std::mutex mutex_;
  /// By the model's name and the id.
  std::map<std::pair<std::string, std::string>, std::shared_ptr<Sequence>> open_;
};

}  // namespace stagewise::serve
