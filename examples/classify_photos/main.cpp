// Classifies a folder of photos, decoding included, and writes a page that shows each with its
// class.

#include <fmt/format.h>
#include <fmt/ostream.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include <stagewise/stagewise.hpp>

namespace fs = std::filesystem;
using namespace stagewise;

namespace {

Pipeline make_pipeline(const fs::path& model) {
  return Builder()
      .add("decode", Module::builtin("decode_image"))
      .add("fit", Module::builtin("prepare_image"))
      .add("classify", Module::model(model))
      .add("best", Module::builtin("top_k", {{"k", "1"}, {"softmax", "true"}}))
      .input("photo", {"decode.file"})
      .connect("decode.image", "fit.image")
      .connect("fit.tensor", "classify.image")
      .connect("classify.logits", "best.scores")
      .output("class", "best.indices")
      .output("chance", "best.values")
      .build();
}

std::vector<fs::path> files_in(const fs::path& folder) {
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file() && !entry.path().filename().string().starts_with('.')) {
      files.push_back(entry.path());
    }
  }
  std::ranges::sort(files);
  return files;
}

std::vector<std::string> lines_of(const fs::path& file) {
  std::ifstream stream(file);
  if (!stream) {
    throw Error("cannot read " + file.string());
  }
  std::vector<std::string> lines;
  for (std::string line; std::getline(stream, line);) {
    lines.push_back(line);
  }
  return lines;
}

/// Empty if it cannot be read, which then fails its own request.
Tensor bytes_of(const fs::path& file) {
  std::ostringstream contents;
  contents << std::ifstream(file, std::ios::binary).rdbuf();
  const auto text = std::make_shared<std::string>(std::move(contents).str());
  return Tensor::borrow(ElementType::UInt8, {std::ssize(*text)}, text->data(), text);
}

std::string escaped(const std::string& text, bool is_address) {
  std::string safe;
  for (const unsigned char letter : text) {
    if (is_address ? std::isalnum(letter) != 0 || letter == '/' : letter != '<' && letter != '&') {
      safe += static_cast<char>(letter);
    } else {
      safe += is_address ? fmt::format("%{:02X}", letter) : fmt::format("&#{};", letter);
    }
  }
  return safe;
}

std::string caption_of(const Result& result, const std::vector<std::string>& labels) {
  if (result.error) {
    return result.error->what();
  }
  return fmt::format("{} ({:.0f}%)",
                     labels.at(result.outputs.at("class").values<std::int64_t>()[0]),
                     100 * result.outputs.at("chance").values<float>()[0]);
}

}  // namespace

int main(int count, char** words) try {
  if (count != 3 && count != 4) {
    throw Error("usage: classify_photos MODEL_FOLDER PHOTO_FOLDER [PAGE.html]");
  }
  const std::vector<fs::path> photos = files_in(words[2]);
  const std::vector<std::string> labels = lines_of(fs::path(words[1]) / "labels.txt");
  Pipeline pipeline = make_pipeline(fs::path(words[1]) / "model.onnx");

  const auto start = std::chrono::steady_clock::now();
  std::vector<std::string> captions;
  for (const fs::path& photo : photos) {
    // This waits while the pipeline is full. The callbacks come one at a time, in order.
    pipeline.submit({{"photo", bytes_of(photo)}}, [&](const Result& result) {
      captions.push_back(caption_of(result, labels));
      fmt::print("{}/{}\t{}\t{}\n", captions.size(), photos.size(),
                 photos[captions.size() - 1].string(), captions.back());
    });
  }
  pipeline.drain();
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;

  const fs::path file = count == 4 ? words[3] : "gallery.html";
  std::ofstream page(file);
  page << "<!doctype html><meta charset=utf-8><title>Photos</title><style>body {font-family: "
          "sans-serif} figure {display: inline-block} img {height: 200px}</style>\n";
  for (std::size_t place = 0; place < photos.size(); ++place) {
    fmt::print(page, "<figure><img loading=lazy src='{}'><figcaption>{}</figcaption></figure>\n",
               escaped(fs::absolute(photos[place]), true), escaped(captions[place], false));
  }
  if (!page.flush()) {
    throw Error("cannot write " + file.string());
  }
  fmt::print("{} photos in {:.3f} s; see {}\n", photos.size(), taken.count(), file.string());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
