#include "libpipeline/serve/access.hpp"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include <algorithm>

#include "graph/base/mapped_file.hpp"
#include "graph/base/text.hpp"
#include "libpipeline/io/text_file.hpp"
#include "libpipeline/serve/base/log.hpp"

namespace stagewise::serve {
namespace {

const unsigned char* unsigned_data(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

std::string hash_of(std::string_view key) {
  std::string hash(SHA256_DIGEST_LENGTH, '\0');
  SHA256(unsigned_data(key), key.size(), reinterpret_cast<unsigned char*>(hash.data()));
  return hash;
}

/// A bearer's token, or the password that a browser asks its user for.
std::string key_in(std::string_view authorization) {
  const std::string scheme = lower_case(authorization.substr(0, authorization.find(' ')));
  const std::string_view token = trimmed(authorization.substr(scheme.size()));
  if (scheme != "basic") {
    return scheme == "bearer" ? std::string(token) : "";
  }
  std::vector<unsigned char> decoded(token.size() + 1);
  EVP_DecodeBlock(decoded.data(), unsigned_data(token), static_cast<int>(token.size()));
  const std::string user_and_password(decoded.begin(), std::ranges::find(decoded, 0));
  return user_and_password.substr(user_and_password.find(':') + 1);
}

std::set<std::string> read_key_hashes(const std::filesystem::path& file) {
  std::set<std::string> hashes;
  for (const std::string& line : io::filled_lines(io::read_text(file))) {
    if (line.starts_with('#')) {
      continue;
    }
    if (!std::ranges::all_of(line, is_visible_ascii)) {
      fail("key {} has a space or a letter that is not ASCII; a line is one key, or begins with #",
           hashes.size() + 1);
    }
    hashes.insert(hash_of(line));
  }
  if (hashes.empty()) {
    fail("it has no key");
  }
  return hashes;
}

}  // namespace

Access::Access(const AccessOptions& options, const std::vector<cluster::Address>& addresses) {
  if (!options.api_keys.empty()) {
    key_hashes_ =
        with_context(naming(options.api_keys), [&] { return read_key_hashes(options.api_keys); });
  }
  for (const cluster::Address& address : addresses) {
    if (!address.is_loopback() && key_hashes_.empty() && !options.is_open) {
      fail("other machines can reach {}; give --api-keys FILE, or --no-auth to let anybody in",
           address.text());
    }
    if (!address.is_loopback() && !key_hashes_.empty() && options.tls.certificate.empty()) {
      log(Level::Warning, "without --tls-cert, API keys cross the network as plain text",
          {{"address", address.text()}});
    }
  }
}

void Access::check(const Head& head) const {
  if (key_hashes_.empty() || head.is_probe()) {
    return;
  }
  const std::string key = key_in(head.header("authorization"));
  if (key.empty()) {
    refuse(Status::Unauthenticated, "the request needs the header Authorization: Bearer API_KEY");
  }
  if (!key_hashes_.contains(hash_of(key))) {
    refuse(Status::Unauthenticated, "the API key is wrong");
  }
}

}  // namespace stagewise::serve
