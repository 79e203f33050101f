#pragma once

#include <limits>
#include <set>

#include "libpipeline/serve/base/json_reader.hpp"

namespace stagewise::serve {

/// Reads one object of a request. A field that is null counts as absent. One of the wrong type or
/// out of range is a `Refusal` that names it.
class Fields {
 public:
  /// `path` is the object's own name, such as "messages[2]"; empty for the whole request. The JSON
  /// must outlive this.
  explicit Fields(const Json& json, std::string path = "");

  /// Null if it is absent.
  const Json* find(const std::string& key);
  const Json& required(const std::string& key);

  std::optional<std::string> text(const std::string& key);
  std::string required_text(const std::string& key);
  std::optional<bool> flag(const std::string& key);
  std::optional<double> number(const std::string& key, double least, double most);
  std::optional<std::int64_t> integer(const std::string& key, std::int64_t least,
                                      std::int64_t most = std::numeric_limits<std::int64_t>::max());
  /// Empty if it is absent.
  Fields object(const std::string& key);
  /// A list of objects; empty if it is absent.
  std::vector<Fields> objects(const std::string& key);

  /// For fields that cannot change the answer.
  void ignore(std::initializer_list<const char*> keys);
  /// For a feature that the server lacks: the field may only have a value that leaves it off.
  void allow_only(const std::string& key, const std::vector<Json>& values);
  /// Refuses every field that nothing above has asked for.
  void refuse_others() const;

  /// `complaint` continues a sentence that begins with the field's name.
  [[noreturn]] void refuse(const std::string& key, std::string_view complaint) const;

 private:
  std::string path_of(const std::string& key) const;

  const Json* json_;
  std::string path_;
  std::set<std::string> asked_;
};

}  // namespace stagewise::serve
