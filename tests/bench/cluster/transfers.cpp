// How fast tensors move, beside plain TCP.

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <thread>

#include "tests/bench/cluster/cluster.hpp"
#include "tests/support/sketch.hpp"

namespace stagewise::bench {
namespace {

constexpr std::int64_t tensor_bytes = 600'000;

/// Bytes a second from one thread to another over loopback, with one buffer each.
double plain_rate(double seconds) {
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  auto* const name = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const int door = socket(AF_INET, SOCK_STREAM, 0);
  const int out = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(door, name, size) != 0 || listen(door, 1) != 0 || getsockname(door, name, &size) != 0 ||
      connect(out, name, size) != 0) {
    throw Error("cannot connect over loopback");
  }
  const int in = accept(door, nullptr, nullptr);
  const Clock::time_point start = Clock::now();
  const std::jthread sender([&] {
    const std::vector<char> buffer(tensor_bytes, 1);
    while (seconds_since(start) < seconds && send(out, buffer.data(), buffer.size(), 0) > 0) {
    }
    close(out);
  });
  std::vector<char> buffer(tensor_bytes);
  double bytes = 0;
  for (ssize_t count = 0; (count = recv(in, buffer.data(), buffer.size(), 0)) > 0;) {
    bytes += static_cast<double>(count);
  }
  close(in);
  close(door);
  return bytes / seconds_since(start);
}

/// One worker makes each tensor and the other takes it, so it crosses one link.
Pipeline one_crossing(const Farm& farm) {
  const Module make = test::test_module("constant", {{"size", std::to_string(tensor_bytes / 4)}});
  return chain({make.with({.workers = {"0"}}),
                test::test_module("constant", {{"size", "1"}}).with({.workers = {"1"}})})
      .build(farm.options({.in_flight = 16}));
}

void measure_huge_tensor() {
  const Farm farm(2);
  Pipeline pipeline = relay(2, "pass").build(
      farm.options({.failover = {.silence = std::chrono::milliseconds(500)}}));
  const Tensor sent = test::random_floats({1 << 28}, 1);
  const Clock::time_point start = Clock::now();
  const Tensor back = pipeline.run({{"x", sent}}).at("y");
  const double seconds = seconds_since(start);
  if (!std::ranges::equal(back.values<float>(), sent.values<float>()) || !farm.events().empty()) {
    throw Error("the large tensor did not cross cleanly: " + farm.events());
  }
  print_row("1 GiB through two workers and back",
            fmt::format("{:.1f} s, and no link was silent for 0.5 s", seconds));
}

}  // namespace

void measure_transfers() {
  const Farm plain(2);
  const Farm secure(2, Farm::Wiring::LoopbackWithKeys);
  std::array pipelines{one_crossing(plain), one_crossing(secure)};
  std::array<double, 2> rates{};
  double tcp = 0;
  for (int round = 0; round < 5; ++round) {
    tcp = std::max(tcp, plain_rate(1));
    for (std::size_t kind = 0; kind < rates.size(); ++kind) {
      rates[kind] = std::max(
          rates[kind], tensor_bytes * rate_of(pipelines[kind], {{"x", test::floats({0})}}, 1));
    }
  }
  print_row("600 KB tensors from worker to worker",
            fmt::format("{:.2f} GB/s, {:.2f} of plain TCP's {:.2f}; {:.2f} GB/s with TLS",
                        rates[0] / 1e9, rates[0] / tcp, tcp / 1e9, rates[1] / 1e9));
  measure_huge_tensor();
}

}  // namespace stagewise::bench
