// The flags of `serve`, and those that `worker` shares with it.

#include "libpipeline/cli/flags/examples.hpp"
#include "libpipeline/cli/flags/flag_groups.hpp"
#include "libpipeline/cli/flags/flag_values.hpp"
#include "libpipeline/io/scalars.hpp"

namespace stagewise::cli {
namespace {

void add_limits(CLI::App& app, ServeFlags& flags) {
  app.option_defaults()->group("Limits");
  serve::Limits& limits = flags.limits;
  const CLI::Validator count = number_that_is(
      "from 1 to a million", [](double value) { return value >= 1 && value <= 1e6; });
  app.add_option("--max-queue", limits.queue, "Requests that a model may have at once (512)")
      ->check(count)
      ->type_name("N");
  app.add_option("--max-connections", limits.connections, "Over both ports (4096)")
      ->check(count)
      ->type_name("N");
  add_size(app, "--max-body", limits.body_bytes, "Of a request, also once inflated (64MiB)", false);
  add_size(app, "--max-buffered", limits.buffered_bytes, "Of all requests and responses (1GiB)",
           false);
  add_seconds(app, "--client-timeout", limits.client_timeout, "The longest pause in a request (10)")
      ->check(positive());
  add_seconds(app, "--idle-timeout", limits.idle_timeout, "Close a connection unused so long (600)")
      ->check(positive());
  add_seconds(app, "--sequence-idle", flags.sequence_idle, "End a sequence unused so long (60)")
      ->check(positive());
}

void check_serve_flags(const ServeFlags& flags) {
  if (flags.models.empty() && flags.repository.empty()) {
    throw CLI::RequiredError("A MODEL or --repository");
  }
  // Protobuf and zlib count bytes in 32 bits.
  if (flags.limits.body_bytes >
      std::min<std::int64_t>(flags.limits.buffered_bytes, std::int64_t{2000} << 20)) {
    throw CLI::ValidationError("--max-body", "it must be within --max-buffered, and 2000MiB");
  }
}

}  // namespace

void add_daemon_options(CLI::App& app, Command& command) {
  app.add_option("--drain", command.drain_seconds, "How long to finish requests after SIGTERM (60)")
      ->check(positive())
      ->type_name("S");
  const auto set_level = [&command](const std::string& word) {
    command.log.least = parsed("--log-level", word, [](const std::string& text) {
      return static_cast<serve::Level>(
          io::parse_choice(text, {"debug", "info", "warning", "error"}));
    });
  };
  app.add_option_function<std::string>("--log-level", set_level, "The least to write (info)")
      ->type_name("debug|info|warning|error");
  const auto set_format = [&command](const std::string& word) {
    command.log.is_json = word == "json";
  };
  app.add_option_function<std::string>("--log-format", set_format, "Of standard error (text)")
      ->check(CLI::IsMember({"text", "json"}).description(""))
      ->type_name("text|json");

  app.option_defaults()->group("Access");
  serve::AccessOptions& access = command.serve.access;
  const auto add_file = [&app](const std::string& name, std::filesystem::path& path,
                               const std::string& help) {
    return app.add_option(name, path, help)->check(not_empty())->type_name("FILE");
  };
  add_file("--api-keys", access.api_keys, "Answer only clients with one of these, a key a line");
  app.add_flag("--no-auth", access.is_open, "Answer anybody, also beyond loopback")
      ->excludes("--api-keys");
  CLI::Option* const certificate =
      add_file("--tls-cert", access.tls.certificate, "Use TLS, with this certificate in PEM");
  certificate->needs(add_file("--tls-key", access.tls.key, "Its private key")->needs(certificate));
  app.option_defaults()->group("Options");
}

void add_serve_command(CLI::App& app, Command& command) {
  CLI::App& sub = *app.add_subcommand("serve", "Serve models to KServe's and OpenAI's clients");
  ServeFlags& flags = command.serve;
  sub.footer(serve_examples)->callback([&command] {
    check_serve_flags(command.serve);
    command.action = serve_models;
  });
  sub.add_option("MODEL", flags.models,
                 "[NAME=]PATH of an .onnx file, a .yaml, or a model's folder")
      ->type_name("");
  sub.add_option("--http", flags.http, "For KServe, OpenAI, /metrics and / (127.0.0.1:8000)")
      ->type_name("HOST:PORT");
  sub.add_option("--grpc", flags.grpc, "For KServe (127.0.0.1:8001). Naming one port opens only it")
      ->type_name("HOST:PORT");
  sub.add_option("--repository", flags.repository,
                 "Serve the models in this folder, as they change")
      ->check(not_empty())
      ->type_name("DIR");
  add_seconds(sub, "--poll", flags.poll, "How often to look at it; 0 for never (1)")
      ->needs("--repository");
  sub.add_flag("--model-control", flags.allows_control, "Let clients load and unload models");
  add_daemon_options(sub, command);
  add_limits(sub, flags);
  add_pipeline_options(sub, command.options);
  // The linear executor would run a model on the thread that serves the connections.
  sub.remove_option(sub.get_option("--executor"));
  add_language_options(sub, command.text.language);
}

}  // namespace stagewise::cli
