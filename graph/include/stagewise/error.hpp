#pragma once

#include <stdexcept>

namespace stagewise {

/// The one exception type. Its message names the cause and where it arose, for example
/// `stage 2, Conv "layer3.conv1": input has 64 channels, the weights expect 128`.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace stagewise
