// Writes docs/operators.md if STAGEWISE_UPDATE_DOCS is set, and otherwise checks it.

#include "graph/ops/registry.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/folder.hpp"

namespace stagewise::test {
namespace {

std::string describe_arity(Arity arity) {
  return arity.most == any_number    ? fmt::format("{} or more", arity.least)
         : arity.most == arity.least ? std::to_string(arity.least)
                                     : fmt::format("{} to {}", arity.least, arity.most);
}

std::string describe_breaks(const Operator& rules) {
  std::string inputs;
  for (const std::size_t input : rules.shaping_inputs) {
    if (input < rules.inputs.most) {
      inputs += fmt::format("{}{}", inputs.empty() ? "By input " : ", ", input);
    }
  }
  return rules.produce ? "Always" : inputs;
}

std::string operators_page() {
  std::vector<std::string_view> types = operator_types();
  std::erase_if(types, [](std::string_view type) { return type.find('.') != type.npos; });
  std::string page = fmt::format(
      "# Operators\n\n"
      "<!-- From the registry: STAGEWISE_UPDATE_DOCS=1 scripts/test -R graph -->\n\n"
      "Stagewise has these {} standard operators, up to opset {}. [Limits](limits.md) says what "
      "it\n"
      "lacks. A [break operation](architecture.md#break-operations) gets a stage of its own. \"By "
      "input\"\n"
      "means that it is one where that input, counted from 0, depends on a request's data.\n\n"
      "| Operator | Inputs | Outputs | Break operation |\n|---|---|---|---|\n",
      types.size(), newest_opset);
  for (const std::string_view type : types) {
    const Operator& rules = *find_operator({.type = std::string(type)});
    page += fmt::format("| {} | {} | {} | {} |\n", type, describe_arity(rules.inputs),
                        describe_arity(rules.outputs), describe_breaks(rules));
  }
  return page;
}

TEST_CASE("the page of operators is the registry's") {
  const std::filesystem::path page = STAGEWISE_DOCS "/operators.md";
  if (std::getenv("STAGEWISE_UPDATE_DOCS") != nullptr) {
    write_file(page, operators_page());
  }
  CHECK_MESSAGE(read_file(page) == operators_page(), "run it again with STAGEWISE_UPDATE_DOCS=1");
}

}  // namespace
}  // namespace stagewise::test
