#pragma once

#include <stagewise/library.hpp>

/// The glue between models. These are made just as a user's library makes its modules.
namespace stagewise::builtin {

ModuleFactories all_factories();

Module decode_audio(SettingsReader& settings);
Module decode_image(SettingsReader& settings);
Module prepare_image(SettingsReader& settings);
Module crop(SettingsReader& settings);
Module decode_boxes(SettingsReader& settings);
Module nms(SettingsReader& settings);
Module restore_boxes(SettingsReader& settings);
/// Defined in libpipeline/generate/, since it runs a pipeline of its own.
Module generate(SettingsReader& settings);
Module top_k(SettingsReader& settings);
Module tokenize(SettingsReader& settings);
Module pool(SettingsReader& settings);

/// They keep nothing between calls.
inline FunctionOptions any_concurrency() {
  return {.concurrency = 0};
}

inline TensorInfo image_port() {
  return {"image", ElementType::UInt8, Shape{free_size, free_size, 3}};
}

/// Left, top, right and bottom, in pixels.
inline TensorInfo boxes_port() {
  return {"boxes", ElementType::Float32, Shape{free_size, 4}};
}

/// How a picture was put into a model's input: the factors for x and y, the offsets added after
/// them, and the picture's own width and height.
inline TensorInfo mapping_port() {
  return {"mapping", ElementType::Float32, Shape{6}};
}

/// A number for each token of each text in a batch.
inline TensorInfo tokens_port(std::string name) {
  return {std::move(name), ElementType::Int64, Shape{free_size, free_size}};
}

/// The "size" setting: a height and a width, or one number for both. Empty if it is missing.
Shape read_size(SettingsReader& settings);

/// A setting that must lie in a range.
double read_between(SettingsReader& settings, const std::string& name, double fallback,
                    double least, double most);

}  // namespace stagewise::builtin
