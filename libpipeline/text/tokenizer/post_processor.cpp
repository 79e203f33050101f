#include "libpipeline/text/tokenizer/post_processor.hpp"

#include <algorithm>

#include "graph/base/error.hpp"

namespace stagewise::text {

PostProcessor::PostProcessor(const Field& file, std::size_t vocabulary_size)
    : templates_{Template{{.sequence = 0}}, {{.sequence = 0}, {.sequence = 1, .type_id = 1}}} {
  const Field field = file["post_processor"];
  std::vector<Field> steps = field.steps("processors");
  // ByteLevel only adjusts offsets, which are not kept.
  std::erase_if(steps, [](const Field& step) { return step["type"].text() == "ByteLevel"; });
  if (steps.size() > 1) {
    field.refuse("more than one step that adds tokens is not supported");
  }
  if (!steps.empty()) {
    read_step(steps.front());
  }
  for (const Template& slots : templates_) {
    for (const Slot& slot : slots) {
      if (!slot.tokens.empty() &&
          std::cmp_greater_equal(std::ranges::max(slot.tokens), vocabulary_size)) {
        field.refuse(
            fmt::format("the id {} is not in the vocabulary", std::ranges::max(slot.tokens)));
      }
    }
  }

  if (const Field strategy = file["truncation"]["strategy"]) {
    strategy_ = static_cast<Strategy>(strategy.choice({"LongestFirst", "OnlyFirst", "OnlySecond"}));
  }
  const Field direction = file["truncation"]["direction"];
  truncates_left_ = direction && direction.choice({"Left", "Right"}) == 0;
}

PostProcessor::Template PostProcessor::read_template(const Field& slots,
                                                     const Field& special_tokens) {
  Template result;
  for (std::size_t index = 0; index < slots.size(); ++index) {
    if (const Field sequence = slots.item(index)["Sequence"]) {
      result.push_back({sequence["id"].choice({"A", "B"}), {}, sequence["type_id"].id()});
      continue;
    }
    const Field special = slots.item(index)["SpecialToken"];
    result.push_back({.type_id = special["type_id"].id()});
    const Field ids = special_tokens[special["id"].text()]["ids"];
    for (std::size_t place = 0; place < ids.size(); ++place) {
      result.back().tokens.push_back(ids.item(place).id());
    }
  }
  return result;
}

void PostProcessor::read_step(const Field& step) {
  const std::string type = step["type"].text();
  if (type == "TemplateProcessing") {
    templates_ = {read_template(step["single"], step["special_tokens"]),
                  read_template(step["pair"], step["special_tokens"])};
    return;
  }
  if (type != "BertProcessing" && type != "RobertaProcessing") {
    step.refuse_type();
  }
  const Slot start{.tokens = {step["cls"].item(1).id()}};
  const Slot end{.tokens = {step["sep"].item(1).id()}};
  const Slot first{.sequence = 0};
  templates_[0] = {start, first, end};
  if (type == "BertProcessing") {
    templates_[1] = {
        start, first, end, {.sequence = 1, .type_id = 1}, {.tokens = end.tokens, .type_id = 1}};
  } else {
    templates_[1] = {start, first, end, end, {.sequence = 1}, end};
  }
}

void PostProcessor::truncate(Sequences& sequences, std::size_t room) const {
  std::array<std::size_t, 2> sizes{sequences[0].size(),
                                   sequences.size() > 1 ? sequences[1].size() : 0};
  if (sizes[0] + sizes[1] <= room) {
    return;
  }
  if (strategy_ == Strategy::LongestFirst) {
    // The shorter text keeps up to half of the room.
    const std::size_t shorter = sizes[0] > sizes[1] ? 1 : 0;
    sizes[shorter] = std::min(sizes[shorter], room / 2);
    sizes[1 - shorter] = room - sizes[shorter];
  } else {
    const std::size_t cut = strategy_ == Strategy::OnlyFirst ? 0 : 1;
    if (sizes[1 - cut] >= room) {
      fail("the tokenizer truncates only the {} text, and the other leaves it no room",
           cut == 0 ? "first" : "second");
    }
    sizes[cut] = room - sizes[1 - cut];
  }
  for (std::size_t index = 0; index < sequences.size(); ++index) {
    std::vector<Token>& tokens = sequences[index];
    if (truncates_left_) {
      tokens.erase(tokens.begin(), tokens.end() - static_cast<std::ptrdiff_t>(sizes[index]));
    }
    tokens.resize(sizes[index]);
  }
}

Encoding PostProcessor::apply(Sequences sequences, std::optional<std::size_t> max_length) const {
  const Template& slots = templates_.at(sequences.size() - 1);
  for (std::size_t index = 0; index < 2; ++index) {
    if (std::ranges::count(slots, std::optional(index), &Slot::sequence) !=
        (index < sequences.size() ? 1 : 0)) {
      fail("the tokenizer's template for {} must have one place for each text",
           sequences.size() > 1 ? "a pair" : "a single text");
    }
  }
  if (max_length) {
    const auto added =
        sum_of<std::size_t>(slots, [](const Slot& slot) { return slot.tokens.size(); });
    if (*max_length <= added) {
      fail("a length of {} leaves no room for text, since the tokenizer adds {} tokens",
           *max_length, added);
    }
    truncate(sequences, *max_length - added);
  }
  Encoding encoding;
  for (const Slot& slot : slots) {
    const std::vector<Token>& tokens = slot.sequence ? sequences[*slot.sequence] : slot.tokens;
    encoding.tokens.insert(encoding.tokens.end(), tokens.begin(), tokens.end());
    encoding.type_ids.resize(encoding.tokens.size(), slot.type_id);
  }
  return encoding;
}

}  // namespace stagewise::text
