#include <zip.h>

#include "graph/tensor/strings.hpp"
#include "libpipeline/io/input_file.hpp"
#include "libpipeline/io/npy.hpp"
#include "libpipeline/io/npz.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/sketch.hpp"

namespace stagewise::test {
namespace {

using namespace std::string_literals;

Tensor decode(const std::string& header, const std::string& data) {
  const std::string file =
      "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + data;
  return io::decode_npy(bytes_of(file));
}

std::string header(const std::string& type, const std::string& order, const std::string& shape) {
  return fmt::format("{{'descr': {}, 'fortran_order': {}, 'shape': {}, }}\n", type, order, shape);
}

TEST_CASE(".npy files in either order of axes and of bytes") {
  const Tensor expected = Tensor::of<std::int16_t>({2, 3}, {1, 2, 3, 4, 5, 6});
  CHECK_RIGHT(decode(header("'<i2'", "False", "(2, 3)"), "\1\0\2\0\3\0\4\0\5\0\6\0"s), expected);
  CHECK_RIGHT(decode(header("'>i2'", "False", "(2L, 3L)"), "\0\1\0\2\0\3\0\4\0\5\0\6"s), expected);
  CHECK_RIGHT(decode(header("'>i2'", "True", "(2, 3)"), "\0\1\0\4\0\2\0\5\0\3\0\6"s), expected);
  CHECK_RIGHT(decode(header("'>f4'", "False", "()"), "\x3f\x80\0\0"s), Tensor::of<float>({}, {1}));
  CHECK_RIGHT(decode(header("'|b1'", "False", "(2,)"), "\0\7"s),
              Tensor::of<bool>({2}, {false, true}));

  const std::string text = header("'|u1'", "False", "(1,)");
  const std::string version_two =
      "\x93NUMPY\2\0"s + static_cast<char>(text.size()) + "\0\0\0"s + text + "\5";
  CHECK_RIGHT(io::decode_npy(bytes_of(version_two)), Tensor::of<std::uint8_t>({1}, {5}));
}

TEST_CASE(".npy files that cannot be used say why") {
  CHECK_REFUSED(decode(header("'<f4'", "False", "(2,)"), "abcd"), "is truncated");
  CHECK_REFUSED(decode(header("'<f4'", "False", "()"), "abcdefgh"), "more than one array");
  CHECK_REFUSED(decode(header("'<f4'", "False", "(99999999999, 99999999999)"), ""), "too large");
  CHECK_REFUSED(decode(header("'|O'", "False", "()"), ""), "\"|O\" is not supported");
  CHECK_REFUSED(decode(header("[('a', '<f4')]", "False", "()"), ""), "structured");
  CHECK_REFUSED(decode(header("'<f4'", "False", "(2,"), ""), "corrupt");
  const std::string whole = npy_of(floats({1}));
  for (std::size_t length = 0; length < whole.size(); ++length) {
    CHECK_REFUSED(io::decode_npy(bytes_of(whole.substr(0, length))), "truncated");
  }
}

TEST_CASE("a header alone cannot ask for any number of strings") {
  CHECK_RIGHT(decode(header("'<U0'", "False", "(2,)"), ""), string_tensor({2}, {"", ""}));
  for (const char* const type : {"'<U0'", "'|S0'"}) {
    CHECK_REFUSED(decode(header(type, "False", "(1000, 500000)"), ""),
                  "500000000 strings of no width, and the limit is 10000");
  }
}

TEST_CASE("an .npz keeps any name, type and shape, and leaves no other file") {
  const Folder folder;
  const Tensors arrays{{"../out put", random_floats({2, 3}, 1)},
                       {"<b>\"größe\"</b> & 名", Tensor::of<bool>({}, {true})},
                       {"empty.npy", Tensor(ElementType::Float16, {0, 4})}};
  io::write_npz(folder / "a.npz", arrays);
  CHECK_RIGHT(read_npz(folder / "a.npz"), arrays);

  std::filesystem::create_directories(folder / "taken.npz/inside");
  CHECK_REFUSED(io::write_npz(folder / "taken.npz", arrays), "cannot write");
  CHECK_REFUSED(io::write_npz(folder / "absent/a.npz", arrays), "No such file");
  CHECK_EQ(quote_all(names_in(folder.path())), R"("a.npz", "taken.npz")");
}

TEST_CASE("a compressed .npz is read, and a damaged one is not") {
  const Folder folder;
  const Tensor zeros(ElementType::Float32, {10'000});
  const std::string contents = npy_of(zeros);
  zip_t* const archive = zip_open((folder / "small.npz").c_str(), ZIP_CREATE, nullptr);
  zip_file_add(archive, "x.npy", zip_source_buffer(archive, contents.data(), contents.size(), 0),
               0);
  REQUIRE_EQ(zip_close(archive), 0);
  REQUIRE_LT(read_file(folder / "small.npz").size(), 1000);
  CHECK_RIGHT(read_npz(folder / "small.npz").at("x"), zeros);

  io::write_npz(folder / "stored.npz", {{"x", zeros}});
  std::string bytes = read_file(folder / "stored.npz");
  CHECK_REFUSED(io::decode_npz(bytes_of(bytes.substr(0, 5000))), "truncated");
  bytes[5000] = 1;
  CHECK_REFUSED(io::decode_npz(bytes_of(bytes)), "array \"x\": it is corrupt");
}

TEST_CASE("numbers are converted within their kind, if they fit") {
  const auto convert = io::convert_within_kind;
  CHECK_RIGHT(convert(Tensor::of<double>({2}, {0.5, -HUGE_VAL}), ElementType::Float32),
              floats({0.5, -HUGE_VALF}));
  CHECK_RIGHT(convert(Tensor::of<std::uint8_t>({1}, {255}), ElementType::Int64), integers({255}));
  CHECK_RIGHT(convert(integers({1}), ElementType::Float32), integers({1}));
  CHECK_REFUSED(convert(integers({1LL << 31}), ElementType::Int32),
                "2147483648 does not fit in int32");
  CHECK_REFUSED(convert(integers({-1}), ElementType::UInt64), "-1 does not fit in uint64");
  CHECK_REFUSED(convert(Tensor::of<double>({}, {1e300}), ElementType::Float32), "does not fit");
}

TEST_CASE("a file with one array needs no name if one input is lacking") {
  const Folder folder;
  io::InputReader reader({{"x", ElementType::Float32}, {"a=b", ElementType::Int64}}, {}, {});
  const auto npy = write_file(folder / "x.npy", npy_of(Tensor::of<double>({1}, {2})));
  CHECK_REFUSED(reader.read(npy), R"(the inputs to be given are "x", "a=b")");
  CHECK_REFUSED(reader.share("c=" + npy.string()), R"(whose inputs are "x", "a=b")");

  reader.share("a=b=" + write_file(folder / "n=1.npy", npy_of(integers({7}))).string());
  const Tensors expected{{"x", floats({2})}, {"a=b", integers({7})}};
  io::write_npz(folder / "x.npz", {{"arr_0", floats({2})}});
  CHECK_RIGHT(reader.read(npy), expected);
  CHECK_RIGHT(reader.read(folder / "x.npz"), expected);
  // A TensorProto with dims 1, data_type 1 and raw_data 2.0.
  CHECK_RIGHT(reader.read(write_file(folder / "x.pb", "\x08\1\x10\1\x4a\4\0\0\0\x40"s)), expected);

  io::write_npz(folder / "both.npz", expected);
  CHECK_REFUSED(reader.read(folder / "both.npz"), "both in this file and shared");
  CHECK_REFUSED(reader.read(write_file(folder / "notes.txt", "hello")), "it is not an .npz");
}

}  // namespace
}  // namespace stagewise::test
