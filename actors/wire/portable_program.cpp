#include "actors/wire/portable_program.hpp"

#include <xxhash.h>

#include "graph/base/mapped_file.hpp"

namespace stagewise::cluster {

BlobKey BlobKey::of(std::span<const std::byte> bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.high64, hash.low64, bytes.size()};
}

Package Package::of(Payload payload, Needs needs) {
  Package package{std::move(payload), {}, std::move(needs)};
  package.needs.is_portable = true;
  for (const Blob& blob : package.payload) {
    package.keys.push_back(BlobKey::of(blob.bytes));
    MappedFile::evict(blob.bytes);
    package.needs.weight_bytes += static_cast<double>(blob.bytes.size());
  }
  return package;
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
