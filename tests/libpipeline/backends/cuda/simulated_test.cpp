// What only the simulator can show: the calling thread's device, old cards, and broken captures.

#include <dlfcn.h>

#include <algorithm>

#include "tests/libpipeline/backends/cuda/simulator/controls.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/process.hpp"

namespace stagewise::test {
namespace {

struct Simulated {
  static simulator::Controls& find_controls() {
    const std::string folder = std::getenv("STAGEWISE_BACKEND_PATH");
    void* const plugin = dlopen((folder + "/libstagewise_backend_cudasim.so").c_str(), RTLD_NOW);
    REQUIRE(plugin != nullptr);
    return *reinterpret_cast<decltype(&simulator_controls)>(dlsym(plugin, "simulator_controls"))();
  }

  Pipeline open(const std::string& backend = "cudasim") const {
    return load_sketch(model, {.executor = ExecutorKind::Linear, .backends = {backend}});
  }

  Sketch model = single_operation("Relu", {floats({-1, 2})});
  simulator::Controls& controls = find_controls();
};

TEST_SUITE("simulated") {
  TEST_CASE_FIXTURE(Simulated, "the caller's thread is left without the device's context") {
    Pipeline pipeline = open("cudasim:1");
    CHECK_EQ(controls.contexts_here(), 0);
    CHECK_RIGHT(pipeline.run(model.request), model.expected());
    CHECK_EQ(controls.contexts_here(), 0);
  }

  TEST_CASE_FIXTURE(Simulated, "a card below compute capability 7.5 is listed as unusable") {
    CHECK_REFUSED(open("cudasim:2"), "compute capability 7.0, and the kernels need 7.5");
    const std::vector<BackendInfo> listed = list_backends();
    for (const auto& [name, is_usable] : {std::pair("cudasim:1", true), {"cudasim:2", false}}) {
      const auto entry = std::ranges::find(listed, name, &BackendInfo::name);
      REQUIRE(entry != listed.end());
      CHECK_EQ(entry->is_usable, is_usable);
    }
  }

  TEST_CASE_FIXTURE(Simulated, "a capture that has failed is tried again") {
    Pipeline pipeline = open();
    controls.captures_to_break = 2;
    controls.graphs_launched = 0;
    for (int run = 0; run < 8; ++run) {
      CHECK_RIGHT(pipeline.run(model.request), model.expected());
    }
    CHECK_EQ(controls.graphs_launched.load(), 4);
  }

  TEST_CASE_FIXTURE(Simulated, "the end of one pipeline does not break another's capture") {
    std::optional ending = open();
    Pipeline staying = open();
    ending->run(model.request);
    staying.run(model.request);
    controls.captures_begun = controls.captures_broken = 0;
    controls.capture_milliseconds = 200;
    auto capturing = std::async(std::launch::async, [&] { return staying.run(model.request); });
    wait_until("the capture has begun", [&] { return controls.captures_begun > 0; });
    ending.reset();
    CHECK_RIGHT(capturing.get(), model.expected());
    controls.capture_milliseconds = 0;
    CHECK_EQ(controls.captures_broken.load(), 0);
  }
}

}  // namespace
}  // namespace stagewise::test
