#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "libpipeline/io/bytes.hpp"

/// Reading text files that people have saved.
namespace stagewise::io {

/// Text as editors save it, in UTF-8 and without a byte-order mark. It may be UTF-8, UTF-16 with a
/// mark, or else Windows-1252. The last is a guess, and so comes with a warning that names `file`.
std::string decode_text(Bytes bytes, const std::string& file);

/// Likewise for a whole file. Errors leave it to the caller to name the file.
std::string read_text(const std::filesystem::path& file);

/// The lines that are not blank, without the white space around them, whatever ends them.
std::vector<std::string> filled_lines(std::string_view text);

}  // namespace stagewise::io
