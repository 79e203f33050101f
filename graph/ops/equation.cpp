#include "graph/ops/equation.hpp"

#include <algorithm>

namespace stagewise {
namespace {

Labels expand(std::string_view term, std::int64_t hidden) {
  Labels labels(term);
  if (const std::size_t place = labels.find("..."); place != std::string::npos) {
    Labels numbers;
    for (std::int64_t axis = hidden; axis > 0; --axis) {
      numbers += static_cast<char>(axis);
    }
    labels.replace(place, 3, numbers);
  }
  return labels;
}

std::string_view checked(std::string_view term) {
  if (!std::ranges::all_of(expand(term, 0),
                           [](unsigned char letter) { return std::isalpha(letter); })) {
    fail("{} is no term of an equation", quote(term));
  }
  return term;
}

}  // namespace

Equation::Equation(const Call& call) {
  std::string text = call.attributes().required<std::string>("equation");
  std::erase(text, ' ');
  const std::size_t arrow = std::min(text.find("->"), text.size());
  std::int64_t most_hidden = 0;
  for (std::size_t start = 0; start <= arrow;) {
    const std::size_t end = std::min(text.find(',', start), arrow);
    const std::string_view term = checked(std::string_view(text).substr(start, end - start));
    const std::int64_t rank = call.has(inputs.size()) ? call.rank(inputs.size()) : -1;
    const std::int64_t hidden = rank - std::ssize(expand(term, 0));
    if (hidden < 0 || std::ssize(inputs.emplace_back(expand(term, hidden))) != rank) {
      fail("the equation {} does not suit its inputs' axes", quote(text));
    }
    most_hidden = std::max(most_hidden, hidden);
    start = end + 1;
  }
  if (inputs.size() != call.input_count()) {
    fail("the equation {} does not have {} inputs", quote(text), call.input_count());
  }
  note_sizes(call);
  output = arrow < text.size()
               ? expand(checked(std::string_view(text).substr(arrow + 2)), most_hidden)
               : expand("...", most_hidden) + lone_letters(text);
  for (const char label : output) {
    if (!sizes.contains(label) || std::ranges::count(output, label) > 1) {
      fail("the output of the equation {} repeats a letter, or has one that no input has",
           quote(text));
    }
  }
}

Labels Equation::lone_letters(const std::string& text) const {
  Labels labels;
  for (const auto& [label, size] : sizes) {
    labels += label >= 'A' && std::ranges::count(text, label) == 1 ? Labels{label} : "";
  }
  return labels;
}

void Equation::note_sizes(const Call& call) {
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    for (std::size_t axis = 0; axis < inputs[input].size(); ++axis) {
      std::int64_t& size = sizes.try_emplace(inputs[input][axis], 1).first->second;
      size = broadcast(Shape{size}, Shape{call.shape(input)[axis]})[0];
    }
  }
}

}  // namespace stagewise
