#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

/// The codings of HTTP's bodies and of gRPC's messages.
namespace stagewise::serve {

enum class Coding : std::uint8_t { Gzip, Deflate };

std::string_view name_of(Coding coding);
/// Nothing for "identity" or an empty name. Throws a `Refusal` for one that is unknown.
std::optional<Coding> coding_named(std::string_view name);
/// The one that an `Accept-Encoding` header likes best, if it likes any.
std::optional<Coding> accepted_coding(std::string_view header);

std::string compress(std::string_view bytes, Coding coding);
/// Takes either coding, and gives the result in pieces, so that `take` can throw before it is all
/// in memory.
void decompress(std::string_view bytes, const std::function<void(std::string_view)>& take);

}  // namespace stagewise::serve
