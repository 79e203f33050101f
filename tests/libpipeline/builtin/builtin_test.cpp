#include <cmath>

#include "tests/libpipeline/compose/modules.hpp"

namespace stagewise::test {
namespace {

Tensors call(const std::string& name, const Settings& settings, const Tensors& inputs) {
  return load(Module::builtin(name, settings)).run(inputs);
}

Tensor boxes(const std::vector<float>& edges) {
  return Tensor::of<float>({std::ssize(edges) / 4, 4}, edges);
}

Tensors detections(const std::vector<float>& edges, const std::vector<float>& scores,
                   const Integers& classes) {
  return {{"boxes", boxes(edges)}, {"scores", floats(scores)}, {"classes", integers(classes)}};
}

/// Every pixel is (10, 20, 30).
Tensor plain_picture(std::int64_t height, std::int64_t width) {
  Tensor picture(ElementType::UInt8, {height, width, 3});
  for (std::int64_t at = 0; at < picture.size(); ++at) {
    picture.values<std::uint8_t>()[at] = static_cast<std::uint8_t>(10 * (at % 3 + 1));
  }
  return picture;
}

TEST_CASE("a letterbox has borders, in either order of colours and either layout") {
  const Tensors wide{{"image", plain_picture(2, 6)}};
  Settings settings{{"size", "3"}, {"fit", "letterbox"}, {"border", "0"},    {"scale", "10"},
                    {"mean", "0"}, {"std", "1"},         {"channels", "BGR"}};
  const Tensors planes = call("prepare_image", settings, wide);
  CHECK_RIGHT(planes.at("tensor"),
              Tensor::of<float>({1, 3, 3, 3}, {0, 0, 0, 3, 3, 3, 0, 0, 0, 0, 0, 0, 2, 2,
                                               2, 0, 0, 0, 0, 0, 0, 1, 1, 1, 0, 0, 0}));
  CHECK_RIGHT(planes.at("mapping"), floats({0.5, 0.5, 0, 1, 6, 2}));

  settings = {{"size", "1, 3"}, {"fit", "letterbox"}, {"layout", "hwc"}, {"type", "uint8"}};
  CHECK_RIGHT(call("prepare_image", settings, {{"image", plain_picture(4, 4)}}).at("tensor"),
              Tensor::of<std::uint8_t>({1, 3, 3}, {114, 114, 114, 10, 20, 30, 114, 114, 114}));
  CHECK_REFUSED(Module::builtin("prepare_image", {{"mean", "1,2"}}), "the mean has 2 numbers");
  CHECK_REFUSED(Module::builtin("prepare_image", {{"size", "0"}}), R"(setting "size")");
  CHECK_REFUSED(call("prepare_image", {}, {{"image", plain_picture(0, 4)}}), "no pixels");
}

TEST_CASE("a plain picture stays plain, whichever of its sides grow or shrink") {
  for (const char* const fit : {"crop", "stretch"}) {
    Pipeline pipeline = load(Module::builtin(
        "prepare_image", {{"size", "22,35"}, {"fit", fit}, {"layout", "hwc"}, {"type", "uint8"}}));
    for (const std::int64_t height : {1, 2, 19, 22, 23, 300}) {
      for (const std::int64_t width : {1, 3, 30, 35, 45, 451}) {
        CHECK_RIGHT(pipeline.run({{"image", plain_picture(height, width)}}).at("tensor"),
                    plain_picture(22, 35));
      }
    }
  }
}

TEST_CASE("boxes go back to the original picture under every fit, and stay inside it") {
  const auto restored = [](const std::string& fit) {
    const Tensors prepared =
        call("prepare_image", {{"size", "100"}, {"fit", fit}, {"crop_share", "1"}},
             {{"image", plain_picture(200, 400)}});
    return call("restore_boxes", {},
                {{"boxes", boxes({10, 30, 50, 110})}, {"mapping", prepared.at("mapping")}})
        .at("boxes");
  };
  CHECK_RIGHT(restored("stretch"), boxes({40, 60, 200, 200}));
  CHECK_RIGHT(restored("letterbox"), boxes({40, 20, 200, 200}));
  CHECK_RIGHT(restored("crop"), boxes({120, 60, 200, 200}));
}

TEST_CASE("each detector's format decodes to corners, scores and classes") {
  const auto decode = [](const std::string& format, const Tensor& raw) {
    return call("decode_boxes", {{"format", format}, {"size", "100,200"}}, {{"raw", raw}});
  };
  CHECK_RIGHT(decode("yolov5", Tensor::of<float>({1, 2, 7}, {50, 40, 20, 10, 0.5, 0.1, 0.8,  //
                                                             9, 9, 9, 9, 0.2, 1, 0})),
              detections({40, 35, 60, 45}, {0.4}, {1}));
  CHECK_RIGHT(decode("yolov8", Tensor::of<float>({1, 6, 2}, {9, 50, 9, 40, 9, 20, 9, 10,  //
                                                             0.1, 0.9, 0.2, 0.3})),
              detections({40, 35, 60, 45}, {0.9}, {0}));
  // The second of two cells in a row, moved half a cell down.
  const Tensor grid = Tensor::of<float>(
      {1, 7, 1, 2}, {0, 0.5, 0, 0, 0, std::atanh(0.5F), 0, 0, 0, 0, 1, 0.25, 0, 0.5});
  CHECK_RIGHT(decode("fastestdet", grid), detections({50, 25, 150, 75}, {0.5}, {1}));
  CHECK_REFUSED(decode("yolov5", Tensor(ElementType::Float32, {1, 9, 5})), "no room for classes");
  CHECK_REFUSED(Module::builtin("decode_boxes"), R"(setting "format" is missing)");
}

TEST_CASE("nms keeps the best of overlapping boxes, by class or across classes") {
  const Tensors found = detections({0, 0, 10, 10, 1, 0, 11, 10, 1, 0, 11, 10, 8, 0, 18, 10},
                                   {0.6, 0.9, 0.7, 0.5}, {0, 0, 1, 0});
  CHECK_RIGHT(call("nms", {}, found).at("scores"), floats({0.9, 0.7, 0.5}));
  CHECK_RIGHT(call("nms", {{"per_class", "no"}}, found),
              detections({1, 0, 11, 10, 8, 0, 18, 10}, {0.9, 0.5}, {0, 0}));
  CHECK_RIGHT(call("nms", {{"iou", "0.9"}, {"limit", "3"}}, found).at("scores"),
              floats({0.9, 0.7, 0.6}));
  CHECK_RIGHT(call("nms", {}, detections({}, {}, {})), detections({}, {}, {}));
  CHECK_REFUSED(call("nms", {}, detections({0, 0, 1, 1}, {}, {})), "1 boxes, 0 scores");
}

TEST_CASE("a crop has the pixels that its box touches, and at least one") {
  Pipeline pipeline =
      Builder()
          .add("crop", Module::builtin("crop"))
          .add("all",
               Module::gather({{"image", ElementType::UInt8}, {"index", ElementType::Int64}}))
          .input("image", {"crop.image"})
          .input("boxes", {"crop.boxes"})
          .connect("crop.image", "all.image")
          .connect("crop.index", "all.index")
          .output("crops", "all.image")
          .output("indices", "all.index")
          .build();
  const Tensor image = Tensor::of<std::uint8_t>({2, 2, 3}, {1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 5, 6});
  CHECK_RIGHT(pipeline.run({{"image", image}, {"boxes", boxes({-5, 1.2, 1.1, 1.3})}}).at("crops"),
              Tensor::of<std::uint8_t>({1, 1, 2, 3}, {3, 3, 3, 4, 5, 6}));
  CHECK_RIGHT(pipeline.run({{"image", image}, {"boxes", boxes({1e30, 9, 0, 0, 1, 0, 1, 0})}}),
              {{"crops", Tensor::of<std::uint8_t>({2, 1, 1, 3}, {4, 5, 6, 2, 2, 2})},
               {"indices", integers({0, 1})}});
}

TEST_CASE("top_k ranks each row, with or without a softmax") {
  const Tensors scores{{"scores", Tensor::of<float>({2, 3}, {0, std::log(3.0F), 0, 900, 0, 900})}};
  CHECK_RIGHT(call("top_k", {{"k", "2"}, {"softmax", "true"}}, scores),
              {{"values", Tensor::of<float>({2, 2}, {0.6, 0.2, 0.5, 0.5})},
               {"indices", Tensor::of<std::int64_t>({2, 2}, {1, 0, 0, 2})}});
  CHECK_RIGHT(call("top_k", {}, {{"scores", floats({1, 3})}}).at("values"), floats({3, 1}));
  CHECK_REFUSED(call("top_k", {}, {{"scores", floats({NAN})}}), "NaN");
}

}  // namespace
}  // namespace stagewise::test
