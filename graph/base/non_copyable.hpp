#pragma once

/// The base of classes that own something which must be released exactly once.
namespace stagewise {

struct NonCopyable {
  NonCopyable() = default;
  NonCopyable(const NonCopyable&) = delete;
  NonCopyable& operator=(const NonCopyable&) = delete;
};

}  // namespace stagewise
