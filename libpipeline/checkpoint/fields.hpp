#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

/// Checked access to the JSON in a checkpoint: its configuration, its index and its headers.
namespace stagewise::checkpoint {

/// The fields of a JSON object. Reading one throws, with its key, if it is of the wrong kind, or
/// if it is missing and there is no fallback. A null counts as missing.
class Fields {
 public:
  static Fields parse(std::string_view text);
  /// Of a JSON list of objects.
  static std::vector<Fields> parse_list(std::string_view text);

  std::vector<std::string> keys() const;
  bool has(const std::string& key) const;
  /// Whether the key is there with the value null.
  bool is_null(const std::string& key) const;
  bool is_list(const std::string& key) const;
  bool is_object(const std::string& key) const;

  /// One without fields, if it is missing.
  Fields object(const std::string& key) const;
  bool flag(const std::string& key, bool fallback) const;
  std::string text(const std::string& key, std::optional<std::string> fallback = {}) const;
  /// From `least` to `largest_count`.
  std::int64_t count(const std::string& key, std::optional<std::int64_t> fallback = {},
                     std::int64_t least = 1) const;
  /// Above 0, and within the range of float32.
  double positive(const std::string& key, std::optional<double> fallback = {}) const;

  std::vector<std::string> texts(const std::string& key) const;
  std::vector<double> positives(const std::string& key) const;
  /// Whole numbers from 0 on.
  std::vector<std::int64_t> sizes(const std::string& key) const;

  /// No product of two counts overflows.
  static constexpr std::int64_t largest_count = std::int64_t{1} << 24;

 private:
  explicit Fields(std::shared_ptr<const nlohmann::json> object) : object_(std::move(object)) {}

  /// `kind` says in words what `fits` accepts.
  template <typename Fits>
  const nlohmann::json& required(const std::string& key, std::string_view kind,
                                 const Fits& fits) const;

  std::shared_ptr<const nlohmann::json> object_;
};

/// Does nothing if there is no such file. Errors name the file, those of `read` too.
void with_fields(const std::filesystem::path& file, const std::function<void(const Fields&)>& read);

}  // namespace stagewise::checkpoint
