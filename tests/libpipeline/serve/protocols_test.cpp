// The protocols, without sockets. tests/libpipeline/serve/clients has the real clients.

#include <algorithm>
#include <random>

#include "libpipeline/serve/transport/compression.hpp"
#include "libpipeline/serve/transport/grpc_format.hpp"
#include "tests/libpipeline/serve/rig.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/process.hpp"

namespace stagewise::test {
namespace {

using namespace std::string_literals;
using serve::Scheme;

constexpr std::string_view infer_path = "/v2/models/negate/infer";

std::vector<std::string_view> cut_up(std::string_view bytes, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<std::string_view> pieces;
  while (!bytes.empty()) {
    bytes.remove_prefix(pieces.emplace_back(bytes.substr(0, 1 + random() % (1 + seed))).size());
  }
  return pieces;
}

/// The fuzzer starts from these.
void keep_as_seed(const std::string& bytes) {
  const Folder folder;
  write_file(folder / "seed.request", bytes);
}

TEST_CASE("HTTP gives the same responses however its bytes are cut") {
  ServerRig rig;
  const std::string json =
      R"({"id":"7","inputs":[{"name":"x","datatype":"FP32","shape":[2],"data":[1,-2.5]}],)"
      R"("outputs":[{"name":"y"}],"parameters":{"priority":1,"timeout":60000000}})";
  const std::string head =
      R"({"inputs":[{"name":"x","datatype":"FP32","shape":[2],"parameters":{"binary_data_size":8}}]})";
  const std::vector<std::string> requests{
      http_post(infer_path, json),
      http_post(infer_path, head + "\0\0\x80\x3f\0\0\x20\xc0"s,
                fmt::format("Inference-Header-Content-Length: {}\r\n", head.size())),
      http_post(infer_path, compress(json, serve::Coding::Gzip), "Content-Encoding: gzip\r\n"),
      fmt::format("POST {} HTTP/1.1\r\nX-Request-Id: a\r\nTransfer-Encoding: chunked\r\n\r\n"
                  "1;note=a\r\n{{\r\n{:x}\r\n{}\r\n0\r\nTrailer: b\r\n\r\n",
                  infer_path, json.size() - 1, json.substr(1)),
      http_post(infer_path, "{", "Connection: close\r\n")};
  std::ranges::for_each(requests, keep_as_seed);
  const std::string sent = joined(requests, "");
  const auto never = [](const std::string&) { return false; };
  const std::string whole = rig.converse(Scheme::Http, {sent}, never);
  std::size_t results = 0;
  for (std::size_t at = 0; (at = whole.find(R"("data":[-1,2.5])", at + 1)) != std::string::npos;) {
    ++results;
  }
  CHECK_EQ(results, 4);
  CHECK_CONTAINS(whole, "400 Bad Request");
  for (unsigned seed = 0; seed < 40; ++seed) {
    CHECK_EQ(rig.converse(Scheme::Http, cut_up(sent, seed), never), whole);
  }
  wait_until("all bytes are given back", [&] { return rig.traffic().buffered_bytes() == 0; });
}

TEST_CASE("gRPC finds its messages however its bytes are cut") {
  ServerRig rig;
  // The model's name; an input with its name, type and shape; and its raw elements, 1 and -2.5.
  const std::string message = "\x0a\x06negate\x2a\x0c\x0a\x01x\x12\x04"s +
                              "FP32\x1a\x01\x02\x3a\x08\0\0\x80\x3f\0\0\x20\xc0"s;
  std::string packed = serve::with_prefix(compress(message, serve::Coding::Gzip));
  packed[0] = 1;
  const std::string result = "\0\0\x80\xbf\0\0\x20\x40"s;
  for (const auto& [method, data, count] :
       {std::tuple("ModelInfer", packed, 1),
        std::tuple("ModelStreamInfer", serve::with_prefix(message) + packed, 2)}) {
    const std::string sent = grpc_call(method, data);
    keep_as_seed(sent);
    for (unsigned seed = 0; seed < 20; ++seed) {
      const auto before = rig.traffic().responses()[{Scheme::Grpc, serve::Status::Ok}];
      const std::string received =
          rig.converse(Scheme::Grpc, cut_up(sent, seed), [&](const std::string&) {
            return rig.traffic().responses()[{Scheme::Grpc, serve::Status::Ok}] > before;
          });
      CHECK_NE(received.find(result), std::string::npos);
      CHECK_EQ(received.find(result) == received.rfind(result) ? 1 : 2, count);
    }
  }
}

TEST_CASE("a connection that goes in the middle of a stream of tokens leaves nothing behind") {
  ServerRig rig;
  const std::string options =
      R"("model":"chat","stream":true,"n":4,"ignore_eos":true,"stop":["ab"],"max_tokens":40)";
  for (const std::string& sent :
       {http_post("/v1/completions", "{" + options + R"(,"prompt":["a",[1,2]],"logprobs":1})"),
        http_post("/v1/chat/completions",
                  "{" + options + R"(,"messages":[{"role":"user","content":"a"}]})")}) {
    keep_as_seed(sent);
    const std::string received = rig.converse(Scheme::Http, {sent}, [](const std::string& text) {
      return text.find("data: ") != std::string::npos;
    });
    CHECK_CONTAINS(received, "text/event-stream");
    wait_until("all bytes are given back", [&] { return rig.traffic().buffered_bytes() == 0; });
  }
}

TEST_CASE("bytes buy a client time, but never more than one timeout") {
  using std::chrono::seconds;
  serve::Pace pace(seconds(100));
  CHECK_FALSE(pace.is_late(Clock::now() + seconds(1000)));
  pace.advance(0);
  pace.advance(std::size_t{1} << 30);
  CHECK_FALSE(pace.is_late(Clock::now()));
  CHECK(pace.is_late(Clock::now() + seconds(101)));
  pace.stop();
  CHECK_FALSE(pace.is_late(Clock::now() + seconds(1000)));
}

TEST_CASE("the coding of a response is the one that the client likes best") {
  using serve::accepted_coding;
  CHECK(accepted_coding("br, GZIP") == serve::Coding::Gzip);
  CHECK(accepted_coding("gzip;q=0.5, deflate") == serve::Coding::Deflate);
  CHECK_FALSE(accepted_coding("gzip;q=0"));
  CHECK_FALSE(accepted_coding("identity, gzip;q=0.9"));
}

TEST_CASE("a queue has room for each priority, and twice its size for all") {
  serve::Ledger ledger(4);
  CHECK(ledger.try_to_enter(0, 100));
  CHECK_FALSE(ledger.try_to_enter(0, 1));
  CHECK_FALSE(ledger.try_to_enter(-1, 1));
  CHECK(ledger.try_to_enter(1, 4));
  CHECK_FALSE(ledger.try_to_enter(2, 1));
  ledger.leave(0, 100);
  CHECK(ledger.try_to_enter(2, 1));
  CHECK_FALSE(ledger.try_to_enter(0, 1));
  CHECK_EQ(ledger.statistics().queued, 5);
}

}  // namespace
}  // namespace stagewise::test
