// Pictures, sound, and lines of text or JSON.

#include "libpipeline/io/audio.hpp"
#include "libpipeline/io/image.hpp"
#include "libpipeline/io/json_request.hpp"
#include "libpipeline/io/line_reader.hpp"
#include "libpipeline/io/text_file.hpp"
#include "tests/fuzz/target.hpp"

void stagewise::fuzz::try_input(std::string_view input) {
  const io::Bytes bytes = test::bytes_of(input);
  if (io::is_image(bytes)) {
    // A large picture is valid, and only slow.
    const std::int64_t size = io::decoded_image_bytes(bytes);
    if (size < 1'000'000 && io::decode_image(bytes).size() != size) {
      report("the header gave another size");
    }
    return;
  }
  if (io::is_audio(bytes)) {
    io::decode_audio(bytes, {.sample_rate = 100});
    return;
  }
  using enum ElementType;
  const Signature signature{{{"x", Float32, Shape{free_size, free_size}},
                             {"i", Int8},
                             {"u", UInt64},
                             {"b", Bool},
                             {"s", String},
                             {.name = "q", .type = Int64, .is_sequence = true}}};
  io::LineReader lines(test::write_file(workplace() / "lines", input));
  while (const std::optional<io::Line> line = lines.next()) {
    io::decode_json_request(io::decode_text(test::bytes_of(line->bytes), "lines"), signature,
                            {signature.inputs[0]});
  }
}
