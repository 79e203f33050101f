#include "libpipeline/compile/member_program.hpp"

#include "graph/base/error.hpp"
#include "libpipeline/core/signature.hpp"

namespace stagewise {
namespace {

class MemberProgram : public BufferProgram {
 public:
  MemberProgram(Membership membership, std::shared_ptr<const Program> inner)
      : membership_(std::move(membership)), inner_(std::move(inner)) {}

  std::vector<Value> run_into(const std::vector<Value>& inputs,
                              std::span<const Tensor> destinations,
                              const RunContext& context) const override {
    const auto check_and_run = [&] {
      for (const auto& [port, info] : membership_.expected) {
        require_fit(std::get<Tensor>(inputs.at(port)), info, "input");
      }
      const auto own = static_cast<std::ptrdiff_t>(membership_.own_inputs);
      return own >= std::ssize(inputs)
                 ? inner_->run_into(inputs, destinations, context)
                 : inner_->run_into({inputs.begin(), inputs.begin() + own}, destinations, context);
    };
    return within("module", membership_.module, check_and_run);
  }

  bool is_predictable() const override { return inner_->is_predictable(); }

  ProgramInfo describe() const override {
    ProgramInfo info = inner_->describe();
    const std::string prefix = membership_.module + '.';
    for (NodeInfo& node : info.nodes) {
      node.names = mapped(node.names, [&](const std::string& name) { return prefix + name; });
    }
    for (RemovedOperation& operation : info.removed) {
      operation.name.insert(0, prefix);
    }
    return info;
  }

 private:
  Membership membership_;
  std::shared_ptr<const Program> inner_;
};

}  // namespace

std::shared_ptr<const Program> make_member_program(Membership membership,
                                                   std::shared_ptr<const Program> inner) {
  return std::make_shared<MemberProgram>(std::move(membership), std::move(inner));
}

}  // namespace stagewise
