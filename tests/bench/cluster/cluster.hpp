#pragma once

#include "tests/bench/flow/flow.hpp"
#include "tests/support/farm.hpp"

/// What workers gain and cost. Each measurement prints rows of one table.
namespace stagewise::bench {

using test::Farm;

/// Requests a second, with the pipeline kept full for about that long.
double rate_of(Pipeline& pipeline, const Tensors& request, double seconds);

/// A module of the tests' library on each of the workers in turn.
Builder relay(std::size_t workers, const std::string& name, const Settings& settings = {});

void measure_speedup(const std::filesystem::path& model);
void measure_memory(const std::filesystem::path& model);
void measure_moving(const std::filesystem::path& model);
void measure_coordinator(const std::filesystem::path& small_model);
void measure_scaling();
void measure_transfers();
void measure_faults();
/// Four faults that the seed chooses, on new workers. Throws if a result is wrong or missing.
void try_faults(unsigned seed);

}  // namespace stagewise::bench
