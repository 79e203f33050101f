#include "actors/wire/portable_program.hpp"

#include <xxhash.h>

namespace stagewise::cluster {

BlockKey BlockKey::of(std::span<const std::byte> bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.high64, hash.low64, bytes.size()};
}

Cargo Cargo::of(Parcel parcel, Needs needs) {
  Cargo cargo{std::move(parcel), {}, std::move(needs)};
  cargo.needs.is_portable = true;
  for (const Block& block : cargo.parcel) {
    cargo.keys.push_back(BlockKey::of(block.bytes));
    cargo.needs.weight_bytes += static_cast<double>(block.bytes.size());
  }
  return cargo;
}

Cargo Cargo::with_head(Block head) const {
  Cargo other = *this;
  other.keys[0] = BlockKey::of(head.bytes);
  other.parcel[0] = std::move(head);
  return other;
}

const std::shared_ptr<const Program>& PortableProgram::here() const {
  if (!is_compiled_) {
    const std::lock_guard lock(compiling_);
    if (!is_compiled_) {
      compiled_ = make_();
      learn(compiled_->describe());
      is_compiled_ = true;
    }
  }
  return compiled_;
}

void PortableProgram::learn(ProgramInfo info) const {
  const std::lock_guard lock(describing_);
  if (!info_) {
    info_ = std::move(info);
  }
}

ProgramInfo PortableProgram::describe() const {
  const std::lock_guard lock(describing_);
  return info_.value_or(ProgramInfo());
}

}  // namespace stagewise::cluster
