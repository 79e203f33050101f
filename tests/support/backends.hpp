#pragma once

#include <stagewise/stagewise.hpp>

#include "libpipeline/compose/stage_source.hpp"
#include "tests/support/sketch.hpp"

namespace stagewise::test {

/// What STAGEWISE_TEST_BACKEND names, or else "cpu". Nothing, with a notice, if it cannot start.
std::optional<std::string> backend_under_test();

/// The name of a backend of the public interface that runs anything, through `to_onnx` and a
/// pipeline of its own. With the setting `declines=TYPE` it declines that operator.
std::string mirror_backend();

Pipeline load_sketch(const Sketch& model, const Options& options = {});

/// Cuts and compiles a simplified graph, without a pipeline around it.
CompiledPlan compile_graph(Graph graph, const Backends& backends, const CutOptions& cuts,
                           const Build& build = build_here);

/// Such as "cpu:a,b ort:c".
std::string stages_of(const Pipeline& pipeline);

/// The names of each stage's nodes.
std::vector<std::vector<std::string>> nodes_of(const Pipeline& pipeline);

/// Pins each node of random graphs to any of the backends that takes it. The plans must be acyclic,
/// with no two neighbours that could be one, and the results those of the plain evaluation.
void check_random_placements(const std::vector<std::string>& backends, unsigned graphs);

}  // namespace stagewise::test
