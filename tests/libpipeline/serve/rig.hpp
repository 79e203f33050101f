#pragma once

#include <condition_variable>

#include "libpipeline/serve/base/log.hpp"
#include "libpipeline/serve/service.hpp"
#include "libpipeline/serve/transport/protocol.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/sketch.hpp"
#include "tests/support/tiny_model.hpp"

/// A server without sockets, for the tests and the fuzzer.
namespace stagewise::test {

/// Serves "negate", which takes float32 "x" of two elements, and the language model "chat".
class ServerRig {
 public:
  ServerRig() {
    setenv("XDG_CACHE_HOME", (folder_ / "cache").c_str(), 1);
    serve::configure_log({serve::Level::Error});
    Sketch model;
    model.output(model.named("y", "Neg", {model.input("x", floats({1, 2}))}));
    const TinyModel small{.layers = 1, .context = 64};
    const serve::ModelSources sources{{{"negate", model.save(folder_ / "negate.onnx")},
                                       {"chat", write_tiny_model(folder_ / "chat", small)}}};
    service_.emplace(
        traffic_, serve::Access({}, {}),
        serve::ServiceOptions{sources, {.queue = 8}, {}, false, std::chrono::seconds(1)});
  }

  const serve::Traffic& traffic() const { return traffic_; }

  /// All that one connection sends back for these pieces, up to when `is_enough` or the server ends
  /// it.
  std::string converse(serve::Scheme scheme, const std::vector<std::string_view>& pieces,
                       const std::function<bool(const std::string&)>& is_enough) {
    const auto mailbox = std::make_shared<Mailbox>();
    const auto post = [weak = std::weak_ptr(mailbox)](std::function<void()> work) {
      if (const auto alive = weak.lock()) {
        alive->put(std::move(work));
      }
    };
    const auto make = scheme == serve::Scheme::Http ? serve::make_http : serve::make_grpc;
    const std::unique_ptr<serve::Protocol> protocol = make({*service_, traffic_, post});
    std::string received;
    const auto pump = [&](bool waits) {
      for (const auto& work : mailbox->take(waits)) {
        work();
      }
      for (std::string more; !(more = protocol->take_output()).empty();) {
        received += more;
      }
    };
    for (const std::string_view piece : pieces) {
      protocol->receive(piece);
      pump(false);
    }
    while (!protocol->has_ended() && !is_enough(received)) {
      pump(true);
    }
    return received;
  }

 private:
  class Mailbox {
   public:
    void put(std::function<void()> work) {
      const std::lock_guard lock(mutex_);
      posted_.push_back(std::move(work));
      filled_.notify_one();
    }

    std::vector<std::function<void()>> take(bool waits) {
      std::unique_lock lock(mutex_);
      if (waits &&
          !filled_.wait_for(lock, std::chrono::minutes(1), [this] { return !posted_.empty(); })) {
        throw std::logic_error("the server does not answer");
      }
      return std::exchange(posted_, {});
    }

   private:
    std::mutex mutex_;
    std::condition_variable filled_;
    std::vector<std::function<void()>> posted_;
  };

  Folder folder_;
  serve::Traffic traffic_{{.body_bytes = 1 << 20}};
  std::optional<serve::Service> service_;
};

inline std::string http_post(std::string_view path, std::string_view body,
                             std::string_view headers = "") {
  return fmt::format("POST {} HTTP/1.1\r\nX-Request-Id: a\r\n{}Content-Length: {}\r\n\r\n{}", path,
                     headers, body.size(), body);
}

/// A whole HTTP/2 connection with one call, whose stream has these bytes.
inline std::string grpc_call(std::string_view method, std::string_view data) {
  const auto frame = [](char type, char flags, char stream, std::string_view payload) {
    const auto byte = [&](int shift) { return static_cast<char>(payload.size() >> shift); };
    return std::string{byte(16), byte(8), byte(0), type, flags, 0, 0, 0, stream}.append(payload);
  };
  std::string headers;
  for (const auto& [name, value] : std::initializer_list<std::pair<std::string, std::string>>{
           {":method", "POST"},
           {":scheme", "http"},
           {":authority", "test"},
           {":path", fmt::format("/inference.GRPCInferenceService/{}", method)},
           {"content-type", "application/grpc"},
           {"grpc-encoding", "gzip"},
           {"x-request-id", "a"}}) {
    headers += fmt::format("{}{:c}{}{:c}{}", '\0', name.size(), name, value.size(), value);
  }
  constexpr char settings = 4;
  constexpr char ends_headers = 4;
  constexpr char ends_stream = 1;
  return "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(settings, 0, 0, "") +
         frame(1, ends_headers, 1, headers) + frame(0, ends_stream, 1, data);
}

}  // namespace stagewise::test
