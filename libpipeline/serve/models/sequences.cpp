#include "libpipeline/serve/models/sequences.hpp"

#include "libpipeline/api/pipeline_state.hpp"
#include "libpipeline/serve/base/limits.hpp"

namespace stagewise::serve {

void Sequences::advance(const std::string& model_name, const Step& step,
                        const std::function<std::shared_ptr<ServedModel>()>& find_model,
                        const std::function<void(const std::shared_ptr<Sequence>&)>& submit) {
  const std::lock_guard lock(mutex_);
  const std::pair key(model_name, step.id);
  const auto found = open_.find(key);
  std::shared_ptr<Sequence> sequence;
  if (found != open_.end() && !step.is_start && !has_expired(found->second)) {
    sequence = found->second;
  } else {
    const std::shared_ptr<ServedModel> model = find_model();
    // Starting afresh unasked would give a wrong result, unless there is no state to lose.
    if (!step.is_start && PipelineState::remembers(model->pipeline())) {
      fail(
          "model {} has no sequence {}: it has ended, or has been idle for {} s, or its first "
          "request lacked sequence_start",
          quote(model_name), step.id, std::chrono::duration<double>(idle_time_of(*model)).count());
    }
    if (found == open_.end() && open_.size() >= most_sequences) {
      refuse(Status::Overloaded, "the server has {} open sequences, which is its limit",
             open_.size());
    }
    sequence = std::make_shared<Sequence>(model, model->pipeline().open_stream());
  }
  submit(sequence);
  if (step.is_end) {
    open_.erase(key);
  } else {
    open_[key] = sequence;
  }
}

Clock::duration Sequences::idle_time_of(const ServedModel& model) const {
  return model.config().sequence_idle ? *model.config().sequence_idle : idle_;
}

bool Sequences::has_expired(const std::shared_ptr<Sequence>& sequence) const {
  return sequence.use_count() == 1 &&
         Clock::now() - sequence->last_used.load() > idle_time_of(*sequence->model);
}

void Sequences::expire(const std::set<std::string>& names) {
  const std::lock_guard lock(mutex_);
  std::erase_if(open_, [&](const auto& entry) {
    return !names.contains(entry.first.first) || has_expired(entry.second);
  });
}

std::size_t Sequences::size() const {
  const std::lock_guard lock(mutex_);
  return open_.size();
}

}  // namespace stagewise::serve
