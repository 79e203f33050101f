#include "libpipeline/io/npz.hpp"

#include <zip.h>

#include <array>
#include <deque>

#include "graph/base/error.hpp"
#include "graph/base/limits.hpp"
#include "graph/base/non_copyable.hpp"
#include "graph/tensor/tensor.hpp"
#include "libpipeline/io/npy.hpp"
#include "libpipeline/io/whole_file.hpp"

namespace stagewise::io {
namespace {

constexpr std::string_view array_suffix = ".npy";

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

class ZipError : NonCopyable {
 public:
  ZipError() { zip_error_init(&error_); }
  ~ZipError() { zip_error_fini(&error_); }

  zip_error_t* get() { return &error_; }
  std::string text() { return zip_error_strerror(&error_); }

 private:
  zip_error_t error_{};
};

/// Takes over `source`. Null, with the cause in `error`, if that is null or no archive.
Archive open_archive(zip_source_t* source, int flags, ZipError& error) {
  zip_t* const archive =
      source != nullptr ? zip_open_from_source(source, flags, error.get()) : nullptr;
  if (archive == nullptr) {
    zip_source_free(source);
  }
  return {archive, zip_discard};
}

Archive read_archive(Bytes bytes) {
  ZipError error;
  Archive archive = open_archive(
      zip_source_buffer_create(bytes.data(), bytes.size(), 0, error.get()), ZIP_RDONLY, error);
  if (!archive) {
    fail("the .npz archive is truncated or corrupt: {}", error.text());
  }
  return archive;
}

/// Refuses an archive that expands past the limit, before any of it is read.
std::vector<zip_stat_t> list_entries(zip_t* archive, std::uint64_t file_bytes) {
  std::vector<zip_stat_t> entries(zip_get_num_entries(archive, 0));
  std::uint64_t room =
      std::max<std::uint64_t>(limits::archive_bytes, limits::archive_expansion * file_bytes);
  for (std::size_t index = 0; index < entries.size(); ++index) {
    if (zip_stat_index(archive, index, 0, &entries[index]) != 0) {
      fail("the .npz archive is corrupt: {}", zip_strerror(archive));
    }
    if (entries[index].size > room) {
      fail(
          "the .npz archive expands to more than {} GiB and {} times its size, which is the limit; "
          "save it uncompressed",
          limits::archive_bytes >> 30, limits::archive_expansion);
    }
    room -= entries[index].size;
  }
  return entries;
}

Tensor read_entry(zip_t* archive, const zip_stat_t& entry) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
      zip_fopen_index(archive, entry.index, 0), zip_fclose);
  if (!file) {
    fail("{}", zip_strerror(archive));
  }
  const auto read_some = [&](std::span<std::byte> target) {
    const zip_int64_t count = zip_fread(file.get(), target.data(), target.size());
    if (count < 0) {
      fail("it is corrupt: {}", zip_file_strerror(file.get()));
    }
    return static_cast<std::size_t>(count);
  };
  Tensor tensor = read_npy(entry.size, [&](std::span<std::byte> target) {
    while (!target.empty()) {
      const std::size_t count = read_some(target);
      if (count == 0) {
        fail("it is truncated");
      }
      target = target.subspan(count);
    }
  });
  // The checksum is compared only by the read that meets the end.
  std::array<std::byte, 1> beyond{};
  read_some(beyond);
  return tensor;
}

/// Lets libzip write a new archive to a stream. Given a name, it would make files of its own.
struct Destination {
  static zip_int64_t serve(void* self, void* data, zip_uint64_t size, zip_source_cmd_t command) {
    return static_cast<Destination*>(self)->obey(data, size, command);
  }

  zip_int64_t obey(void* data, zip_uint64_t size, zip_source_cmd_t command) {
    const auto checked = [this](bool succeeded, auto result) {
      zip_error_set(error.get(), succeeded ? ZIP_ER_OK : ZIP_ER_WRITE, errno);
      return succeeded ? static_cast<zip_int64_t>(result) : -1;
    };
    const auto* const place = static_cast<const zip_source_args_seek_t*>(data);
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_WRITABLE;
      case ZIP_SOURCE_WRITE:
        return checked(std::fwrite(data, 1, size, stream) == size, size);
      case ZIP_SOURCE_SEEK_WRITE:
        return checked(fseeko(stream, place->offset, place->whence) == 0, 0);
      case ZIP_SOURCE_TELL_WRITE:
        return ftello(stream);
      case ZIP_SOURCE_ERROR:
        return zip_error_to_data(error.get(), data, size);
      default:
        return 0;
    }
  }

  std::FILE* stream;
  ZipError error;
};

