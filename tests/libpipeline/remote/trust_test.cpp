// Keys, and whom a worker refuses.

#include <arpa/inet.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "actors/net/network.hpp"
#include "libpipeline/remote/shipping.hpp"
#include "tests/libpipeline/remote/spread.hpp"

namespace stagewise::test {
namespace {

namespace fs = std::filesystem;

/// A socket to the farm's first worker.
int connect_to(const Farm& farm) {
  const sockaddr_in address{
      AF_INET, htons(cluster::Address::parse(farm.address(0)).port), {htonl(INADDR_LOOPBACK)}};
  const int link = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  REQUIRE_EQ(connect(link, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  return link;
}

/// Sends bytes to it, and returns all that it says before it hangs up.
std::string say_to(const Farm& farm, const std::string& bytes) {
  const int link = connect_to(farm);
  REQUIRE_EQ(send(link, bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
  std::string answer;
  for (char letter = 0; recv(link, &letter, 1, 0) == 1;) {
    answer += letter;
  }
  close(link);
  return answer;
}

std::string greeting(const std::vector<char>& versions) {
  std::string bytes = std::string("stagewise\r\n") + '\0';
  for (const char version : versions) {
    bytes += version + std::string(3, '\0');
  }
  return bytes;
}

TEST_CASE("keys are for their owner alone, and are never replaced") {
  const Folder folder;
  CHECK_EQ(Process(folder.path(), {"keys", "new/keys"}).finish().status, 0);
  const fs::path keys = folder / "new/keys";
  CHECK(fs::status(keys).permissions() == fs::perms::owner_all);
  CHECK(names_in(keys) == Words{"authority.pem", "certificate.pem", "key.pem"});
  for (const std::string& name : names_in(keys)) {
    CHECK(fs::status(keys / name).permissions() ==
          (fs::perms::owner_read | fs::perms::owner_write));
  }
  CHECK_REFUSED(cluster::make_keys(keys), "exists, and a cluster may be using it");
}

TEST_CASE("a fault in the key files is named at the start") {
  const Folder folder;
  const fs::path keys = folder / "keys";
  cluster::make_keys(keys);
  cluster::make_keys(folder / "other");
  const auto mix_in = [&](const char* name) {
    fs::copy_file(folder / "other" / name, keys / name, fs::copy_options::overwrite_existing);
  };
  const std::vector<std::pair<std::function<void()>, std::string>> faults{
      {[&] { mix_in("key.pem"); }, "certificate.pem: it does not belong to key.pem"},
      {[&] { mix_in("authority.pem"); }, "certificate.pem: it is not valid under authority.pem"},
      {[&] { fs::permissions(keys / "key.pem", fs::perms::all); },
       "key.pem: other users have access"},
      {[&] { write_file(keys / "key.pem", ""); }, "key.pem: it is not a private key"},
      {[&] { fs::remove(keys / "authority.pem"); }, "authority.pem: cannot read the file"},
      {[&] { fs::remove_all(keys); }, "there is no folder of keys"}};
  for (const auto& [damage, cause] : faults) {
    damage();
    const Finished worker =
        Process(folder.path(), {"worker", "--listen", "0", "--cache-size", "0", "--keys", keys})
            .finish();
    CHECK_EQ(worker.status, 1);
    CHECK_CONTAINS(worker.errors, cause);
  }
}

TEST_CASE("strangers are refused while the worker keeps serving, even with its key files gone") {
  const Farm farm(2, Farm::Wiring::LoopbackWithKeys);
  const Folder folder;
  cluster::make_keys(folder / "other");
  fs::rename(farm.keys(), folder / "moved");
  const Builder builder = chain({on({"0"}, "pass"), on({"1"}, "pass")});
  const auto with_keys = [&](const fs::path& keys) {
    Options options = farm.options({.failover = {.patience = {}}});
    options.keys = keys;
    return options;
  };
  Pipeline pipeline = builder.build(with_keys(folder / "moved"));
  const Tensor large = random_floats({1 << 20}, 1);
  for (int round = 0; round < 10; ++round) {
    auto result = pipeline.submit({{"x", large}});
    for (int stranger = 0; stranger < 10; ++stranger) {
      CHECK_EQ(say_to(farm, greeting({1})).find("stagewise"), std::string::npos);
    }
    CHECK_REFUSED(builder.build(with_keys("")), "it refused the connection; it may need keys");
    CHECK_REFUSED(builder.build(with_keys(folder / "other")), "no keys, or another cluster's");
    CHECK_RIGHT(result.get().at("y"), large);
  }
  CHECK_EQ(farm.events(), "");
}

TEST_CASE("strangers who stay silent cannot use up a worker's descriptors") {
  const Farm farm(1, Farm::Wiring::LoopbackWithKeys);
  const rlimit few{400, 400};
  REQUIRE_EQ(prlimit(farm.process(0).id(), RLIMIT_NOFILE, &few, nullptr), 0);
  const Builder builder = chain({affine(2, 1)});
  // CAF reads the keys anew for each of them, which takes seconds in all on a busy machine.
  const Options options = farm.options({.failover = {.silence = std::chrono::minutes(1)}});
  Pipeline pipeline = builder.build(options);
  std::vector<int> links(500);
  std::ranges::generate(links, [&] { return connect_to(farm); });
  CHECK_EQ(answer_of(builder.build(options).submit(request_of(1))), 3);
  CHECK_EQ(answer_of(pipeline.submit(request_of(3))), 7);
  CHECK_EQ(farm.events(), "");
  std::ranges::for_each(links, close);
}

TEST_CASE("a plain worker hangs up on other protocols and versions, and keeps serving") {
  const Farm farm(1);
  Pipeline pipeline = chain({affine(2, 1)}).build(farm.options());
  CHECK_EQ(say_to(farm, "GET / HTTP/1.1\r\n\r\n"), "");
  const std::string own = greeting({cluster::protocol_version, cluster::first_lasting_version});
  CHECK_EQ(say_to(farm, greeting({99, 98})), own);
  CHECK_EQ(say_to(farm, greeting({1})), own);
  CHECK_LE(say_to(farm, own + std::string(32, '\xff')).size(), own.size());
  CHECK_EQ(answer_of(pipeline.submit(request_of(3))), 7);
  CHECK_EQ(farm.events(), "");
}

TEST_CASE("a worker opens no path and loads no library that it is sent") {
  const Folder folder;
  const std::string file = write_file(folder / "amount.txt", "2");
  const Libraries libraries({test_library()});
  const std::string library = fs::path(test_library()).filename();
  CHECK_REFUSED(libraries.make({library, "add_from_file", {{"file", file}}}),
                "a worker opens none");
  CHECK_REFUSED(libraries.make({test_library(), "pass"}), "was not started with the library");
  CHECK_REFUSED(libraries.make({library, "pass"}), "unlike the coordinator's");

  const Farm farm(1);
  Pipeline pipeline = chain({test_module("add_from_file", {{"file", file}})}).build(farm.options());
  CHECK_EQ(answer_of(pipeline.submit(request_of(1))), 3);
  CHECK(pipeline.hosts()[1].stages.empty());
}

TEST_CASE("mistakes in the options for workers are named before anything is dialled") {
  const Builder builder = chain({affine(1, 1)});
  const Farm farm(1);
  const std::string& worker = farm.address(0);
  CHECK_REFUSED(builder.build({.workers = {worker, worker}}), "is listed twice");
  CHECK_REFUSED(builder.build({.workers = {"box"}}), "is not HOST:PORT");
  CHECK_REFUSED(builder.build(farm.options({.executor = ExecutorKind::Linear})),
                "cannot have workers");
  CHECK_REFUSED(builder.build(farm.options({.failover = {.tries = 0}})), "must be at least 1");
  const Finished second =
      Process("/", {"worker", "--listen", worker, "--cache-size", "0"}).finish();
  CHECK_CONTAINS(second.errors, "the port is in use");
  CHECK_REFUSED(cluster::require_safe({"192.0.2.1", 1}, false), "so it needs keys");
}

}  // namespace
}  // namespace stagewise::test
