#include "libpipeline/io/input_file.hpp"

#include <algorithm>

#include "graph/base/error.hpp"
#include "graph/base/mapped_file.hpp"
#include "graph/base/text.hpp"
#include "graph/onnx/reader.hpp"
#include "graph/tensor/tensor.hpp"
#include "libpipeline/io/audio.hpp"
#include "libpipeline/io/frame.hpp"
#include "libpipeline/io/image.hpp"
#include "libpipeline/io/json_request.hpp"
#include "libpipeline/io/line_reader.hpp"
#include "libpipeline/io/npy.hpp"
#include "libpipeline/io/npz.hpp"
#include "libpipeline/io/text_file.hpp"

namespace stagewise::io {
namespace {

std::string ending_of(const std::filesystem::path& path) {
  return lower_case(path.extension().string());
}

/// A serialised `TensorProto` has no signature, so it is told by its name.
bool is_tensor_proto(const std::filesystem::path& path) {
  return ending_of(path) == ".pb";
}

/// Such an input gets a file's own bytes, to decode in the pipeline.
bool takes_files(const TensorInfo& input) {
  return input.type == ElementType::UInt8 && input.shape == Shape{free_size};
}

/// For that input any contents are valid, so only the name can say that an array is meant.
bool is_named_as_array(const std::filesystem::path& path) {
  return ending_of(path) == ".npy" || ending_of(path) == ".npz" || is_tensor_proto(path);
}

/// Long doubles hold every value of every type.
void check_fit(const Tensor& tensor, ElementType type) {
  visit_type(tensor.type(), [&]<typename From>() {
    visit_type(type, [&]<typename To>() {
      for (const Arithmetic<From> value : tensor.values<From>()) {
        const Arithmetic<To> result = convert_number<To>(value);
        const bool fits = std::is_integral_v<To>
                              ? static_cast<long double>(result) == static_cast<long double>(value)
                              : std::isinf(result) == std::isinf(value);
        if (!fits) {
          fail("the value {} does not fit in {}", +value, name_of(type));
        }
      }
    });
  });
}

/// Joins "name.0", "name.1" and so on, for each input that is a sequence.
Tensors with_sequences(Tensors arrays, const std::vector<TensorInfo>& wanted) {
  for (const TensorInfo& input : wanted) {
    if (input.is_sequence && !arrays.contains(input.name)) {
      std::vector<Tensor> items = take_sequence(arrays, input.name);
      for (Tensor& item : items) {
        item = convert_within_kind(item, input.type);
      }
      arrays[input.name] = Tensor::sequence(input.type, std::move(items));
    }
  }
  return arrays;
}

Parts parts_by_name(const std::filesystem::path& path) {
  static const std::set<std::string> videos{".3gp", ".avi",  ".flv",  ".m2ts", ".m4v", ".mkv",
                                            ".mov", ".mp4",  ".mpeg", ".mpg",  ".mts", ".ogv",
                                            ".ts",  ".webm", ".wmv",  ".y4m"};
  const std::string ending = ending_of(path);
  return ending == ".txt"                            ? Parts::Lines
         : ending == ".jsonl" || ending == ".ndjson" ? Parts::JsonLines
         : videos.contains(ending)                   ? Parts::Frames
                                                     : Parts::None;
}

/// The whole signature of a zip file, since a text may well start with "PK".
bool starts_as_one_request(Bytes bytes) {
  const std::string_view text = as_text(bytes);
  return text.starts_with("PK\x03\x04") || text.starts_with("PK\x05\x06") ||
         text.starts_with(npy_magic) || is_image(bytes) || is_audio(bytes);
}

}  // namespace

bool holds_one_request(const std::filesystem::path& path) try {
  return is_tensor_proto(path) || starts_as_one_request(MappedFile(path).bytes());
} catch (const Error&) {
  return false;
}

Parts parts_of(const std::filesystem::path& path) {
  const Parts parts = parts_by_name(path);
  return parts == Parts::None || holds_one_request(path) ? Parts::None : parts;
}

std::int64_t bytes_to_read(const std::filesystem::path& path) try {
  const MappedFile file(path);
  const Bytes bytes = file.bytes();
  return is_image(bytes)                    ? decoded_image_bytes(bytes)
         : as_text(bytes).starts_with("PK") ? decoded_npz_bytes(bytes)
                                            : std::ssize(bytes);
} catch (const Error&) {
  return 0;
}

Tensor convert_within_kind(const Tensor& tensor, ElementType type) {
  if (tensor.type() == type || kind_of(tensor.type()) != kind_of(type)) {
    return tensor;
  }
  check_fit(tensor, type);
  return converted(tensor, type);
}

InputReader::InputReader(std::vector<TensorInfo> required, std::vector<TensorInfo> optional,
                         ImageOptions images, MediaOptions media)
    : signature_{std::move(required), std::move(optional)},
      images_(std::move(images)),
      media_(std::move(media)) {}

void InputReader::share(const std::string& assignment) {
  // Both the name and the file may hold an equals sign.
  std::size_t sign = assignment.find('=');
  while (sign != std::string::npos &&
         signature_.find_input(assignment.substr(0, sign)) == nullptr) {
    sign = assignment.find('=', sign + 1);
  }
  if (sign == std::string::npos) {
    fail("{} is not NAME=FILE for an input of the model, whose inputs are {}", quote(assignment),
         quote_names(signature_.inputs));
  }
  const TensorInfo& input = *signature_.find_input(assignment.substr(0, sign));
  const std::string file = assignment.substr(sign + 1);
  shared_files_.emplace_back(file);
  with_context([&] { return printable(file) + ": "; },
               [&] {
                 Tensors arrays = read_shared(file, input);
                 if (arrays.size() != 1 && !arrays.contains(input.name)) {
                   fail("it holds no array named {}", quote(input.name));
                 }
                 const Tensor& array =
                     arrays.size() == 1 ? arrays.begin()->second : arrays[input.name];
                 if (!shared_.emplace(input.name, array).second) {
                   fail("input {} is given twice", quote(input.name));
                 }
               });
}

Tensors InputReader::read_shared(const std::filesystem::path& path, const TensorInfo& input) const {
  if (input.type != ElementType::String || parts_of(path) != Parts::Lines) {
    return read_for(path, {input});
  }
  const MappedFile file(path);
  if (file.bytes().size() > most_line_bytes) {
    fail("a text may have at most {} MiB", most_line_bytes >> 20);
  }
  // Editors end a file with a line end, which nobody means as a part of the text.
  std::string text = decode_text(file.bytes(), path);
  text.erase(text.find_last_not_of("\r\n") + 1);
  return {{input.name, text_for(text, input)}};
}

bool InputReader::takes(Parts parts) const {
  if (parts == Parts::None) {
    return false;
  }
  const std::vector<TensorInfo> wanted = unshared();
  if (wanted.size() == 1 && takes_files(wanted[0])) {
    return parts == Parts::Frames && media_.picture_files.contains(wanted[0].name);
  }
  if (parts == Parts::JsonLines) {
    return true;
  }
  return wanted.size() == 1 && !wanted[0].is_sequence &&
         (parts == Parts::Lines ? wanted[0].type == ElementType::String : takes_images(wanted[0]));
}

Tensors InputReader::read_line(const std::string& line, Parts kind) const {
  const std::vector<TensorInfo> wanted = unshared();
  return with_shared(kind == Parts::JsonLines
                         ? decode_json_request(line, signature_, wanted)
                         : Tensors{{wanted.at(0).name, text_for(line, wanted.at(0))}});
}

std::vector<TensorInfo> InputReader::unshared() const {
  std::vector<TensorInfo> wanted = signature_.inputs;
  std::erase_if(wanted, [&](const TensorInfo& input) { return shared_.contains(input.name); });
  return wanted;
}

Tensors InputReader::read(const std::filesystem::path& path) const {
  return with_shared(read_for(path, unshared()));
}

Tensors InputReader::read_frame(const Tensor& pixels) const {
  const std::vector<TensorInfo> wanted = unshared();
  if (wanted.size() != 1) {
    fail("a frame is one input, but the inputs to be given are {}", quote_names(wanted));
  }
  return with_shared(
      {{wanted[0].name,
        takes_files(wanted[0]) ? encode_frame(pixels) : preprocess(pixels, wanted[0], images_)}});
}

Tensors InputReader::with_shared(Tensors request) const {
  for (const auto& [name, tensor] : shared_) {
    if (!request.emplace(name, tensor).second) {
      fail("input {} is both in this file and shared by all requests", quote(name));
    }
  }
  return request;
}

std::string InputReader::why_unread(const std::filesystem::path& path) const {
  const Parts parts = parts_by_name(path);
  const std::string unknown = "it is not an .npz, .npy, .pb, picture or WAV file";
  if (parts == Parts::None) {
    return unknown + ", nor named as text (.txt), JSON Lines (.jsonl) or a video";
  }
  if (takes(parts)) {
    return unknown + "; to run its lines or frames, name it as an INPUT of its own";
  }
  return fmt::format("{}, and {}", unknown,
                     parts == Parts::Lines ? "text needs a model with one input, of strings"
                                           : "a video needs a model with one input, for pictures");
}

Tensors InputReader::read_for(const std::filesystem::path& path,
                              const std::vector<TensorInfo>& wanted) const {
  const auto only_input = [&]() -> const TensorInfo& {
    if (wanted.size() != 1) {
      fail(
          "it holds one unnamed input, but the inputs to be given are {}; use an .npz keyed by "
          "name, or -i NAME=FILE",
          quote_names(wanted));
    }
    return wanted[0];
  };
  const MappedFile file(path);
  const Bytes bytes = file.bytes();
  Tensors arrays;
  if (wanted.size() == 1 && takes_files(wanted[0]) && !is_named_as_array(path)) {
    Tensor& copy = arrays[wanted[0].name] =
        allocate_tensor(ElementType::UInt8, {std::ssize(bytes)});
    std::ranges::copy(bytes, copy.bytes().begin());
  } else if (as_text(bytes).starts_with("PK")) {
    arrays = with_sequences(decode_npz(bytes), wanted);
    if (arrays.size() == 1 && wanted.size() == 1 &&
        signature_.find_input(arrays.begin()->first) == nullptr) {
      arrays = {{wanted[0].name, arrays.begin()->second}};
    }
  } else if (as_text(bytes).starts_with(npy_magic)) {
    arrays[only_input().name] = decode_npy(bytes);
  } else if (is_image(bytes)) {
    arrays[only_input().name] = preprocess(decode_image(bytes), only_input(), images_);
  } else if (is_tensor_proto(path) && !bytes.empty()) {
    arrays[only_input().name] = decode_tensor_proto(bytes);
  } else if (is_audio(bytes)) {
    arrays[only_input().name] = decode_audio_for(bytes, only_input(), media_.sample_rate);
  } else {
    fail("{}", bytes.empty() ? "the file is empty" : why_unread(path));
  }

  for (auto& entry : arrays) {
    if (const TensorInfo* const input = signature_.find_input(entry.first)) {
      entry.second = within("input", input->name,
                            [&] { return convert_within_kind(entry.second, input->type); });
    }
  }
  return arrays;
}

}  // namespace stagewise::io
