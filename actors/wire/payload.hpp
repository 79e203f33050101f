#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

/// A message as it is between the archive and a link: a list of blobs.
namespace stagewise::cluster {

/// Bytes that nobody changes, and what keeps them alive.
struct Blob {
  static Blob of(std::string text) {
    const auto held = std::make_shared<const std::string>(std::move(text));
    return {held, std::as_bytes(std::span(*held))};
  }

  std::shared_ptr<const void> owner;
  std::span<const std::byte> bytes;
};

/// A value as bytes. The first blob describes it, and the others are the elements of its larger
/// tensors, which are not copied.
using Payload = std::vector<Blob>;

}  // namespace stagewise::cluster
