#pragma once

#include <variant>

#include <stagewise/generation.hpp>

#include "libpipeline/io/preprocess.hpp"
#include "libpipeline/serve/access.hpp"
#include "libpipeline/serve/base/log.hpp"

/// The parsed command line, and the subcommands that take it.
namespace stagewise::cli {

struct VideoOptions {
  std::int64_t width = 0;
  std::int64_t height = 0;
  /// By ffmpeg's name.
  std::string pixel_format;
};

struct WorkerFlags {
  std::string listen = "127.0.0.1:7000";
  std::string advertise;
  std::vector<std::filesystem::path> libraries;
  std::vector<std::string> python_modules;
  std::filesystem::path cache;
  std::int64_t cache_bytes = std::int64_t{8} << 30;
  /// It is a coordinator's `ChildWorker`.
  bool is_child = false;
};

struct ServeFlags {
  /// [NAME=]PATH
  std::vector<std::string> models;
  std::filesystem::path repository;
  std::chrono::milliseconds poll = std::chrono::seconds(1);
  bool allows_control = false;
  std::chrono::milliseconds sequence_idle = std::chrono::minutes(1);
  /// Addresses; empty if they are not given.
  std::string http;
  std::string grpc;
  serve::AccessOptions access;
  serve::Limits limits;
};

struct TextFlags {
  LanguageOptions language;
  GenerateOptions sampling;
  std::vector<std::string> prompts;
  bool is_chat = false;
  std::optional<std::string> system;
  /// For `bench`.
  std::int64_t prompt_tokens = 128;
  std::int64_t new_tokens = 128;
  std::int64_t streams = 1;
};

/// All that a command line says. Each command reads the parts that it has flags for.
struct Command {
  /// Returns the exit status.
  int (*action)(const Command&) = nullptr;

  std::string model;
  Options options;

  std::vector<std::string> inputs;
  /// NAME=FILE
  std::vector<std::string> shared_inputs;
  io::ImageOptions images;
  /// That the model takes; 0 if it is not given.
  int sample_rate = 0;
  std::optional<VideoOptions> video;
  bool live = false;

  /// Of a pipeline file; if empty, all. For a model they are among the options.
  std::vector<std::string> outputs;
  /// A folder, a .jsonl or .npy file, or "-"; for `plan`, the file to save.
  std::string output;
  bool resumes = false;
  /// Of each request, in seconds; 0 for none.
  double timeout = 0;
  std::string labels;
  int top = 5;

  /// NAME=1x3x224x224
  std::vector<std::string> shapes;
  double seconds = 5;
  bool json = false;
  std::vector<std::string> reports;

  bool measures = false;
  /// A file, or a number.
  std::string hosts;
  /// Of each host; 0 for no limit.
  std::int64_t memory = 0;
  bool wants_latency = false;
  std::string export_folder;

  WorkerFlags worker;
  TextFlags text;
  ServeFlags serve;
  serve::LogOptions log;
  double drain_seconds = 60;
};

/// The command, or the exit status where the line was wrong or only asked for help.
std::variant<Command, int> parse_command_line(int count, const char* const* arguments);

/// Reads sizes such as "1x3x224x224".
Shape parse_shape(std::string_view text);

int run(const Command& command);
int bench(const Command& command);
int bench_text(const Command& command);
int generate_text(const Command& command);
int serve_models(const Command& command);
int plan(const Command& command);
int verify(const Command& command);
int worker(const Command& command);
int status(const Command& command);
int backends(const Command& command);
int keys(const Command& command);

}  // namespace stagewise::cli
