#include "libpipeline/cli/flags/flag_values.hpp"

#include <cmath>

#include "libpipeline/io/scalars.hpp"

namespace stagewise::cli {

CLI::Validator number_that_is(const std::string& wanted, bool (*test)(double)) {
  const auto check = [=](const std::string& text) {
    double value = 0;
    const bool is_valid =
        CLI::detail::lexical_cast(text, value) && std::isfinite(value) && test(value);
    return is_valid ? std::string() : fmt::format("{} is not {}", quote(text), wanted);
  };
  return {check, ""};
}

CLI::Validator positive() {
  return number_that_is("a number above 0", [](double value) { return value > 0; });
}

CLI::Validator not_empty() {
  return {[](const std::string& text) { return std::string(text.empty() ? "it is empty" : ""); },
          ""};
}

void add_size(CLI::App& app, const std::string& name, std::int64_t& bytes, const std::string& help,
              bool may_be_zero) {
  const auto set = [&bytes, name, may_be_zero](const std::string& text) {
    bytes = parsed(name, text, io::parse_bytes);
    if (bytes == 0 && !may_be_zero) {
      throw CLI::ValidationError(name, "it must be above 0");
    }
  };
  app.add_option_function<std::string>(name, set, help)->type_name("SIZE");
}

CLI::Option* add_seconds(CLI::App& app, const std::string& name, std::chrono::milliseconds& time,
                         const std::string& help) {
  const auto set = [&time](double seconds) {
    time = std::chrono::milliseconds(std::llround(1000 * seconds));
  };
  return app.add_option_function<double>(name, set, help)
      ->check(number_that_is("from 0 to a day",
                             [](double value) { return value >= 0 && value <= 86'400; }))
      ->type_name("S");
}

}  // namespace stagewise::cli
