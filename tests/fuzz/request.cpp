// What a client sends to the server: the bytes of a connection, and the same as the body of each
// route. Every whole request must be answered, and never as the server's own fault.

#include "libpipeline/serve/transport/grpc_format.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/libpipeline/serve/rig.hpp"

void stagewise::fuzz::try_input(std::string_view input) {
  using serve::Scheme;
  static auto* const rig = new test::ServerRig;
  const auto at_once = [](const std::string&) { return true; };
  const std::size_t half = input.size() / 2;
  const bool is_grpc = input.starts_with("PRI");
  rig->converse(is_grpc ? Scheme::Grpc : Scheme::Http, {input.substr(0, half), input.substr(half)},
                at_once);

  // Mutations seldom keep a request's sizes right, so its body is also sent in a sound frame.
  const auto ends = [] {
    return sum_of<std::uint64_t>(rig->traffic().responses(), [](auto one) { return one.second; });
  };
  const auto has_ended = [&, before = ends()](const std::string&) { return ends() > before; };
  if (is_grpc) {
    const std::size_t framing = test::grpc_call("ModelStreamInfer", serve::with_prefix("")).size();
    const std::string message = serve::with_prefix(input.substr(std::min(framing, input.size())));
    rig->converse(Scheme::Grpc, {test::grpc_call("ModelStreamInfer", message)}, has_ended);
  } else {
    const char* const path = input.find("/v1/chat") != std::string::npos ? "/v1/chat/completions"
                             : input.find("/v1/") != std::string::npos   ? "/v1/completions"
                                                                       : "/v2/models/negate/infer";
    const std::string_view body = input.substr(std::min(input.find('{'), input.size()));
    if (const std::string response =
            rig->converse(Scheme::Http, {test::http_post(path, body)}, has_ended);
        is_unclear(response) && !is_unclear(input)) {
      report(response);
    }
  }
  if (rig->traffic().responses().contains({Scheme::Http, serve::Status::Internal})) {
    report("a request was answered with status 500");
  }
}
