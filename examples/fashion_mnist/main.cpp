// Streams the test images of Fashion-MNIST through a small CNN, cut into stages.

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <chrono>

#include <stagewise/stagewise.hpp>

namespace {

constexpr std::int64_t side = 28;
constexpr std::size_t image_bytes = side * side;

/// The bytes of a gzipped IDX file that follow its header.
std::vector<std::uint8_t> read_idx(const std::filesystem::path& path, std::size_t header_bytes) {
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> file(gzopen(path.c_str(), "rb"), gzclose);
  std::vector<std::uint8_t> bytes;
  std::array<std::uint8_t, 1 << 16> chunk{};
  int count = 0;
  while (file && (count = gzread(file.get(), chunk.data(), chunk.size())) > 0) {
    bytes.insert(bytes.end(), chunk.begin(), chunk.begin() + count);
  }
  if (count < 0 || bytes.size() <= header_bytes) {
    throw stagewise::Error(fmt::format("cannot read {}", path.string()));
  }
  return {bytes.begin() + static_cast<std::ptrdiff_t>(header_bytes), bytes.end()};
}

stagewise::Tensor to_input(std::span<const std::uint8_t> pixels) {
  stagewise::Tensor image(stagewise::ElementType::Float32, {1, 1, side, side});
  std::ranges::transform(pixels, image.values<float>().begin(),
                         [](float pixel) { return pixel / 255; });
  return image;
}

std::ptrdiff_t best_class(const stagewise::Tensor& logits) {
  const std::span<const float> scores = logits.values<float>();
  return std::ranges::max_element(scores) - scores.begin();
}

void print_stages(const stagewise::Pipeline& pipeline, double seconds) {
  constexpr const char* row = "{:>5}  {:>5}  {:>9}  {:>8}  {:>10}  {:>10}  {}\n";
  fmt::print(row, "stage", "nodes", "est. cost", "requests", "µs each", "cores busy", "gives");
  const std::vector<stagewise::StageLoad> loads = pipeline.stage_loads();
  for (std::size_t index = 0; index < loads.size(); ++index) {
    const stagewise::StageInfo& stage = pipeline.plan().stages[index];
    const stagewise::StageLoad& load = loads[index];
    fmt::print(row, index, stage.nodes.size(), fmt::format("{:.0f}%", 100 * stage.estimated_share),
               load.requests,
               fmt::format("{:.0f}", 1e6 * load.busy_seconds / static_cast<double>(load.requests)),
               fmt::format("{:.2f}", load.busy_seconds / seconds), stage.outputs.front());
  }
}

void classify(const std::filesystem::path& model, const std::filesystem::path& dataset) {
  const std::vector<std::uint8_t> pixels = read_idx(dataset / "t10k-images-idx3-ubyte.gz", 16);
  const std::vector<std::uint8_t> labels = read_idx(dataset / "t10k-labels-idx1-ubyte.gz", 8);
  if (pixels.size() != labels.size() * image_bytes) {
    throw stagewise::Error("the data set does not have one 28 x 28 image for each label");
  }
  stagewise::Pipeline pipeline = stagewise::load(model, {.stages = 3, .in_flight = 32});

  const auto start = std::chrono::steady_clock::now();
  std::vector<std::future<stagewise::Tensors>> results;
  for (std::size_t image = 0; image < labels.size(); ++image) {
    const auto own_pixels = std::span(pixels).subspan(image * image_bytes, image_bytes);
    results.push_back(pipeline.submit({{"image", to_input(own_pixels)}}));
  }
  int right = 0;
  for (std::size_t image = 0; image < labels.size(); ++image) {
    right += best_class(results[image].get().at("logits")) == labels[image] ? 1 : 0;
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;

  const auto count = static_cast<double>(labels.size());
  fmt::print("accuracy  {:.2f}% of {} Fashion-MNIST test images\n", 100 * right / count,
             labels.size());
  fmt::print("rate      {:.0f} images a second on {} threads\n\n", count / time.count(),
             pipeline.options().threads);
  print_stages(pipeline, time.count());
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 3) {
    throw stagewise::Error("usage: fashion_mnist MODEL DATASET_FOLDER");
  }
  classify(arguments[1], arguments[2]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
