#include "libpipeline/cli/flags/flag_groups.hpp"

#include "libpipeline/cli/flags/flag_values.hpp"
#include "libpipeline/core/options.hpp"
#include "libpipeline/io/audio.hpp"
#include "libpipeline/io/scalars.hpp"

namespace stagewise::cli {
namespace {

void add_cluster_options(CLI::App& app, Options& options) {
  app.option_defaults()->group("Workers");
  Failover& failover = options.failover;
  failover.on_event = [](const std::string& event) {
    fmt::print(stderr, "stagewise: {}\n", event);
  };
  add_repeated(app, "--workers", options.workers, "Run the stages on these `stagewise worker`s")
      ->delimiter(',')
      ->type_name("HOST:PORT,...");
  add_keys(app, options);
  app.add_flag("--local-fallback", failover.local_fallback, "Run here what no worker can take");
  app.add_option("--tries", failover.tries, "Fail a request that so many workers were lost on (3)")
      ->check(positive())
      ->type_name("N");
  add_seconds(app, "--silence", failover.silence, "Give up a worker that is silent so long (3)");
  add_seconds(app, "--patience", failover.patience, "Wait so long when no worker is left (10)");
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

}  // namespace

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

void add_backends(CLI::App& app, Options& options, const std::string& help) {
  add_repeated(app, "--backend", options.backends, help)->delimiter(',')->type_name("A,B");
}

void add_pipeline_options(CLI::App& app, Options& options) {
  app.option_defaults()->group("Pipeline");
  app.add_option("--stages", options.stages, "Cut the model into this many balanced stages")
      ->check(positive())
      ->type_name("N");
  add_repeated(app, "--cut", options.cuts, "Cut at this tensor; may be repeated")
      ->type_name("TENSOR");
  app.add_option("--plan", options.plan, "Cut as this file from `stagewise plan -o` says")
      ->check(not_empty())
      ->type_name("FILE");
  add_repeated(app, "--inputs", options.inputs, "Start at these tensors of the model")
      ->delimiter(',')
      ->type_name("A,B");
  add_repeated(app, "--outputs", options.outputs, "Compute only these tensors")
      ->delimiter(',')
      ->type_name("A,B");
  add_threads(app, options);
  app.add_option("--in-flight", options.in_flight, "Requests that may be under way at once")
      ->check(positive())
      ->type_name("N");
  add_size(app, "--in-flight-bytes", options.in_flight_bytes, "Likewise in bytes (1GiB)");
  const auto set_executor = [&options](const std::string& kind) {
    options.executor = kind == "linear" ? ExecutorKind::Linear : ExecutorKind::Dataflow;
  };
  app.add_option_function<std::string>("--executor", set_executor,
                                       "Actors (the default), or stage after stage on one thread")
      ->check(CLI::IsMember({"dataflow", "linear"}).description(""))
      ->type_name("dataflow|linear");
  add_backend_options(app, options);
  add_cluster_options(app, options);
  app.option_defaults()->group("Options");
}

void add_input_options(CLI::App& app, Command& command) {
  app.add_option("INPUT", command.inputs,
                 "Arrays (.npz, .npy, .pb), pictures, WAV, video, .txt or .jsonl files, or folders")
      ->type_name("");
  add_repeated(app, "-i,--input", command.shared_inputs, "An input that all requests share")
      ->type_name("NAME=FILE");
  app.add_option("--sample-rate", command.sample_rate,
                 "What the model takes; WAV files are resampled")
      ->check(CLI::Range(1, io::highest_sample_rate).description(""))
      ->type_name("HZ");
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

}  // namespace stagewise::cli
