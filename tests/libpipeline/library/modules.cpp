// The function library that the tests of pipeline files and of workers load.

#include <unistd.h>

#include <csignal>
#include <fstream>
#include <thread>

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

/// y = x, after `hook` has seen x's first element.
Module passing(const std::function<void(float)>& hook, const FunctionOptions& options = {}) {
  const auto function = [hook](const Tensors& inputs) {
    const Tensor& x = inputs.at("x");
    hook(x.size() > 0 ? x.values<float>()[0] : 0);
    return Tensors{{"y", x}};
  };
  return Module::function({{"x", ElementType::Float32}}, {{"y", ElementType::Float32}}, function,
                          options);
}

/// y = x with one more element, which `note` gives.
Module noting(const std::function<float()>& note, const FunctionOptions& options) {
  const auto function = [note](const Tensors& inputs) {
    const std::span<const float> x = inputs.at("x").values<float>();
    std::vector<float> y(x.begin(), x.end());
    y.push_back(note());
    return Tensors{{"y", Tensor::of({std::ssize(y)}, y)}};
  };
  return Module::function({{"x", ElementType::Float32}}, {{"y", ElementType::Float32}}, function,
                          options);
}

void add_modules_for_workers(ModuleFactories& factories) {
  factories["pass"] = [](SettingsReader&) { return passing([](float) {}); };
  factories["constant"] = [](SettingsReader& settings) {
    const Tensor zeros(ElementType::Float32, {settings.integer("size")});
    return Module::function({{"x", ElementType::Float32}}, {{"y", ElementType::Float32}},
                            [zeros](const Tensors&) {
                              return Tensors{{"y", zeros}};
                            });
  };
  factories["sleep"] = [](SettingsReader& settings) {
    const std::chrono::duration<double, std::milli> time(settings.number("ms"));
    return passing([time](float) { std::this_thread::sleep_for(time); });
  };
  factories["die_on"] = [](SettingsReader& settings) {
    return passing(
        [fatal = settings.number("x")](float x) { std::raise(x == fatal ? SIGKILL : 0); });
  };
  factories["starve_in"] = [](SettingsReader& settings) {
    // In the process of that id, and for a negative x in all.
    const auto starve = [process = settings.integer("process")](float x) {
      if (getpid() == process || x < 0) {
        throw std::bad_alloc();
      }
    };
    return passing(starve, {.concurrency = 0});
  };
  factories["hang_on"] = [](SettingsReader& settings) {
    return passing([held = settings.number("x")](float x) {
      std::fputs(x == held ? "hanging\n" : "", stderr);
      while (x == held && !current_call().is_stopped) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
    });
  };
  factories["note_process"] = [](SettingsReader&) {
    return noting([] { return static_cast<float>(getpid()); }, {.concurrency = 0});
  };
  factories["note_turn"] = [](SettingsReader&) {
    return noting([calls = 0]() mutable { return static_cast<float>(calls++); },
                  {.in_order = true});
  };
  factories["split"] = [](SettingsReader&) {
    const auto split = [](const Tensors& inputs) {
      std::vector<Tensors> items;
      for (const float value : inputs.at("x").values<float>()) {
        items.push_back({{"y", Tensor::of<float>({1}, {value})}});
      }
      return items;
    };
    return Module::fan_out({{"x", ElementType::Float32}}, {{"y", ElementType::Float32, Shape{1}}},
                           split);
  };
}

}  // namespace

void stagewise_modules_v1(ModuleFactories& factories) {
  add_modules_for_workers(factories);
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
