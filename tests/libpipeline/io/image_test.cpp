#include "libpipeline/io/image.hpp"

#include "libpipeline/io/preprocess.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/encoders.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/sketch.hpp"

namespace stagewise::test {
namespace {

using namespace std::string_literals;

Tensor pixels(const Shape& shape, const std::vector<std::uint8_t>& values) {
  return Tensor::of(shape, values);
}

Tensor as_rgb(const Tensor& grey) {
  return evaluate_one("Tile", {grey, integers({1, 1, 3})});
}

Tensor pixels_in(const std::string& file) {
  return io::decode_image(bytes_of(file));
}

/// Within what JPEG and 8-bit resampling round away.
std::string visible_difference(const Tensor& actual, const Tensor& expected) {
  return difference(converted(actual, ElementType::Float32),
                    converted(expected, ElementType::Float32), {0, 0, 3});
}

TEST_CASE("PNG files of every colour type become RGB") {
  const Tensor rgb = pixels({1, 2, 3}, {10, 20, 30, 200, 100, 0});
  const Tensor grey = pixels({1, 2, 1}, {7, 130});
  CHECK_RIGHT(pixels_in(encode_png(rgb)), rgb);
  CHECK_RIGHT(pixels_in(encode_png(pixels({1, 2, 4}, {10, 20, 30, 255, 200, 100, 0, 9}))), rgb);
  CHECK_RIGHT(pixels_in(encode_png(pixels({1, 2, 1}, {0, 1}), rgb)), rgb);
  CHECK_RIGHT(pixels_in(encode_png(grey)), as_rgb(grey));
  CHECK_RIGHT(pixels_in(encode_png(pixels({1, 2, 2}, {7, 0, 130, 50}))), as_rgb(grey));
  CHECK_RIGHT(pixels_in(encode_png(Tensor::of<std::uint16_t>({1, 2, 1}, {7 * 257, 130 * 257}))),
              as_rgb(grey));
}

TEST_CASE("JPEG files, progressive, grey and CMYK ones too, become RGB") {
  const Tensor rgb = pixels({1, 2, 3}, {10, 20, 30, 200, 100, 0});
  const Tensor grey = pixels({1, 2, 1}, {7, 130});
  CHECK_EQ(visible_difference(pixels_in(encode_jpeg(rgb)), rgb), "");
  CHECK_EQ(visible_difference(pixels_in(encode_jpeg(rgb, true)), rgb), "");
  CHECK_EQ(visible_difference(pixels_in(encode_jpeg(grey)), as_rgb(grey)), "");
  CHECK_EQ(
      visible_difference(
          pixels_in(encode_jpeg(pixels({1, 2, 4}, {50, 100, 150, 51, 200, 100, 0, 255}))), rgb),
      "");
}

TEST_CASE("a photo is turned as its EXIF or XMP orientation says") {
  const std::vector<Tensor> upright{
      pixels({2, 3, 1}, {10, 20, 30, 40, 50, 60}), pixels({2, 3, 1}, {30, 20, 10, 60, 50, 40}),
      pixels({2, 3, 1}, {60, 50, 40, 30, 20, 10}), pixels({2, 3, 1}, {40, 50, 60, 10, 20, 30}),
      pixels({3, 2, 1}, {10, 40, 20, 50, 30, 60}), pixels({3, 2, 1}, {40, 10, 50, 20, 60, 30}),
      pixels({3, 2, 1}, {60, 30, 50, 20, 40, 10}), pixels({3, 2, 1}, {30, 60, 20, 50, 10, 40})};
  for (char orientation = 1; orientation <= 8; ++orientation) {
    const std::string big =
        "MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0"s + orientation + "\0\0\0\0\0\0"s;
    const std::string little =
        "II*\0\x08\0\0\0\1\0\x12\1\3\0\1\0\0\0"s + orientation + "\0\0\0\0\0\0\0"s;
    for (const std::string& tiff : {big, little}) {
      const Tensor decoded = pixels_in(encode_jpeg(upright[0], false, "Exif\0\0"s + tiff));
      CHECK_EQ(visible_difference(decoded, as_rgb(upright[orientation - 1])), "");
    }
    for (const char* const form :
         {R"(<rdf:Description tiff:Orientation="{}"/>)", "<rdf:Description tiff:Orientation='{}'/>",
          "<tiff:Orientation>\n  {}</tiff:Orientation>"}) {
      const std::string xmp = "http://ns.adobe.com/xap/1.0/\0"s +
                              fmt::format(fmt::runtime(form), static_cast<int>(orientation));
      CHECK_EQ(visible_difference(pixels_in(encode_jpeg(upright[0], false, xmp)),
                                  as_rgb(upright[orientation - 1])),
               "");
    }
  }
}

TEST_CASE("the size of a decoded picture is known from its header") {
  const Tensor picture(ElementType::UInt8, {40, 50, 1});
  CHECK_EQ(io::decoded_image_bytes(bytes_of(encode_jpeg(picture))), 6000);
  CHECK_EQ(io::decoded_image_bytes(bytes_of(encode_png(picture))), 6000);
}

TEST_CASE("an image that is cut short or past the limit is refused") {
  const Tensor noise = converted(
      evaluate_one("Mul", {random_floats({64, 64, 3}, 1), floats({255})}), ElementType::UInt8);
  for (const std::string& file :
       {encode_jpeg(noise), encode_jpeg(noise, true), encode_png(noise)}) {
    CHECK_REFUSED(pixels_in(file.substr(0, file.size() / 2)), "cannot decode");
  }
  std::string huge = encode_jpeg(noise);
  huge.replace(huge.find("\xff\xc0") + 5, 4, "\xf0\0\xf0\0"s);
  CHECK_REFUSED(pixels_in(huge), "61440 x 61440 pixels");
}

TEST_CASE("pixels are normalised into the model's layout") {
  const Tensor two = pixels({1, 2, 3}, {255, 0, 51, 0, 102, 255});
  const auto prepared = [&](const Shape& shape, const io::ImageOptions& options,
                            ElementType type = ElementType::Float32) {
    return io::preprocess(two, {"x", type, shape}, options);
  };
  const io::ImageOptions plain{.mean = {0}, .deviation = {1}};
  CHECK_RIGHT(
      prepared({1, 3, 1, 2}, {}),
      Tensor::of<float>({1, 3, 1, 2}, {2.2489F, -2.1179F, -2.0357F, -0.25F, -0.9156F, 2.64F}));
  CHECK_RIGHT(prepared({free_size, 3, 1, 2}, {.mean = {0}, .deviation = {1}, .bgr = true}),
              Tensor::of<float>({1, 3, 1, 2}, {0.2F, 1, 0, 0.4F, 1, 0}));
  CHECK_RIGHT(prepared({1, 1, 1, 2}, {.scale = 1, .mean = {0}, .deviation = {1}}),
              Tensor::of<float>({1, 1, 1, 2}, {82, 89}));
  CHECK_RIGHT(prepared({1, free_size, free_size, 3}, {.size = {1, 2}}, ElementType::UInt8),
              reshaped(two, {1, 1, 2, 3}));
  CHECK_EQ(to_string(prepared({1, 3, free_size, free_size}, plain).shape()), "[1, 3, 224, 224]");
  CHECK_REFUSED(prepared({1, 10}, plain), "takes no image");
  CHECK_REFUSED(prepared({1, 3, 4, 4}, {.size = {5, 5}}), "the image size is given as [5, 5]");
  CHECK_REFUSED(prepared({1, 3, 4, 4}, {.mean = {0, 0}}), "the mean has 2 numbers");
}

TEST_CASE("a picture is scaled and its centre cut out, or stretched") {
  // Red is the column and green the row, so each pixel says where it came from.
  Tensor ramps(ElementType::UInt8, {128, 256, 3});
  for (std::int64_t pixel = 0; pixel < ramps.size() / 3; ++pixel) {
    ramps.values<std::uint8_t>()[3 * pixel] = pixel % 256;
    ramps.values<std::uint8_t>()[3 * pixel + 1] = pixel / 256;
  }
  const auto corners = [&](const io::ImageOptions& options) {
    const Tensor result =
        io::preprocess(ramps, {"x", ElementType::UInt8, Shape{28, 28, 3}}, options);
    const auto values = result.values<std::uint8_t>();
    return pixels({4},
                  {values[0], values[1], values[values.size() - 3], values[values.size() - 2]});
  };
  // To 32 x 64, of which the middle 28 x 28 are kept.
  CHECK_EQ(visible_difference(corners({}), pixels({4}, {74, 10, 182, 118})), "");
  CHECK_EQ(visible_difference(corners({.crop_share = 1}), pixels({4}, {66, 2, 189, 125})), "");
  CHECK_EQ(visible_difference(corners({.fit = io::Fit::Stretch}), pixels({4}, {4, 2, 251, 125})),
           "");
}

}  // namespace
}  // namespace stagewise::test
