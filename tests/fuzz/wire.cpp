// What a peer sends: a stream of frames, whose payloads are messages or programs.

#include "actors/wire/messages.hpp"

#include "actors/net/channel.hpp"
#include "libpipeline/compile/backend_registry.hpp"
#include "libpipeline/remote/shipping.hpp"
#include "tests/fuzz/target.hpp"

namespace stagewise::fuzz {
namespace {

using namespace cluster;

void try_stream(std::string_view bytes) {
  Channel channel(false);
  std::vector<char> answer;
  for (constexpr std::size_t piece = 61; !bytes.empty();
       bytes.remove_prefix(std::min(piece, bytes.size()))) {
    for (const Payload& payload : channel.read(test::bytes_of(bytes.substr(0, piece)))) {
      channel.send(encode(decode(payload)));
    }
    channel.write(answer);
  }
}

}  // namespace

/// The first byte says what the rest is, since a change within frames would mostly break those.
void try_input(std::string_view input) {
  static const Unpack unpack =
      make_unpack({"cpu"}, std::make_shared<Libraries>(std::vector<std::filesystem::path>()));
  const std::string rest(input.substr(input.empty() ? 0 : 1));
  if (input.starts_with('m')) {
    decode(encode(decode({Blob::of(rest)})));
  } else if (input.starts_with('p')) {
    unpack({Blob::of(rest)})->describe();
  } else {
    try_stream(rest);
  }
}

}  // namespace stagewise::fuzz
