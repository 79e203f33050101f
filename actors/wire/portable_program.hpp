#pragma once

#include <atomic>
#include <functional>
#include <mutex>

#include "actors/wire/payload.hpp"
#include "graph/backend/backend.hpp"

/// Programs in the form in which a coordinator holds them for its workers.
namespace stagewise::cluster {

/// Names a blob by its contents.
struct BlobKey {
  static BlobKey of(std::span<const std::byte> bytes);

  friend auto operator<=>(const BlobKey&, const BlobKey&) = default;

  std::uint64_t high = 0;
  std::uint64_t low = 0;
  std::uint64_t size = 0;
};

/// What a stage asks of its host. The bytes of values are guesses, for a typical request.
struct Needs {
  /// Otherwise it stays on the coordinator's machine.
  bool is_portable = false;
  /// The library's module that a worker must have loaded; or empty.
  std::string module;
  /// With what the backend derives from them.
  double weight_bytes = 0;
  double live_bytes = 0;
  double input_bytes = 0;
  double output_bytes = 0;
  /// The backend that a worker must offer; or empty.
  std::string backend;
  /// The path, on the coordinator's machine, of the library that `module` is from.
  std::string library;
};

/// What a worker makes a program from. Only those who make and unpack it know its form.
struct Package {
  /// Adds the payload to the weights of `needs`.
  static Package of(Payload payload, Needs needs);

  Payload payload;
  std::vector<BlobKey> keys;
  Needs needs;
};

using MakeProgram = std::function<std::shared_ptr<const Program>()>;
using Unpack = std::function<std::shared_ptr<const Program>(Payload)>;

/// A program that can be sent to workers. It is compiled here only if it is to run here.
class PortableProgram : public Program {
 public:
  /// Null if the program is of another kind.
  static const PortableProgram* of(const Program& program) {
    return dynamic_cast<const PortableProgram*>(&program);
  }

  PortableProgram(Package package, MakeProgram make)
      : package_(std::move(package)), make_(std::move(make)) {}

  const Package& package() const { return package_; }

  /// Compiles it at the first call, and throws if that fails.
  const std::shared_ptr<const Program>& here() const;
  /// Keeps a description from the first host that has compiled it.
  void learn(ProgramInfo info) const;

  std::vector<Value> run(const std::vector<Value>& inputs,
                         const RunContext& context) const override {
    return here()->run(inputs, context);
  }
  bool is_predictable() const override { return is_compiled_ && compiled_->is_predictable(); }
  ProgramInfo describe() const override;

 private:
  Package package_;
  MakeProgram make_;
  mutable std::mutex compiling_;
  mutable std::shared_ptr<const Program> compiled_;
  mutable std::atomic<bool> is_compiled_ = false;
  mutable std::mutex describing_;
  mutable std::optional<ProgramInfo> info_;
};

}  // namespace stagewise::cluster
