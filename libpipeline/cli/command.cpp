#include "libpipeline/cli/command.hpp"

#include <CLI/CLI.hpp>
#include <cmath>

#include "graph/error.hpp"
#include "libpipeline/cli/examples.hpp"
#include "libpipeline/io/scalars.hpp"
#include "libpipeline/options.hpp"
#include "libpipeline/pipeline_file/pipeline_file.hpp"

namespace stagewise::cli {
namespace {

constexpr int usage_status = 2;

/// Unlike CLI11's own ranges, it refuses NaN, and its message is in words.
CLI::Validator number_that_is(const std::string& wanted, bool (*test)(double)) {
  const auto check = [=](const std::string& text) {
    double value = 0;
    const bool is_valid =
        CLI::detail::lexical_cast(text, value) && std::isfinite(value) && test(value);
    return is_valid ? std::string() : fmt::format("{} is not {}", quote(text), wanted);
  };
  return {check, ""};
}

CLI::Validator positive() {
  return number_that_is("a number above 0", [](double value) { return value > 0; });
}

CLI::Validator not_empty() {
  return {[](const std::string& text) { return std::string(text.empty() ? "it is empty" : ""); },
          ""};
}

/// Makes an error of `parse` one of the command line.
template <typename Parse>
auto parsed(const std::string& option, const std::string& text, const Parse& parse) {
  try {
    return parse(text);
  } catch (const Error& error) {
    throw CLI::ValidationError(option, error.what());
  }
}

/// An option that is given once for each value, and so leaves the arguments after it alone.
template <typename Value>
CLI::Option* add_repeated(CLI::App& app, const std::string& name, std::vector<Value>& values,
                          const std::string& help) {
  return app.add_option(name, values, help)->allow_extra_args(false);
}

void add_size(CLI::App& app, const std::string& name, std::int64_t& bytes, const std::string& help,
              bool may_be_zero = true) {
  const auto set = [&bytes, name, may_be_zero](const std::string& text) {
    bytes = parsed(name, text, io::parse_bytes);
    if (bytes == 0 && !may_be_zero) {
      throw CLI::ValidationError(name, "it must be above 0");
    }
  };
  app.add_option_function<std::string>(name, set, help)->type_name("SIZE");
}

void add_seconds(CLI::App& app, const std::string& name, std::chrono::milliseconds& time,
                 const std::string& help) {
  const auto set = [&time](double seconds) {
    time = std::chrono::milliseconds(std::llround(1000 * seconds));
  };
  app.add_option_function<double>(name, set, help)
      ->check(number_that_is("from 0 to a day",
                             [](double value) { return value >= 0 && value <= 86'400; }))
      ->needs("--workers")
      ->type_name("S");
}

void add_threads(CLI::App& app, Options& options) {
  app.add_option("--threads", options.threads, "Compute threads (default: one for each core)")
      ->check(positive())
      ->type_name("N");
}

CLI::Option* add_keys(CLI::App& app, Options& options) {
  return app.add_option("--keys", options.keys, "From `stagewise keys`; needed beyond loopback")
      ->check(not_empty())
      ->type_name("DIR");
}

void add_cluster_options(CLI::App& app, Options& options) {
  app.option_defaults()->group("Workers");
  Failover& failover = options.failover;
  failover.on_event = [](const std::string& event) {
    fmt::print(stderr, "stagewise: {}\n", event);
  };
  add_repeated(app, "--workers", options.workers, "Run the stages on these `stagewise worker`s")
      ->delimiter(',')
      ->type_name("HOST:PORT,...");
  add_keys(app, options)->needs("--workers");
  app.add_flag("--local-fallback", failover.local_fallback, "Run here what no worker can take")
      ->needs("--workers");
  app.add_option("--tries", failover.tries, "Fail a request that so many workers were lost on (3)")
      ->check(positive())
      ->needs("--workers")
      ->type_name("N");
  add_seconds(app, "--silence", failover.silence, "Give up a worker that is silent so long (3)");
  add_seconds(app, "--patience", failover.patience, "Wait so long when no worker is left (10)");
}

void add_backends(CLI::App& app, Options& options, const std::string& help) {
  add_repeated(app, "--backend", options.backends, help)->delimiter(',')->type_name("A,B");
}

void add_backend_options(CLI::App& app, Options& options) {
  app.option_defaults()->group("Backends");
  add_backends(app, options, "In order of preference, such as cuda,cpu or cpu,ort (cpu)");
  // A backend's settings may hold = too.
  const auto set_pins = [&options](const std::vector<std::string>& pins) {
    for (const std::string& pin : pins) {
      const std::size_t equals = pin.find('=');
      if (equals == 0 || equals == std::string::npos) {
        throw CLI::ValidationError("--place", quote(pin) + " is not WHAT=BACKEND");
      }
      options.place[pin.substr(0, equals)] = pin.substr(equals + 1);
    }
  };
  app.add_option_function<std::vector<std::string>>(
         "--place", set_pins, "Pin an operator type, a node or a module; may be repeated")
      ->allow_extra_args(false)
      ->type_name("WHAT=BACKEND");
  const auto set_precision = [&options](const std::string& word) {
    options.precision = parsed("--precision", word, [](const std::string& text) {
      return static_cast<Precision>(io::parse_choice(text, precision_names()));
    });
  };
  app.add_option_function<std::string>("--precision", set_precision,
                                       "What the factors of products may be rounded to (f32)")
      ->type_name("f32|bf16|tf32|f16");
  app.add_flag("--low-memory", options.low_memory, "Give up some speed for smaller weights");
}

void add_worker_commands(CLI::App& app, Command& command) {
  CLI::App& sub = *app.add_subcommand("worker", "Run stages for other machines' pipelines");
  sub.footer(worker_examples)->callback([&command] { command.action = worker; });
  WorkerFlags& flags = command.worker;
  sub.add_option("--listen", flags.listen, "Port 0 is any that is free (127.0.0.1:7000)")
      ->type_name("HOST:PORT");
  sub.add_option("--advertise", flags.advertise, "Where other workers reach it, if that differs")
      ->type_name("HOST:PORT");
  add_keys(sub, command.options);
  add_threads(sub, command.options);
  add_backends(sub, command.options, "Offer these and cpu (all that start without settings)");
  add_repeated(sub, "--load", flags.libraries, "Offer this library's functions; may be repeated")
      ->check(not_empty())
      ->type_name("LIBRARY");
  add_size(sub, "--memory", command.memory, "The most to offer a pipeline (what is free)", false);
  sub.add_option("--cache", flags.cache, "Where to keep weights (~/.cache/stagewise/weights)")
      ->check(not_empty())
      ->type_name("DIR");
  add_size(sub, "--cache-size", flags.cache_bytes, "The most to keep there; 0 for none (8GiB)");
  sub.add_option("--drain", flags.drain_seconds, "How long to finish requests after SIGTERM (60)")
      ->check(positive())
      ->type_name("S");

  app.add_subcommand("keys", "Make the keys that one cluster's machines know each other by")
      ->callback([&command] { command.action = keys; })
      ->add_option("DIR", command.options.keys, "The folder to write them to")
      ->required()
      ->check(not_empty())
      ->type_name("");
}

CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& help,
                      const char* examples, Command& command, int (*action)(const Command&)) {
  CLI::App& sub = *app.add_subcommand(name, help);
  sub.footer(examples)->callback([&command, action] { command.action = action; });
  sub.add_option("MODEL", command.model, "An .onnx file, or a pipeline's .yaml")
      ->required()
      ->type_name("");

  Options& options = command.options;
  sub.option_defaults()->group("Pipeline");
  sub.add_option("--stages", options.stages, "Cut the model into this many balanced stages")
      ->check(positive())
      ->type_name("N");
  add_repeated(sub, "--cut", options.cuts, "Cut at this tensor; may be repeated")
      ->type_name("TENSOR");
  sub.add_option("--plan", options.plan, "Cut as this file from `stagewise plan -o` says")
      ->check(not_empty())
      ->type_name("FILE");
  add_repeated(sub, "--inputs", options.inputs, "Start at these tensors of the model")
      ->delimiter(',')
      ->type_name("A,B");
  add_repeated(sub, "--outputs", options.outputs, "Compute only these tensors")
      ->delimiter(',')
      ->type_name("A,B");
  add_threads(sub, options);
  sub.add_option("--in-flight", options.in_flight, "Requests that may be under way at once")
      ->check(positive())
      ->type_name("N");
  add_size(sub, "--in-flight-bytes", options.in_flight_bytes, "Likewise in bytes (1GiB)");
  const auto set_executor = [&options](const std::string& kind) {
    options.executor = kind == "linear" ? ExecutorKind::Linear : ExecutorKind::Dataflow;
  };
  sub.add_option_function<std::string>("--executor", set_executor,
                                       "Actors (the default), or stage after stage on one thread")
      ->check(CLI::IsMember({"dataflow", "linear"}).description(""))
      ->type_name("dataflow|linear");
  add_backend_options(sub, options);
  add_cluster_options(sub, options);
  sub.option_defaults()->group("Options");
  return sub;
}

void add_image_options(CLI::App& app, io::ImageOptions& images) {
  app.option_defaults()->group("Images (the defaults are ImageNet's)");
  CLI::Option* const stretch = app.add_flag_callback(
      "--stretch", [&images] { images.fit = io::Fit::Stretch; },
      "Squeeze in the whole picture, and crop nothing");
  CLI::Option* const letterbox = app.add_flag_callback(
      "--letterbox", [&images] { images.fit = io::Fit::Letterbox; },
      "Fit in the whole picture between grey borders");
  letterbox->excludes(stretch);
  app.add_option("--crop-share", images.crop_share, "How much the centre crop keeps (0.875)")
      ->check(number_that_is("from 0.01 to 1",
                             [](double share) { return share >= 0.01 && share <= 1; }))
      ->excludes(stretch, letterbox)
      ->type_name("S");
  const auto set_size = [&images](const std::string& text) {
    images.size = parse_shape(text);
    if (images.size.size() != 2) {
      fail("--image-size {} is not HEIGHTxWIDTH", quote(text));
    }
  };
  app.add_option_function<std::string>("--image-size", set_size,
                                       "For a model that leaves the size free (224x224)")
      ->type_name("HxW");
  app.add_option("--scale", images.scale, "Divide pixels by this first (255)")
      ->check(positive())
      ->type_name("S");
  add_repeated(app, "--mean", images.mean, "Then subtract this (0.485,0.456,0.406)")
      ->delimiter(',')
      ->check(number_that_is("a number", [](double) { return true; }))
      ->type_name("M[,M,M]");
  add_repeated(app, "--std", images.deviation, "Then divide by this (0.229,0.224,0.225)")
      ->delimiter(',')
      ->check(positive())
      ->type_name("D[,D,D]");
  app.add_flag("--bgr", images.bgr, "The model takes blue first");
  app.option_defaults()->group("Options");
}

void add_input_options(CLI::App& app, Command& command) {
  app.add_option("INPUT", command.inputs,
                 "One request each: .npz, .npy, .pb, JPEG or PNG files, or folders of them")
      ->type_name("");
  add_repeated(app, "-i,--input", command.shared_inputs, "An input that all requests share")
      ->type_name("NAME=FILE");
  add_image_options(app, command.images);
}

void add_shape_option(CLI::App& app, Command& command) {
  add_repeated(app, "--shape", command.shapes, "The shape of a random input; may be repeated")
      ->type_name("NAME=1x3x224x224");
}

void add_report_option(CLI::App& app, Command& command) {
  add_repeated(app, "--report", command.reports,
               "Save the runtime graph as .html, .json, .trace.json, .dot, .svg or .onnx; may be "
               "repeated")
      ->type_name("FILE");
}

void add_plan_options(CLI::App& app, Command& command) {
  app.add_flag("--json", command.json, "Print JSON");
  app.add_option("-o,--output", command.output, "Save the plan, for --plan")
      ->check(not_empty())
      ->type_name("FILE");
  app.add_option("--export", command.export_folder,
                 "Write each stage as an ONNX file, and the YAML that joins them")
      ->check(not_empty())
      ->type_name("DIR");

  app.option_defaults()->group("Measuring");
  CLI::Option* const measure =
      app.add_flag("--measure", command.measures, "Time each kernel, and cut by those times")
          ->excludes("--plan");
  app.add_option("--seconds", command.seconds, "How long to measure each backend (5)")
      ->check(positive())
      ->type_name("S");
  app.add_option("--hosts", command.hosts,
                 "Plan for the machines in this YAML file, or for N like this one")
      ->excludes("--workers")
      ->check(not_empty())
      ->type_name("FILE|N");
  add_size(app, "--memory", command.memory, "The most that each host may use", false);
  const auto set_goal = [&command](const std::string& goal) {
    command.wants_latency = goal == "latency";
  };
  app.add_option_function<std::string>(
         "--goal", set_goal, "The highest rate (the default), or the fastest lone request")
      ->check(CLI::IsMember({"throughput", "latency"}).description(""))
      ->type_name("throughput|latency");
  add_shape_option(app, command);
  add_input_options(app, command);
  for (const char* const name : {"--seconds", "--hosts", "--memory", "--goal"}) {
    app.get_option(name)->needs(measure);
  }
}

VideoOptions parse_frame_size(const std::string& text) {
  const Shape sides = parse_shape(text);
  if (sides.size() != 2 || sides[0] == 0 || sides[1] == 0) {
    fail("{} is not WIDTHxHEIGHT", quote(text));
  }
  return {sides[0], sides[1], "rgb24"};
}

void add_video_options(CLI::App& app, Command& command) {
  app.option_defaults()->group("Video");
  const auto set_size = [&command](const std::string& text) {
    command.video = parsed("--video", text, parse_frame_size);
  };
  CLI::Option* const video =
      app.add_option_function<std::string>("--video", set_size,
                                           "Read raw frames of this size from standard input")
          ->excludes("INPUT")
          ->type_name("WxH");
  // CLI11 calls these in the order in which they were added.
  const auto set_format = [&command](const std::string& name) {
    command.video = command.video.value_or(VideoOptions());
    command.video->pixel_format = name;
  };
  app.add_option_function<std::string>("--pixel-format", set_format, "As ffmpeg's -pix_fmt (rgb24)")
      ->check(CLI::IsMember({"rgb24", "bgr24", "gray"}).description(""))
      ->needs(video)
      ->type_name("rgb24|bgr24|gray");
  app.add_flag("--live", command.live, "When the pipeline is full, drop the oldest waiting frame")
      ->needs(video);
  app.option_defaults()->group("Options");
}

}  // namespace

std::variant<Command, int> parse_command_line(int count, const char* const* arguments) {
  Command command;
  CLI::App app("Streams requests through an ONNX model, cut into stages that run as actors.",
               "stagewise");
  app.footer(overview)->require_subcommand(0, 1);
  app.set_version_flag("--version", "stagewise " STAGEWISE_VERSION);

  CLI::App& running = add_command(app, "run", "Run a model on files", run_examples, command, run);
  add_input_options(running, command);
  add_video_options(running, command);
  add_report_option(running, command);
  running
      .add_option(
          "-o,--output", command.output,
          "DIR for a <stem>.npz each, X.npy for one stacked array, X.jsonl or - for JSON Lines")
      ->type_name("PLACE");
  running.add_flag("--resume", command.resumes, "Skip the inputs whose results are there already")
      ->needs("--output")
      ->excludes("--video");
  running.add_option("--timeout", command.timeout, "Fail a request that takes longer")
      ->check(number_that_is("above 0 and at most a year",
                             [](double value) { return value > 0 && value <= 366 * 86'400; }))
      ->type_name("S");
  CLI::Option* const labels =
      running
          .add_option("--labels", command.labels, "Print the top classes, named one a line here")
          ->type_name("FILE");
  running.add_option("--top", command.top, "How many classes to print (5)")
      ->check(positive())
      ->needs(labels)
      ->type_name("N");

  CLI::App& timing =
      add_command(app, "bench", "Measure throughput and latency", bench_examples, command, bench);
  add_input_options(timing, command);
  add_shape_option(timing, command);
  add_report_option(timing, command);
  timing.add_option("--seconds", command.seconds, "How long to measure, after a warm-up (5)")
      ->check(positive())
      ->type_name("S");
  timing.add_flag("--json", command.json, "Print JSON");

  add_plan_options(add_command(app, "plan", "Show, measure, save or export the cuts", plan_examples,
                               command, plan),
                   command);

  CLI::App& checking = add_command(app, "verify", "Check results against the plain evaluation",
                                   verify_examples, command, verify);
  add_input_options(checking, command);
  add_shape_option(checking, command);
  add_worker_commands(app, command);
  app.add_subcommand("backends", "List the backends, and whether this machine can use each")
      ->callback([&command] { command.action = backends; })
      ->add_flag("--json", command.json, "Print JSON");

  try {
    app.parse(count, arguments);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : usage_status;
  }
  if (command.action == nullptr) {
    fmt::print(stderr, "{}", app.help());
    return usage_status;
  }
  if (is_pipeline_file(command.model)) {
    command.outputs = std::exchange(command.options.outputs, {});
  }
  return command;
}

}  // namespace stagewise::cli
