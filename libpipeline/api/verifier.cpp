#include "libpipeline/api/verifier.hpp"

#include <algorithm>
#include <set>

#include "graph/base/error.hpp"
#include "graph/ops/registry.hpp"
#include "graph/partition/typical_shapes.hpp"
#include "libpipeline/api/load.hpp"
#include "libpipeline/api/pipeline_state.hpp"
#include "libpipeline/backends/cpu/cpu_backend.hpp"
#include "libpipeline/backends/plain/plain_backend.hpp"
#include "libpipeline/compile/backend_registry.hpp"
#include "libpipeline/compose/composition.hpp"
#include "libpipeline/core/comparison.hpp"
#include "libpipeline/pipeline_file/pipeline_file.hpp"

namespace stagewise {
namespace {

Pipeline load_plain(const std::filesystem::path& file, const Options& options) {
  const Options linear{.executor = ExecutorKind::Linear};
  if (is_pipeline_file(file)) {
    return PipelineState::open(std::make_shared<PipelineState>(linear, ""),
                               {read_pipeline_file(file).blueprint, {Purpose::Plain}});
  }
  Cutting uncut = cutting_of(file, options);
  Backends backends = backends_for(uncut.cuts, !options.workers.empty());
  uncut.cuts = {.preferences = plainly(backends)};
  return load_model(file, backends, linear, uncut);
}

/// The first of `names` that differs, and how.
std::optional<std::pair<std::string, std::string>> compare(const Tensors& tuned,
                                                           const Tensors& plain,
                                                           const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    const auto value_in = [&](const Tensors& all) {
      return all.contains(name) ? all.at(name) : Tensor();
    };
    if (std::string how = difference(value_in(tuned), value_in(plain)); !how.empty()) {
      return std::pair(name, std::move(how));
    }
  }
  return std::nullopt;
}

/// The tensors that the tuned kernels make in any case, in order, each with what makes it. Asking
/// for these as outputs leaves the fusion as it is.
std::vector<std::pair<std::string, std::string>> kernel_outputs(const std::filesystem::path& file,
                                                                const Options& options) {
  const Cutting cutting = cutting_of(file, options);
  Model model = read_part(file, cutting);
  Graph& graph = model.graph;
  // An inlined branch has tensors that the file's model does not.
  const std::set<std::string> known(graph.names.begin(), graph.names.end());
  simplify_with(graph, backends_for(cutting.cuts, true));
  std::vector<FusionGroup> groups = make_cpu_backend()->fusion_groups(graph, typical_facts(graph));
  std::ranges::sort(groups, {}, [](const FusionGroup& group) { return group.operations.back(); });
  std::vector<std::pair<std::string, std::string>> made;
  for (const FusionGroup& group : groups) {
    const auto makers = mapped(group.operations, [&](OperationIndex index) {
      const Operator* const rules = find_operator(graph.operations[index]);
      return graph.operations[index].label() +
             (rules != nullptr && rules->is_random ? ", which draws random numbers" : "");
    });
    for (const std::string& name :
         graph.names_of(graph.operations[group.operations.back()].outputs)) {
      if (!name.empty() && known.contains(name)) {
        made.emplace_back(name, joined(makers, " fused with "));
      }
    }
  }
  return made;
}

}  // namespace

Verifier::Verifier(const std::filesystem::path& file, const Options& options)
    : file_(file),
      options_(options),
      tuned_(load(file, options)),
      plain_(load_plain(file, options)) {}

std::optional<std::string> Verifier::check(const Tensors& request) {
  const Tensors tuned = tuned_stream_.submit(request).get();
  const Tensors plain =
      with_context([] { return std::string("only the plain evaluation fails: "); },
                   [&] { return plain_stream_.submit(request).get(); });
  const auto names = mapped(tuned_.outputs(), &TensorInfo::name);
  const auto wrong = compare(tuned, plain, names);
  if (!wrong) {
    return std::nullopt;
  }
  return fmt::format("output {} differs: {}{}", quote(wrong->first), wrong->second,
                     is_pipeline_file(file_) ? "" : first_difference(request));
}

std::string Verifier::first_difference(const Tensors& request) const {
  const auto made = kernel_outputs(file_, options_);
  Options exposed = options_;
  exposed.outputs.resize(made.size());
  std::ranges::transform(made, exposed.outputs.begin(),
                         [](const auto& entry) { return entry.first; });
  const auto wrong = compare(load(file_, exposed).run(request),
                             load_plain(file_, exposed).run(request), exposed.outputs);
  if (!wrong) {
    return "\n  no tensor differed in a second run";
  }
  const auto place = std::ranges::find(exposed.outputs, wrong->first) - exposed.outputs.begin();
  return fmt::format("\n  the first tensor that differs is {}, from {}: {}", quote(wrong->first),
                     made[place].second, wrong->second);
}

}  // namespace stagewise
