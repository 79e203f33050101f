#include "libpipeline/builtin/builtin.hpp"

#include <cmath>

#include "graph/base/error.hpp"
#include "graph/base/limits.hpp"

namespace stagewise::builtin {

ModuleFactories all_factories() {
  return {
      {"crop", crop},   {"decode_boxes", decode_boxes},   {"decode_image", decode_image},
      {"nms", nms},     {"prepare_image", prepare_image}, {"restore_boxes", restore_boxes},
      {"top_k", top_k}, {"generate", generate},           {"tokenize", tokenize},
      {"pool", pool},   {"decode_audio", decode_audio},
  };
}

Shape read_size(SettingsReader& settings) {
  const std::vector<double> sides = settings.numbers("size");
  for (const double side : sides) {
    if (sides.size() > 2 || side < 1 || side != std::floor(side) ||
        sides.front() * sides.back() > static_cast<double>(limits::image_pixels)) {
      fail("setting \"size\" must be a height and a width, of at most {} million pixels together",
           limits::image_pixels / 1'000'000);
    }
  }
  return sides.empty() ? Shape() : Shape{std::llround(sides.front()), std::llround(sides.back())};
}

double read_between(SettingsReader& settings, const std::string& name, double fallback,
                    double least, double most) {
  const double value = settings.number(name, fallback);
  if (value < least || value > most) {
    fail("setting {} is {}, but must be from {} to {}", quote(name), value, least, most);
  }
  return value;
}

}  // namespace stagewise::builtin