void write_archive(std::FILE* stream, const Tensors& tensors, const std::string& comment) {
  std::deque<NpyFile> entries;  // libzip reads them only when the archive is closed.
  ZipError error;
  Destination destination{stream};
  Archive archive =
      open_archive(zip_source_function_create(Destination::serve, &destination, error.get()),
                   ZIP_CREATE | ZIP_TRUNCATE, error);
  if (!archive) {
    fail("{}", error.text());
  }
  for (const auto& [name, tensor] : tensors) {
    if (name.find('\0') != std::string::npos) {
      fail("the name {} cannot be stored in an archive", quote(name));
    }
    NpyFile& entry = entries.emplace_back(tensor);
    const std::span<std::byte> elements = entry.elements.bytes();
    const std::array<zip_buffer_fragment_t, 2> parts{{
        {reinterpret_cast<zip_uint8_t*>(entry.header.data()), entry.header.size()},
        {reinterpret_cast<zip_uint8_t*>(elements.data()), elements.size()},
    }};
    zip_source_t* const source =
        zip_source_buffer_fragment(archive.get(), parts.data(), parts.size(), 0);
    const std::string file_name = name + std::string(array_suffix);
    const zip_int64_t index = zip_file_add(archive.get(), file_name.c_str(), source, 0);
    if (index < 0) {
      zip_source_free(source);
      fail("{}", zip_strerror(archive.get()));
    }
    zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0);
  }
  zip_set_archive_comment(archive.get(), comment.data(), comment.size());
  if (zip_close(archive.get()) != 0) {
    throw Error(zip_strerror(archive.get()), ErrorKind::Failed,
                fault_of_errno(zip_error_code_system(zip_get_error(archive.get()))));
  }
  std::ignore = archive.release();  // Closing has freed it.
}

}  // namespace

std::int64_t decoded_npz_bytes(Bytes bytes) {
  const auto sum = sum_of<std::uint64_t>(list_entries(read_archive(bytes).get(), bytes.size()),
                                         &zip_stat_t::size);
  return static_cast<std::int64_t>(sum);
}

std::string npz_comment(Bytes bytes) {
  const Archive archive = read_archive(bytes);
  const char* const comment = zip_get_archive_comment(archive.get(), nullptr, ZIP_FL_ENC_RAW);
  return comment != nullptr ? comment : "";
}

Tensors decode_npz(Bytes bytes) {
  const Archive archive = read_archive(bytes);
  Tensors tensors;
  for (const zip_stat_t& entry : list_entries(archive.get(), bytes.size())) {
    std::string name = entry.name;
    name.resize(name.size() - (name.ends_with(array_suffix) ? array_suffix.size() : 0));
    const Tensor tensor = within("array", name, [&] { return read_entry(archive.get(), entry); });
    if (!tensors.emplace(name, tensor).second) {
      fail("the archive holds two arrays named {}", quote(name));
    }
  }
  return tensors;
}

Tensors spread_sequences(const Tensors& tensors) {
  Tensors arrays = tensors;
  std::erase_if(arrays, [](const auto& entry) { return entry.second.items() != nullptr; });
  for (const auto& [name, tensor] : tensors) {
    for (std::size_t item = 0; tensor.items() != nullptr && item < tensor.items()->size(); ++item) {
      const std::string key = fmt::format("{}.{}", name, item);
      if (!arrays.emplace(key, (*tensor.items())[item]).second) {
        fail("{} names both an output and an item of a sequence", quote(key));
      }
    }
  }
  return arrays;
}

std::vector<Tensor> take_sequence(Tensors& arrays, const std::string& name) {
  std::vector<Tensor> items;
  while (const auto entry = arrays.extract(fmt::format("{}.{}", name, items.size()))) {
    items.push_back(entry.mapped());
  }
  return items;
}

void write_npz(const std::filesystem::path& path, const Tensors& tensors,
               const std::string& comment) {
  WholeFile file(path);
  with_context([&] { return fmt::format("cannot write {}: ", printable(path.string())); },
               [&] { write_archive(file.stream(), tensors, comment); });
  if (tensors.empty()) {
    // All outputs were skipped. libzip makes no file then, so this is an archive's last record
    // alone. It ends with the comment's length, in two bytes, and the comment.
    file.append(std::string("PK\5\6").append(16, '\0') + static_cast<char>(comment.size()) + '\0' +
                comment);
  }
  file.commit();
}

}  // namespace stagewise::io
