#include "libpipeline/serve/transport/exchange.hpp"

#include <charconv>

#include "graph/base/text.hpp"
#include "libpipeline/io/json.hpp"

namespace stagewise::serve {

std::string_view Head::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found != headers.end() ? found->second : std::string_view();
}

void Head::add_header(std::string_view name, std::string_view value) {
  std::string& list = headers[lower_case(name)];
  list.append(list.empty() ? "" : ", ").append(value);
}

std::string Head::decoded_path() const {
  std::string decoded;
  for (std::string_view rest = path; !rest.empty();) {
    const std::string_view digits = rest.substr(1, 2);
    std::uint8_t byte = 0;
    const bool is_escape =
        rest[0] == '%' && digits.size() == 2 &&
        std::from_chars(digits.begin(), digits.end(), byte, 16).ptr == digits.end();
    decoded += is_escape ? static_cast<char>(byte) : rest[0];
    rest.remove_prefix(is_escape ? 3 : 1);
  }
  return decoded;
}

bool Head::is_probe() const {
  return scheme == Scheme::Http ? path == "/v2/health/live" || path == "/v2/health/ready"
                                : path == "/inference.GRPCInferenceService/ServerLive" ||
                                      path == "/inference.GRPCInferenceService/ServerReady";
}

void Head::require_method(std::string_view wanted) const {
  if (method != wanted) {
    refuse(Status::WrongMethod, "{} takes {}, and not {}", path, wanted, method);
  }
}

void Head::refuse_path() const {
  refuse(scheme == Scheme::Http ? Status::NotFound : Status::Unimplemented,
         "this server has no {} {}", scheme == Scheme::Http ? "route" : "method", path);
}

void Exchange::post(std::function<void()> work) {
  post_([self = shared_from_this(), work = std::move(work)] { self->attempt(work); });
}

void Exchange::attempt(const std::function<void()>& work) {
  try {
    work();
  } catch (...) {
    refuse(current_refusal());
  }
}

void Exchange::log_as(std::string body_id) {
  if (!body_id.empty()) {
    post([this, id = std::move(body_id)] { body_id_ = id; });
  }
}

std::string Handler::explain(const Head& /*head*/, const Refusal& refusal) const {
  return io::to_text({{"error", refusal.what()}});
}

}  // namespace stagewise::serve
