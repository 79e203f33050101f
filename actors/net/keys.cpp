#include "actors/net/keys.hpp"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>
#include <random>
#include <system_error>

#include "graph/base/error.hpp"
#include "graph/base/mapped_file.hpp"

namespace stagewise::cluster {
namespace {

namespace fs = std::filesystem;

constexpr const char* authority_name = "authority.pem";
constexpr const char* certificate_name = "certificate.pem";
constexpr const char* key_name = "key.pem";
constexpr int valid_days = 3653;
constexpr std::size_t largest_file = 1 << 20;

template <typename T, auto Free>
struct Freer {
  void operator()(T* object) const { Free(object); }
};
template <typename T, auto Free>
using Owned = std::unique_ptr<T, Freer<T, Free>>;
using Key = Owned<EVP_PKEY, EVP_PKEY_free>;
using Certificate = Owned<X509, X509_free>;
using Buffer = Owned<BIO, BIO_free>;

void require(bool has_succeeded) {
  if (!has_succeeded) {
    const char* const reason = ERR_reason_error_string(ERR_peek_last_error());
    ERR_clear_error();
    fail("OpenSSL: {}", reason != nullptr ? reason : "it gave no reason");
  }
}

Key new_key() {
  Key key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  require(key != nullptr);
  return key;
}

/// Without an issuer, it is an authority and signs itself.
Certificate certify(EVP_PKEY& key, const std::string& name, X509* issuer, EVP_PKEY& issuers_key) {
  Certificate made(X509_new());
  require(made != nullptr);
  X509* const signer = issuer != nullptr ? issuer : made.get();
  // It starts yesterday, for machines whose clocks are behind.
  require(X509_set_version(made.get(), X509_VERSION_3) == 1 &&
          ASN1_INTEGER_set(X509_get_serialNumber(made.get()), issuer != nullptr ? 2 : 1) == 1 &&
          X509_time_adj_ex(X509_getm_notBefore(made.get()), -1, 0, nullptr) != nullptr &&
          X509_time_adj_ex(X509_getm_notAfter(made.get()), valid_days, 0, nullptr) != nullptr &&
          X509_set_pubkey(made.get(), &key) == 1 &&
          X509_NAME_add_entry_by_txt(X509_get_subject_name(made.get()), "CN", MBSTRING_ASC,
                                     reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1,
                                     0) == 1 &&
          X509_set_issuer_name(made.get(), X509_get_subject_name(signer)) == 1);
  X509V3_CTX context{};
  X509V3_set_ctx(&context, signer, made.get(), nullptr, nullptr, 0);
  const auto extend = [&](int kind, const char* value) {
    const Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
        X509V3_EXT_conf_nid(nullptr, &context, kind, value));
    require(extension && X509_add_ext(made.get(), extension.get(), -1) == 1);
  };
  extend(NID_subject_key_identifier, "hash");
  if (issuer == nullptr) {
    extend(NID_basic_constraints, "critical,CA:TRUE,pathlen:0");
    extend(NID_key_usage, "critical,keyCertSign");
  } else {
    extend(NID_authority_key_identifier, "keyid");
    extend(NID_basic_constraints, "critical,CA:FALSE");
    extend(NID_key_usage, "critical,digitalSignature");
    extend(NID_ext_key_usage, "serverAuth,clientAuth");
  }
  require(X509_sign(made.get(), &issuers_key, EVP_sha256()) > 0);
  return made;
}

template <typename Write>
std::string text_from(const Write& write) {
  const Buffer buffer(BIO_new(BIO_s_mem()));
  require(buffer && write(buffer.get()) == 1);
  std::string text(BIO_ctrl_pending(buffer.get()), '\0');
  BIO_read(buffer.get(), text.data(), static_cast<int>(text.size()));
  return text;
}

void require_written(int descriptor, const std::string& text, const std::string& what) {
  if (descriptor < 0 || write(descriptor, text.data(), text.size()) != std::ssize(text)) {
    fail("cannot write {}: {}", what, std::generic_category().message(errno));
  }
}

/// Closes the descriptor with the last copy.
std::shared_ptr<const std::string> path_of(int descriptor) {
  return {new std::string(fmt::format("/proc/self/fd/{}", descriptor)),
          [descriptor](const std::string* path) {
            close(descriptor);
            delete path;
          }};
}

std::shared_ptr<const std::string> held_in_memory(const std::string& text) {
  const int descriptor = memfd_create("stagewise-keys", MFD_CLOEXEC);
  auto path = path_of(descriptor);
  require_written(descriptor, text, "a copy of the keys");
  return path;
}

/// The file's text, and what `parse` finds in it.
template <typename Object, typename Parse>
std::pair<std::string, Object> read_pem(const fs::path& file, const char* what,
                                        const Parse& parse) {
  return with_context(naming(file), [&] {
    const MappedFile mapped(file);
    const std::string text(reinterpret_cast<const char*>(mapped.bytes().data()),
                           std::min(mapped.bytes().size(), largest_file));
    const Buffer buffer(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
    // Without a callback, OpenSSL would ask the terminal for a passphrase.
    Object object(parse(
        buffer.get(), nullptr, [](char*, int, int, void*) { return -1; }, nullptr));
    ERR_clear_error();
    if (!object) {
      fail("it is not {}", what);
    }
    return std::pair(text, std::move(object));
  });
}

/// A root that shares a key with a group, as systemd does with a service, means to.
void require_private(const fs::path& file) {
  struct stat status {};
  if (stat(file.c_str(), &status) == 0 &&
      (status.st_mode & (status.st_uid == 0 ? S_IWGRP | S_IRWXO : S_IRWXG | S_IRWXO)) != 0) {
    fail("{}other users have access to it; run chmod 600 on it", naming(file)());
  }
}

void require_issued(X509& certificate, X509& authority, int purpose) {
  const Owned<X509_STORE, X509_STORE_free> store(X509_STORE_new());
  const Owned<X509_STORE_CTX, X509_STORE_CTX_free> check(X509_STORE_CTX_new());
  require(store && check && X509_STORE_add_cert(store.get(), &authority) == 1 &&
          X509_STORE_CTX_init(check.get(), store.get(), &certificate, nullptr) == 1 &&
          X509_STORE_CTX_set_purpose(check.get(), purpose) == 1);
  if (X509_verify_cert(check.get()) != 1) {
    ERR_clear_error();
    fail("it is not valid under {}: {}", authority_name,
         X509_verify_cert_error_string(X509_STORE_CTX_get_error(check.get())));
  }
}

}  // namespace

void make_keys(const fs::path& folder) {
  std::random_device random;
  const std::string cluster = fmt::format("Stagewise cluster {:08x}{:08x}", random(), random());
  const Key authoritys_key = new_key();
  const Key key = new_key();
  const Certificate authority = certify(*authoritys_key, cluster, nullptr, *authoritys_key);
  const Certificate certificate =
      certify(*key, cluster + " member", authority.get(), *authoritys_key);
  const std::map<fs::path, std::string> files{
      {folder / authority_name,
       text_from([&](BIO* out) { return PEM_write_bio_X509(out, authority.get()); })},
      {folder / certificate_name,
       text_from([&](BIO* out) { return PEM_write_bio_X509(out, certificate.get()); })},
      {folder / key_name, text_from([&](BIO* out) {
         return PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
       })}};

  std::error_code error;
  if (fs::create_directories(folder, error)) {
    fs::permissions(folder, fs::perms::owner_all, error);
  }
  if (error) {
    fail("cannot make the folder {}: {}", printable(folder.string()), error.message());
  }
  for (const auto& [file, text] : files) {
    if (fs::exists(fs::symlink_status(file, error))) {
      fail("{} exists, and a cluster may be using it; choose another folder",
           printable(file.string()));
    }
  }
  for (const auto& [file, text] : files) {
    const int descriptor = open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    const auto closer = path_of(descriptor);
    require_written(descriptor, text, printable(file.string()));
  }
}

Keys::Keys(const fs::path& folder) {
  if (std::error_code error; !fs::is_directory(folder, error)) {
    fail("there is no folder of keys at {}; `stagewise keys DIR` makes one",
         printable(folder.string()));
  }
  constexpr const char* in_pem = "a certificate in PEM form";
  const auto authority = read_pem<Certificate>(folder / authority_name, in_pem, PEM_read_bio_X509);
  const auto member = read_pem<Certificate>(folder / certificate_name, in_pem, PEM_read_bio_X509);
  const auto key =
      read_pem<Key>(folder / key_name, "a private key in PEM form, without a passphrase",
                    PEM_read_bio_PrivateKey);
  require_private(folder / key_name);
  with_context(naming(folder / certificate_name), [&] {
    require_issued(*member.second, *authority.second, X509_PURPOSE_SSL_CLIENT);
    require_issued(*member.second, *authority.second, X509_PURPOSE_SSL_SERVER);
    if (X509_check_private_key(member.second.get(), key.second.get()) != 1) {
      ERR_clear_error();
      fail("it does not belong to {}", key_name);
    }
  });
  identity_ = authority.first + member.first;
  authority_ = held_in_memory(authority.first);
  certificate_ = held_in_memory(member.first);
  key_ = held_in_memory(key.first);
  // As CAF will, which also refuses a key that is too weak.
  with_context(naming(folder), [this] {
    const Owned<SSL_CTX, SSL_CTX_free> trial(SSL_CTX_new(TLS_method()));
    require(trial && SSL_CTX_use_certificate_chain_file(trial.get(), certificate_->c_str()) == 1 &&
            SSL_CTX_use_PrivateKey_file(trial.get(), key_->c_str(), SSL_FILETYPE_PEM) == 1 &&
            SSL_CTX_load_verify_locations(trial.get(), authority_->c_str(), nullptr) == 1);
  });
}

}  // namespace stagewise::cluster
