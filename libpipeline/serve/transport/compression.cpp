#include "libpipeline/serve/transport/compression.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <array>
#include <memory>
#include <sstream>

#include "graph/base/text.hpp"
#include "libpipeline/serve/base/refusal.hpp"

namespace stagewise::serve {
namespace {

// zlib takes its choice of wrapper as a number that is added to the window's bits.
constexpr int gzip_wrapper = 16;
constexpr int either_wrapper = 32;

using Pieces = std::array<Bytef, std::size_t{64} << 10>;

void set_input(z_stream& stream, std::string_view bytes) {
  if (!std::in_range<uInt>(bytes.size())) {
    fail("{} bytes are too many to compress", bytes.size());
  }
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = static_cast<uInt>(bytes.size());
}

/// Calls `step` with room for one piece, and hands that on.
int next_piece(z_stream& stream, int (*step)(z_stream*, int), int flush, const auto& take) {
  Pieces piece;
  stream.next_out = piece.data();
  stream.avail_out = piece.size();
  const int result = step(&stream, flush);
  take({reinterpret_cast<const char*>(piece.data()), piece.size() - stream.avail_out});
  return result;
}

}  // namespace

std::string_view name_of(Coding coding) {
  return coding == Coding::Gzip ? "gzip" : "deflate";
}

std::optional<Coding> coding_named(std::string_view name) {
  const std::string word = lower_case(name);
  if (word.empty() || word == "identity") {
    return std::nullopt;
  }
  if (word != "gzip" && word != "deflate") {
    refuse(Status::UnknownEncoding, "the encoding {} is neither gzip nor deflate", quote(name));
  }
  return word == "gzip" ? Coding::Gzip : Coding::Deflate;
}

std::optional<Coding> accepted_coding(std::string_view header) {
  if (header.empty()) {
    return std::nullopt;
  }
  std::optional<Coding> best;
  double best_quality = 0;
  std::istringstream list(lower_case(header));
  for (std::string item; std::getline(list, item, ',');) {
    const std::string_view name = trimmed(std::string_view(item).substr(0, item.find(';')));
    const std::size_t mark = item.find("q=");
    const double quality = mark != std::string::npos ? std::strtod(&item[mark + 2], nullptr) : 1;
    if (quality > best_quality && (name == "gzip" || name == "deflate" || name == "identity")) {
      best = coding_named(name);
      best_quality = quality;
    }
  }
  return best;
}

std::string compress(std::string_view bytes, Coding coding) {
  z_stream stream{};
  const int window = MAX_WBITS + (coding == Coding::Gzip ? gzip_wrapper : 0);
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, window, 8, Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ending(&stream, deflateEnd);
  set_input(stream, bytes);
  std::string packed;
  const std::function<void(std::string_view)> keep = [&](std::string_view more) { packed += more; };
  while (next_piece(stream, deflate, Z_FINISH, keep) == Z_OK) {
  }
  return packed;
}

void decompress(std::string_view bytes, const std::function<void(std::string_view)>& take) {
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + either_wrapper) != Z_OK) {
    throw std::bad_alloc();
  }
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ending(&stream, inflateEnd);
  set_input(stream, bytes);
  for (int result = Z_OK; result != Z_STREAM_END || stream.avail_in > 0;) {
    if (result == Z_STREAM_END) {
      inflateReset(&stream);  // A gzip file may have several members.
    }
    result = next_piece(stream, inflate, Z_NO_FLUSH, take);
    if (result != Z_OK && result != Z_STREAM_END) {
      fail("the compressed request is damaged: {}",
           stream.msg != nullptr ? stream.msg : "it ends too early");
    }
  }
}

}  // namespace stagewise::serve
