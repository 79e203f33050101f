// `stagewise backends`

#include <stagewise/backend.hpp>

#include "graph/base/error.hpp"
#include "libpipeline/cli/flags/command.hpp"
#include "libpipeline/io/json.hpp"

namespace stagewise::cli {

int backends(const Command& command) {
  io::Json json = io::Json::array();
  for (const auto& [name, is_usable, description] : list_backends()) {
    json.push_back({{"name", name}, {"is_usable", is_usable}, {"description", description}});
    if (!command.json) {
      fmt::print("{:8} {}{}\n", printable(name),
                 is_usable ? "" : "cannot start: ", printable(description));
    }
  }
  if (command.json) {
    fmt::print("{}\n", io::to_text(json, 2));
  }
  return 0;
}

}  // namespace stagewise::cli
