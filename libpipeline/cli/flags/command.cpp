#include "libpipeline/cli/flags/command.hpp"

#include "libpipeline/cli/flags/examples.hpp"
#include "libpipeline/cli/flags/flag_groups.hpp"
#include "libpipeline/cli/flags/flag_values.hpp"
#include "libpipeline/pipeline_file/pipeline_file.hpp"

namespace stagewise::cli {
namespace {

constexpr int usage_status = 2;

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
  add_repeated(sub, "--import", flags.python_modules, "Likewise for a Python module")
      ->check(not_empty())
      ->type_name("MODULE");
  add_size(sub, "--memory", command.memory, "The most to offer a pipeline (what is free)", false);
  sub.add_option("--cache", flags.cache, "Where to keep weights (~/.cache/stagewise/weights)")
      ->check(not_empty())
      ->type_name("DIR");
  add_size(sub, "--cache-size", flags.cache_bytes, "The most to keep there; 0 for none (8GiB)");
  sub.add_option("--http", command.serve.http, "Offer /metrics and probes of health here (nowhere)")
      ->type_name("HOST:PORT");
  add_daemon_options(sub, command);
  sub.add_flag("--as-child", flags.is_child)->group("");  // Not for users, and so not in the help.

  app.add_subcommand("keys", "Make the keys that one cluster's machines know each other by")
      ->callback([&command] { command.action = keys; })
      ->add_option("DIR", command.options.keys, "The folder to write them to")
      ->required()
      ->check(not_empty())
      ->type_name("");
}

void add_status_command(CLI::App& app, Command& command) {
  CLI::App& sub =
      *app.add_subcommand("status", "Show each worker's version, load, memory and pipelines");
  sub.callback([&command] { command.action = status; });
  add_repeated(sub, "--workers", command.options.workers, "A name stands for all its addresses")
      ->required()
      ->delimiter(',')
      ->type_name("HOST:PORT,...");
  add_keys(sub, command.options);
  add_seconds(sub, "--silence", command.options.failover.silence, "Wait so long for each (3)");
  sub.add_flag("--json", command.json, "Print JSON");
}

CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& help,
                      const char* examples, Command& command, int (*action)(const Command&)) {
  CLI::App& sub = *app.add_subcommand(name, help);
  sub.footer(examples)->callback([&command, action] { command.action = action; });
  sub.add_option("MODEL", command.model, "An .onnx file, or a pipeline's .yaml")
      ->required()
      ->type_name("");

  add_pipeline_options(sub, command.options);
  return sub;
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

/// After "--", a prompt may look like a flag.
std::vector<std::string> prompts_among(std::vector<std::string> words) {
  const auto dashes = std::ranges::find(words, "--");
  const auto flag = std::find_if(words.begin(), dashes, [](const std::string& word) {
    return word.starts_with('-') && word.find_first_of(" \n") == std::string::npos;
  });
  if (flag != dashes) {
    throw CLI::ExtrasError({*flag});
  }
  if (dashes != words.end()) {
    words.erase(dashes);
  }
  return words;
}

void add_generate_command(CLI::App& app, Command& command) {
  CLI::App& sub = add_command(app, "generate", "Generate text with a language model",
                              generate_examples, command, generate_text);
  sub.get_option("MODEL")->description("A folder of safetensors, or from ONNX Runtime GenAI");
  for (const char* const name : {"--plan", "--inputs", "--outputs"}) {
    sub.remove_option(sub.get_option(name));
  }
  TextFlags& flags = command.text;
  // CLI11 would take a prompt in square brackets for a list, so this option only gives the help,
  // and the prompts are the arguments that are left over.
  sub.allow_extras()
      ->add_option("PROMPT", "One sequence each (a conversation, or standard input)")
      ->expected(0)
      ->type_name("");
  sub.callback([&command, &sub] {
    command.action = generate_text;
    command.text.prompts = prompts_among(sub.remaining());
  });
  sub.add_flag("--chat", flags.is_chat, "Take each prompt as a user's message");
  sub.add_option("--system", flags.system, "A system message; implies --chat")->type_name("TEXT");
  sub.add_flag("--json", command.json, "Print a line of JSON for each prompt");
  add_report_option(sub, command);
  add_language_options(sub, flags.language);
  add_sampling_options(sub, flags.sampling);
}

/// A folder is a language model, and each kind of model has flags that the other would ignore.
void choose_bench(const CLI::App& app, Command& command) {
  std::error_code missing;
  const bool is_language = std::filesystem::is_directory(command.model, missing);
  command.action = is_language ? bench_text : bench;
  for (const CLI::Option* const option : app.parse_order()) {
    const std::string name = option->get_name();
    const bool is_for_requests =
        name == "INPUT" || name == "--input" || name == "--shape" || name == "--seconds";
    if (is_language ? is_for_requests : option->get_group() == "Language models") {
      throw CLI::ValidationError(name, fmt::format("{} is {} language model's folder",
                                                   quote(command.model), is_language ? "a" : "no"));
    }
  }
}

/// The other flags of that group need `--workers`, unless a pipeline file may name the workers.
void require_workers(const CLI::App& app, const Command& command) {
  if (!command.options.workers.empty() || is_pipeline_file(command.model) ||
      !command.serve.repository.empty() ||
      std::ranges::any_of(command.serve.models, is_pipeline_file)) {
    return;
  }
  for (const CLI::App* const sub : app.get_subcommands()) {
    for (const CLI::Option* const option : sub->parse_order()) {
      if (option->get_group() == "Workers" && option->get_name() != "--workers") {
        throw CLI::RequiresError(option->get_name(), "--workers");
      }
    }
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
  timing.get_option("MODEL")->description("An .onnx file, a .yaml, or a language model's folder");
  add_token_counts(timing, command.text);
  add_language_options(timing, command.text.language);
  timing.callback([&command, &timing] { choose_bench(timing, command); });
  add_generate_command(app, command);
  add_serve_command(app, command);

  add_plan_options(add_command(app, "plan", "Show, measure, save or export the cuts", plan_examples,
                               command, plan),
                   command);

  CLI::App& checking = add_command(app, "verify", "Check results against the plain evaluation",
                                   verify_examples, command, verify);
  add_input_options(checking, command);
  add_shape_option(checking, command);
  add_worker_commands(app, command);
  add_status_command(app, command);
  app.add_subcommand("backends", "List the backends, and whether this machine can use each")
      ->callback([&command] { command.action = backends; })
      ->add_flag("--json", command.json, "Print JSON");

  try {
    app.parse(count, arguments);
    require_workers(app, command);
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
