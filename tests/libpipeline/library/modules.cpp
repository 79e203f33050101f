// The function library that the tests of pipeline files load.

#include <fstream>

#include <stagewise/library.hpp>

namespace {

using namespace stagewise;

/// y = x + amount
Module adding(double amount) {
  const auto function = [amount](const Tensors& inputs) {
    Tensor sum = inputs.at("x").clone();
    for (float& value : sum.values<float>()) {
      value += static_cast<float>(amount);
    }
    return Tensors{{"y", sum}};
  };
  return Module::function({{"x", ElementType::Float32}}, {{"y", ElementType::Float32}}, function);
}

}  // namespace

void stagewise_modules_v1(ModuleFactories& factories) {
  factories["add"] = [](SettingsReader& settings) { return adding(settings.number("alpha")); };
  factories["add_from_file"] = [](SettingsReader& settings) {
    double amount = 0;
    if (!(std::ifstream(settings.path("file")) >> amount)) {
      throw Error("cannot read the amount");
    }
    return adding(amount);
  };
  factories["skip"] = [](SettingsReader&) {
    return Module::function({{"x", ElementType::Float32}}, {{"y", ElementType::Float32}},
                            [](const Tensors&) {
                              return Tensors{{"y", Tensor()}};
                            });
  };
}
