#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "libpipeline/text/tokenizer/token.hpp"

/// Reading the JSON of a tokenizer, with errors that say where in it the fault lies.
namespace stagewise::text {

/// A value within a document, which must outlive it. Each reading throws for another kind of value.
class Field {
 public:
  explicit Field(const nlohmann::json& document) : json_(&document) {}

  /// False if the value is missing or null.
  explicit operator bool() const;
  bool is_text() const;
  bool is_list() const;

  /// A member of what is missing is missing too.
  Field operator[](const std::string& key) const;
  Field item(std::size_t index) const;
  /// The length of a list.
  std::size_t size() const;
  void for_each_member(const std::function<void(const std::string&, const Field&)>& visit) const;

  const std::string& text() const;
  std::string text(std::string_view fallback) const;
  /// A text of exactly one character.
  const std::string& character() const;
  /// The place of the text among the choices.
  std::size_t choice(const std::vector<std::string_view>& choices) const;
  bool flag(bool fallback) const;
  double number() const;
  std::size_t count() const;
  Token id() const;

  /// The steps of a component, in order: none if it is missing, and for the type "Sequence" those
  /// listed under `key`.
  std::vector<Field> steps(const std::string& key) const;

  /// Throws "where the value is: `problem`".
  [[noreturn]] void refuse(std::string_view problem) const;
  /// Throws that the component's type is not supported.
  [[noreturn]] void refuse_type() const;

 private:
  Field(const nlohmann::json* json, std::string path) : json_(json), path_(std::move(path)) {}
  void require(bool is_right, std::string_view kind) const;

  /// Null if the value is missing.
  const nlohmann::json* json_;
  /// Such as "model.merges[3]".
  std::string path_;
};

}  // namespace stagewise::text
