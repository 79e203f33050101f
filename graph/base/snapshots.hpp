#pragma once

#include <span>

#include "graph/base/open_file.hpp"

/// Private copies of files, for a process whose files may be overwritten while it uses them. A
/// mapping shows what is written to its file later, and reading past a new end raises SIGBUS.
namespace stagewise {

/// From now on, every `MappedFile` of this process maps a copy that has no name, and that is gone
/// with it. Large copies lie on the disk of `folder`, so they take no more memory than the files
/// would; or in memory, if that folder is empty or takes none. Files within `folder` are not
/// copied, so it must be one whose files are never overwritten, as Stagewise's cache is.
void start_taking_snapshots(const std::filesystem::path& folder);
void stop_taking_snapshots();

/// Maps the file at `path`, which is open and not empty, or else a snapshot of it.
std::span<std::byte> map_file_or_snapshot(const std::filesystem::path& path, const OpenFile& file);

}  // namespace stagewise
