#pragma once

#include <set>

#include "actors/wire/portable_program.hpp"
#include "libpipeline/compose/definition.hpp"

/// What workers are sent for each kind of program, and how they make it from that.
namespace stagewise {

/// The `Build` for a pipeline with workers. A program that they can make is a `PortableProgram`,
/// whose kernels are compiled only on the hosts that run it.
std::shared_ptr<const Program> build_for_workers(StageSource source);

/// The function libraries and the Python modules that a worker was started with.
class Libraries {
 public:
  /// Runs their code. Throws for one that cannot be loaded, or two with one file name.
  explicit Libraries(const std::vector<std::filesystem::path>& files);

  /// Runs its code. Throws if it cannot be imported, or offers no function.
  void import_module(const std::string& module);

  /// As in `Needs::module`.
  const std::set<std::string>& modules() const { return modules_; }

  /// A peer's word for a library is only compared with these files' names, and never opened.
  /// Likewise its word for a Python function is only compared with those that are offered.
  std::shared_ptr<const Definition> make(const FunctionName& function) const;

 private:
  std::map<std::string, std::filesystem::path> files_;
  std::set<std::string> imported_;
  std::set<std::string> modules_;
};

/// Each of the `offered` backends is loaded and started when a stage first needs it. The result is
/// for one thread at a time.
cluster::Unpack make_unpack(std::set<std::string> offered,
                            std::shared_ptr<const Libraries> libraries);

}  // namespace stagewise
