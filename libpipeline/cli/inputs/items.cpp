#include "libpipeline/cli/inputs/items.hpp"

#include "graph/base/error.hpp"
#include "libpipeline/io/text_file.hpp"

namespace stagewise::cli {

Tensors Item::read(const io::InputReader& reader) const {
  if (const auto* const error = std::get_if<Error>(&contents)) {
    throw *error;
  }
  if (const auto* const pixels = std::get_if<Tensor>(&contents)) {
    return reader.read_frame(*pixels);
  }
  if (const auto* const line = std::get_if<std::string>(&contents)) {
    return reader.read_line(io::decode_text(std::as_bytes(std::span(*line)), job.file), job.parts);
  }
  return job.file.empty() ? reader.shared() : reader.read(job.file);
}

std::optional<Item> Items::next() {
  for (; !jobs_.empty() && !is_stopping_(); end_job()) {
    const Job& job = jobs_.front();
    if (!reader_.takes(job.parts)) {
      end_job();
      return Item{{job.file, job.stem}};
    }
    try {
      while (std::optional<Item> item = next_part()) {
        ++parts_read_;
        if (!job.is_done || !(*job.is_done)(item->job)) {
          return item;
        }
      }
      if (parts_read_ == 0 && !is_stopping_()) {
        fail("it holds no {}", job.parts == io::Parts::Frames ? "frames" : "text");
      }
    } catch (...) {
      const Error error(current_error_message());
      end_job();
      return Item{{job.file, job.stem}, error};
    }
  }
  return std::nullopt;
}

std::optional<Item> Items::next_part() {
  const Job& job = jobs_.front();
  if (job.parts == io::Parts::Frames) {
    if (!video_) {
      video_.emplace(job.file, is_stopping_);
    }
    const std::optional<Tensor> frame = video_->next();
    return frame ? std::optional(Item{job.part(parts_read_), *frame}) : std::nullopt;
  }
  if (!lines_) {
    lines_.emplace(job.file);
  }
  std::optional<io::Line> line = lines_->next();
  return line ? std::optional(Item{job.part(line->number), std::move(line->bytes)}) : std::nullopt;
}

void Items::end_job() {
  jobs_ = jobs_.subspan(1);
  lines_.reset();
  video_.reset();
  parts_read_ = 0;
}

}  // namespace stagewise::cli
