#include "actors/net/tls_errors.hpp"

#include <openssl/bio.h>
#include <openssl/err.h>

namespace stagewise::cluster {
namespace {

thread_local bool is_isolating = false;

long clear_errors_if_waiting(BIO* socket, int operation, const char* /*data*/, std::size_t /*size*/,
                             int /*integer*/, long /*argument*/, int result,
                             std::size_t* /*processed*/) {
  if ((operation & BIO_CB_RETURN) != 0 && BIO_should_retry(socket) != 0) {
    ERR_clear_error();
  }
  return result;
}

/// CAF does not show its sessions, but OpenSSL calls this for each BIO that it makes.
void on_new_bio(void* made, void* /*data*/, CRYPTO_EX_DATA* /*slots*/, int /*slot*/,
                long /*argument*/, void* /*pointer*/) {
  auto* const bio = static_cast<BIO*>(made);
  if (is_isolating && BIO_method_type(bio) == BIO_TYPE_SOCKET) {
    BIO_set_callback_ex(bio, clear_errors_if_waiting);
  }
}

}  // namespace

void isolate_tls_errors() {
  [[maybe_unused]] static const int slot =
      BIO_get_ex_new_index(0, nullptr, on_new_bio, nullptr, nullptr);
  is_isolating = true;
}

}  // namespace stagewise::cluster
