// A shared library that offers the module "scale" to pipeline files.

#include <stagewise/library.hpp>

using namespace stagewise;

namespace {

Module scale(SettingsReader& settings) {
  const auto factor = static_cast<float>(settings.number("factor", 1));
  const auto multiply = [factor](const Tensors& inputs) {
    Tensor scaled = inputs.at("x").clone();
    for (float& value : scaled.values<float>()) {
      value *= factor;
    }
    return Tensors{{"y", scaled}};
  };
  return Module::function({{"x", ElementType::Float32}}, {{"y", ElementType::Float32}}, multiply,
                          {.concurrency = 0});
}

}  // namespace

void stagewise_modules_v1(ModuleFactories& factories) {
  factories["scale"] = scale;
}
