#pragma once

#include <filesystem>
#include <memory>

/// What the machines of one cluster know each other by.
namespace stagewise::cluster {

/// Writes a new authority, and a certificate and key from it, for their owner alone. It replaces no
/// file. The authority's own key is not kept, so nobody can make more.
void make_keys(const std::filesystem::path& folder);

/// A checked copy, in memory, of the files in such a folder. CAF reads them again for each
/// connection, and ends the process if it cannot.
class Keys {
 public:
  /// Throws an error that names the file and its fault.
  explicit Keys(const std::filesystem::path& folder);

  /// The text of the two certificates, which is the same for every copy of these keys.
  const std::string& identity() const { return identity_; }
  const std::string& authority_path() const { return *authority_; }
  const std::string& certificate_path() const { return *certificate_; }
  const std::string& key_path() const { return *key_; }

 private:
  std::string identity_;
  std::shared_ptr<const std::string> authority_;
  std::shared_ptr<const std::string> certificate_;
  std::shared_ptr<const std::string> key_;
};

}  // namespace stagewise::cluster
