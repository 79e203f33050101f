#include "actors/admission/door.hpp"

#include <algorithm>
#include <limits>

namespace stagewise {
namespace {

bool blocks_its_caller(const Entrant& entrant) {
  return entrant.submission.when_full == WhenFull::Wait;
}

}  // namespace

int Door::priority_for(const Submission& submission) const {
  const std::uint64_t lane = submission.request->lane;
  const auto lowest = in_lanes_.lower_bound({lane, std::numeric_limits<int>::min(), 0});
  const bool follows =
      submission.keeps_lane_order && lowest != in_lanes_.end() && std::get<0>(*lowest) == lane;
  return follows ? std::min(submission.priority, std::get<1>(*lowest)) : submission.priority;
}

void Door::add(const Handle& entrant) {
  const Submission& submission = entrant->submission;
  const Rank place{priority_for(submission), arrivals_++};
  entrant->place = place;
  Line& line = entrant->is_excused ? excused_ : others_;
  line.emplace_hint(line.end(), place, entrant);
  if (submission.keeps_lane_order) {
    in_lanes_.emplace(submission.request->lane, place.priority, place.number);
  }
}

void Door::remove(Entrant& entrant) {
  if (const std::optional<Rank> place = std::exchange(entrant.place, std::nullopt)) {
    in_lanes_.erase({entrant.submission.request->lane, place->priority, place->number});
    (entrant.is_excused ? excused_ : others_).erase(*place);
  }
}

std::array<const Door::Handle*, 2> Door::firsts() const {
  const Handle* const excused = excused_.empty() ? nullptr : &excused_.begin()->second;
  const bool is_other_first =
      !others_.empty() &&
      (excused == nullptr || others_.begin()->first.priority > excused_.begin()->first.priority);
  return {is_other_first ? &others_.begin()->second : nullptr, excused};
}

bool Door::would_be_first(const Entrant& entrant) const {
  const Rank place{priority_for(entrant.submission), arrivals_};
  const auto is_passed = [&](const Line::value_type& ahead) {
    return entrant.is_excused && blocks_its_caller(*ahead.second);
  };
  return excused_.lower_bound(place) == excused_.begin() &&
         std::all_of(others_.begin(), others_.lower_bound(place), is_passed);
}

void Door::excuse_others(bool includes_blocked, const std::function<void(Entrant&)>& excuse) {
  for (auto next = others_.begin(); next != others_.end();) {
    if (const auto visited = next++; includes_blocked || !blocks_its_caller(*visited->second)) {
      excuse(*visited->second);
      excused_.insert(others_.extract(visited));
    }
  }
}

Door::Handle Door::find(const std::function<bool(const Handle&)>& test) const {
  for (const Line* const line : {&excused_, &others_}) {
    for (const auto& [place, entrant] : *line) {
      if (test(entrant)) {
        return entrant;
      }
    }
  }
  return nullptr;
}

std::vector<Door::Handle> Door::take_all() {
  std::vector<Handle> all;
  for (Line* const line : {&excused_, &others_}) {
    for (const auto& [place, entrant] : std::exchange(*line, {})) {
      entrant->place.reset();
      all.push_back(entrant);
    }
  }
  in_lanes_.clear();
  return all;
}

}  // namespace stagewise
