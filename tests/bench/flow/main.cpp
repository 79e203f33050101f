// flow_bench [MODEL...]: the models, which must take inputs of one shape, are run in a chain, and
// the last is profiled.

#include "tests/bench/flow/flow.hpp"

int main(int count, char** arguments) try {
  using namespace stagewise::bench;
  print_row("Measure", "Result");
  print_row("---", "---");
  measure_byte_bounds();
  measure_hops();
  measure_idling();
  measure_growth();
  if (count > 1) {
    measure_chained_models({arguments + 1, arguments + count});
    measure_profiling(arguments[count - 1]);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "flow_bench: %s\n", error.what());
  return 1;
}
