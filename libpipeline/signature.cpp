#include "libpipeline/signature.hpp"

#include <algorithm>

#include "graph/error.hpp"
#include "graph/shape.hpp"

namespace stagewise {
namespace {

/// A model may list hundreds of its weights as optional inputs.
constexpr std::size_t most_optional_listed = 8;

std::string list(const std::vector<TensorInfo>& entries, std::size_t most) {
  std::string text;
  for (std::size_t entry = 0; entry < std::min(entries.size(), most); ++entry) {
    const TensorInfo& info = entries[entry];
    text += fmt::format("{}{} ({})", entry > 0 ? ", " : "", quote(info.name),
                        describe(info.type, info.shape));
  }
  return entries.empty() ? "none" : text + (entries.size() > most ? ", ..." : "");
}

bool fits(const Tensor& tensor, const TensorInfo& info) {
  return tensor.type() == info.type && (!info.shape || compatible(tensor.shape(), *info.shape));
}

}  // namespace

const TensorInfo* find_named(const std::vector<TensorInfo>& entries, std::string_view name) {
  const auto found = std::ranges::find(entries, name, &TensorInfo::name);
  return found == entries.end() ? nullptr : &*found;
}

void Signature::check(const Tensors& request) const {
  std::string faults;
  bool names_are_wrong = false;
  const auto report = [&](const std::string& fault) {
    faults += (faults.empty() ? "" : "; ") + fault;
  };

  for (const auto& [name, tensor] : request) {
    const TensorInfo* info = find_named(inputs, name);
    info = info != nullptr ? info : find_named(optional_inputs, name);
    if (info == nullptr) {
      report("unknown input " + quote(name));
      names_are_wrong = true;
    } else if (!fits(tensor, *info)) {
      report(fmt::format("input {} is {}, but the model expects {}", quote(name),
                         tensor ? describe(tensor.type(), tensor.shape()) : "no tensor",
                         describe(info->type, info->shape)));
    }
  }
  for (const TensorInfo& info : inputs) {
    if (!request.contains(info.name)) {
      report("missing input " + quote(info.name));
      names_are_wrong = true;
    }
  }

  if (names_are_wrong) {
    report("the model's inputs are " + list(inputs, inputs.size()));
    if (!optional_inputs.empty()) {
      report("optional are " + list(optional_inputs, most_optional_listed));
    }
  }
  if (!faults.empty()) {
    throw Error(faults);
  }
}

}  // namespace stagewise
