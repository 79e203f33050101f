#include "libpipeline/embed/head.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/tensor/shape.hpp"
#include "libpipeline/checkpoint/safetensors.hpp"

namespace stagewise::embed {
namespace {

using Vector = std::vector<float>;

/// "Tanh", for "torch.nn.modules.activation.Tanh". A class from elsewhere keeps its whole name.
std::string torch_class(const std::string& name) {
  return name.starts_with("torch.") ? name.substr(name.rfind('.') + 1) : name;
}

/// As in PyTorch, a vector of zeros stays so.
Vector normalized(Vector vector) {
  const double squares = std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0);
  const auto length = static_cast<float>(std::max(std::sqrt(squares), 1e-12));
  std::ranges::transform(vector, vector.begin(), [length](float value) { return value / length; });
  return vector;
}

Vector read_stored(const checkpoint::Safetensors& file, const std::string& name,
                   const Shape& shape) {
  const auto found = file.tensors.find(name);
  if (found == file.tensors.end() || found->second.shape != shape) {
    fail("its weights have no tensor {} of shape {}", quote(name), to_string(shape));
  }
  Vector values(element_count(shape));
  found->second.read(0, values);
  return values;
}

Head read_dense(const checkpoint::Fields& config, const std::filesystem::path& folder) {
  const std::string activation = config.text("activation_function", "torch.nn.Tanh");
  const bool takes_tanh = torch_class(activation) == "Tanh";
  if (!takes_tanh && torch_class(activation) != "Identity") {
    fail("the activation {} is not supported", quote(activation));
  }
  if (config.flag("use_residual", false)) {
    fail(R"("use_residual" is not supported)");
  }
  const std::int64_t columns = config.count("in_features");
  const std::int64_t rows = config.count("out_features");
  const checkpoint::Safetensors file(folder);
  Vector weights = read_stored(file, "linear.weight", {rows, columns});
  Vector bias = config.flag("bias", true) ? read_stored(file, "linear.bias", {rows}) : Vector(rows);
  return [=, weights = std::move(weights), bias = std::move(bias)](const Vector& input) {
    if (std::ssize(input) != columns) {
      fail("a Dense module takes {} values, but gets {}", columns, input.size());
    }
    Vector output = bias;
    for (std::int64_t row = 0; row < rows; ++row) {
      const float sum = std::transform_reduce(input.begin(), input.end(),
                                              weights.begin() + row * columns, bias[row]);
      output[row] = takes_tanh ? std::tanh(sum) : sum;
    }
    return output;
  };
}

Head read_finish(const Finish& finish) {
  Head head = finish.kind == Finish::Kind::Normalize ? Head(normalized) : nullptr;
  checkpoint::with_fields(finish.folder / "config.json", [&](const checkpoint::Fields& config) {
    for (const std::string key : {"module_input_name", "module_output_name"}) {
      if (const std::string name = config.text(key, "sentence_embedding");
          name != "sentence_embedding") {
        fail("a {} of {} is not supported", quote(key), quote(name));
      }
    }
    if (!head) {
      head = read_dense(config, finish.folder);
    }
  });
  if (!head) {
    fail("{} is missing", printable((finish.folder / "config.json").string()));
  }
  return head;
}

Head embedding_head(const EncoderFolder& folder, bool is_pooled) {
  std::vector<Head> steps;
  if (!is_pooled) {
    steps = folder.finishes ? mapped(*folder.finishes, read_finish) : std::vector<Head>{normalized};
  } else if (folder.finishes && !folder.finishes->empty() &&
             folder.finishes->back().kind == Finish::Kind::Normalize) {
    // A graph that pools has the later modules too. Normalizing once more does no harm.
    steps.emplace_back(normalized);
  }
  return [steps = std::move(steps), kept = folder.kept_dimensions](Vector vector) {
    for (const Head& step : steps) {
      vector = step(std::move(vector));
    }
    vector.resize(std::min(std::ssize(vector), kept.value_or(std::ssize(vector))));
    return vector;
  };
}

/// A folder's Identity is overruled, since clients expect scores from 0 to 1. The order stays.
Head reranking_head(const EncoderFolder& folder, bool has_probabilities) {
  if (const std::string name = torch_class(folder.activation);
      !name.empty() && name != "Identity" && name != "Sigmoid") {
    fail("{}: the activation {} is not supported", printable(folder.path.string()),
         quote(folder.activation));
  }
  return [has_probabilities](const Vector& labels) {
    if (labels.empty() || labels.size() > 2) {
      fail("the model gives {} labels, but a reranker has one or two", labels.size());
    }
    // The softmax of two logits gives the second the sigmoid of their difference.
    const float logit = labels.size() == 2 ? labels[1] - labels[0] : labels[0];
    return Vector{has_probabilities ? labels.back() : 1 / (1 + std::exp(-logit))};
  };
}

}  // namespace

Head read_head(const EncoderFolder& folder, const EncoderGraph& graph) {
  using enum EncoderGraph::Result;
  return graph.scores() ? reranking_head(folder, graph.result == Probabilities)
                        : embedding_head(folder, graph.result == Embedding);
}

}  // namespace stagewise::embed
