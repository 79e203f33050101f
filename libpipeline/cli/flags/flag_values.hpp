#pragma once

// The kinds of value that flags take.

#include <CLI/CLI.hpp>

#include "graph/base/error.hpp"

namespace stagewise::cli {

/// Unlike CLI11's own ranges, it refuses NaN, and its message is in words.
CLI::Validator number_that_is(const std::string& wanted, bool (*test)(double));
CLI::Validator positive();
CLI::Validator not_empty();

/// An option such as `--memory 64MiB`.
void add_size(CLI::App& app, const std::string& name, std::int64_t& bytes, const std::string& help,
              bool may_be_zero = true);

/// An option such as `--silence 0.5`, of up to a day.
CLI::Option* add_seconds(CLI::App& app, const std::string& name, std::chrono::milliseconds& time,
                         const std::string& help);

/// Makes an error of `parse` one of the command line.
template <typename Parse>
auto parsed(const std::string& option, const std::string& text, const Parse& parse) {
  try {
    return parse(text);
  } catch (const Error& error) {
    throw CLI::ValidationError(option, error.what());
  }
}

/// An option that is given once for each value, and so leaves the arguments after it alone.
template <typename Value>
CLI::Option* add_repeated(CLI::App& app, const std::string& name, std::vector<Value>& values,
                          const std::string& help) {
  return app.add_option(name, values, help)->allow_extra_args(false);
}

}  // namespace stagewise::cli
