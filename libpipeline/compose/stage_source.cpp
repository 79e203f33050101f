#include "libpipeline/compose/stage_source.hpp"

namespace stagewise {

std::shared_ptr<const Program> build_here(StageSource source) {
  if (auto* const kernels =
          source.kind ? std::get_if<StageSource::Kernels>(&*source.kind) : nullptr) {
    source.program =
        source.backend->compile(std::move(kernels->graph), kernels->outputs, kernels->tuning);
  }
  return source.membership.module.empty()
             ? source.program
             : make_member_program(std::move(source.membership), source.program);
}

}  // namespace stagewise
