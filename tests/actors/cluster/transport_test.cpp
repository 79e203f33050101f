// Channels, payloads, addresses and the cache, none of which needs a socket.

#include <algorithm>
#include <random>

#include "actors/net/address.hpp"
#include "actors/net/channel.hpp"
#include "actors/wire/messages.hpp"
#include "actors/worker/weight_cache.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/sketch.hpp"

namespace stagewise::cluster {
namespace {

using namespace test;

std::string text_of(const Blob& blob) {
  return {reinterpret_cast<const char*>(blob.bytes.data()), blob.bytes.size()};
}

std::string random_text(std::size_t size, std::mt19937& random) {
  std::string text(size, '\0');
  std::ranges::generate(text, [&] { return static_cast<char>(random()); });
  return text;
}

std::vector<char> written(Channel& channel) {
  std::vector<char> bytes;
  for (std::size_t before = 1; before != bytes.size(); channel.write(bytes)) {
    before = bytes.size();
  }
  return bytes;
}

/// Gives `to` what `from` has to say, in pieces of at most `piece` bytes.
std::vector<Payload> carry(Channel& from, Channel& to, std::size_t piece = SIZE_MAX) {
  const std::vector<char> bytes = written(from);
  std::vector<Payload> payloads;
  for (auto rest = std::as_bytes(std::span(bytes)); !rest.empty();) {
    const std::size_t count = std::min(piece, rest.size());
    std::ranges::move(to.read(rest.first(count)), std::back_inserter(payloads));
    rest = rest.subspan(count);
  }
  return payloads;
}

struct Connected {
  Connected() {
    carry(near, far, 1);
    carry(far, near, 1);
  }

  Channel near{true};
  Channel far{false};
};

TEST_CASE_FIXTURE(Connected, "payloads arrive whole and in order, however the bytes are split") {
  std::mt19937 random(1);
  const std::array<std::size_t, 7> sizes{
      0, 1, 8, 5000, Channel::chunk - 12, Channel::chunk, Channel::window + 3};
  for (const std::size_t piece : {std::size_t{13}, std::size_t{4099}, SIZE_MAX}) {
    std::vector<std::vector<std::string>> sent(8);
    for (std::vector<std::string>& texts : sent) {
      Payload payload;
      for (std::size_t blob = random() % 3; blob < 3; ++blob) {
        payload.push_back(
            Blob::of(texts.emplace_back(random_text(sizes[random() % sizes.size()], random))));
      }
      near.send(payload);
    }
    std::vector<std::vector<std::string>> received;
    for (int round = 0; round < 100; ++round) {
      for (const Payload& payload : carry(near, far, piece)) {
        std::ranges::transform(payload, std::back_inserter(received.emplace_back()), text_of);
      }
      carry(far, near, piece);
    }
    CHECK(received == sent);
  }
}

TEST_CASE_FIXTURE(Connected, "no more than a window is without credit, and heartbeats pass it") {
  near.send({Blob::of(std::string(10 * Channel::window, 'x'))});
  const std::vector<char> first = written(near);
  CHECK_GE(first.size(), Channel::window);
  CHECK_LT(first.size(), Channel::window + 1000);
  CHECK(written(near).empty());
  far.read(std::as_bytes(std::span(first)));

  near.beat();
  CHECK_EQ(written(near).size(), 8);
  carry(far, near);
  CHECK_GE(written(near).size(), Channel::window);
}

TEST_CASE_FIXTURE(Connected, "urgent payloads go first, and disposable ones can be taken back") {
  near.send({Blob::of("usual")});
  near.send({Blob::of("stale")}, Urgency::Disposable);
  near.send({Blob::of("first")}, Urgency::Urgent);
  near.send({Blob::of("second")}, Urgency::Urgent);
  near.discard();
  std::string order;
  for (const Payload& payload : carry(near, far)) {
    order += text_of(payload[0]) + ' ';
  }
  CHECK_EQ(order, "first second usual ");
}

TEST_CASE_FIXTURE(Connected, "values pass those of a lower priority, and no other payload") {
  near.send({Blob::of("a")}, Urgency::Disposable);
  near.send({Blob::of("b")});
  near.send({Blob::of("e")}, Urgency::Disposable);
  near.send({Blob::of("c")}, Urgency::Disposable, 1);
  near.send({Blob::of("d")}, Urgency::Disposable, 1);
  near.send({Blob::of("f")}, Urgency::Disposable, -1);
  near.send({Blob::of("g")});
  std::string order;
  for (const Payload& payload : carry(near, far)) {
    order += text_of(payload[0]);
  }
  CHECK_EQ(order, "abcdefg");
}

TEST_CASE("the ends agree on the newest version that both speak, whichever has dialled") {
  for (const bool has_dialled : {false, true}) {
    Channel later(has_dialled, {9, 7});
    Channel earlier(!has_dialled, {8, 7});
    later.send({Blob::of("hello")});
    carry(earlier, later, 1);
    std::vector<Payload> arrived = carry(later, earlier, 1);
    carry(earlier, later, 1);
    std::ranges::move(carry(later, earlier), std::back_inserter(arrived));
    CHECK_EQ(later.version(), 8);
    CHECK_EQ(earlier.version(), 8);
    CHECK_EQ(text_of(arrived.at(0).at(0)), "hello");
  }
}

TEST_CASE("both ends learn that they have no version in common, before any message") {
  Channel newer(true, {9, 8});
  Channel ours(false, {7, 7});
  newer.send({Blob::of("hello")});
  CHECK(written(ours).empty());
  CHECK_REFUSED(carry(newer, ours), "it needs at least version 8 of the protocol");
  CHECK_REFUSED(carry(ours, newer), "it speaks version 7 of the protocol");
  const std::string_view first_release("stagewise\r\n\0\1\0\0\0", 16);
  CHECK_REFUSED(Channel(true).read(bytes_of(first_release)), "it speaks version 1 of the protocol");
  CHECK_REFUSED(Channel(false).read(bytes_of("GET / HTTP/1.1\r\n")), "does not speak");
}

TEST_CASE_FIXTURE(Connected, "sizes that no peer of ours would send are refused") {
  SUBCASE("a frame") {
    CHECK_REFUSED(far.read(bytes_of("\xff\xff\xff\xff\xff\xff\xff\xff")), "malformed frame");
  }
  SUBCASE("a blob") {
    const std::array<std::uint64_t, 2> frame{8, std::uint64_t{1} << 50};
    CHECK_REFUSED(far.read(std::as_bytes(std::span(frame))), "more than a tensor may have");
  }
}

TEST_CASE("a tensor for two stages travels once, and without a copy") {
  const Tensor large = random_floats({50, 50}, 1);
  const RequestValues values{.parts = {{.values = {{0, large}}}, {.values = {{1, large}}}}};
  const Payload payload = encode(Values{{values}});
  REQUIRE_EQ(payload.size(), 2);
  CHECK_EQ(payload[1].bytes.data(), large.bytes().data());
  const auto back = std::get<Values>(decode(payload)).requests.at(0);
  CHECK_RIGHT(std::get<Tensor>(back.parts.at(1).values.at(0).second), large);
}

TEST_CASE("a message that is cut short is refused, and one with a changed byte does no harm") {
  const Tensor sequence = Tensor::sequence(ElementType::Float32, {floats({1}), floats({})});
  const RequestValues values{
      .selection = Selection{Table<SubgraphIndex, bool>(2), {true}},
      .parts = {{.item = {4},
                 .values = {{0, sequence}, {1, Failure{"why"}}, {2, random_floats({2000}, 1)}}}}};
  Payload payload = encode(Values{{values}});
  const std::string head = text_of(payload[0]);
  std::size_t refused = 0;
  for (std::size_t place = 0; place < head.size(); ++place) {
    payload[0] = Blob::of(head.substr(0, place));
    CHECK_REFUSED(decode(payload), "malformed");
    payload[0] = Blob::of(std::string(head).replace(place, 1, "\xff"));
    refused += error_of([&] { decode(payload); }) != "no error" ? 1 : 0;
  }
  CHECK_GT(refused, head.size() / 3);
}

TEST_CASE("addresses are read in their usual forms, and only loopback ones count as that") {
  for (const char* const text : {"7000", ":7000", "LocalHost:7000", " 127.0.0.1:7000\r"}) {
    CHECK_EQ(Address::parse(text).text(), "127.0.0.1:7000");
  }
  CHECK_EQ(Address::parse("[::1]:80").host, "::1");
  for (const char* const text : {"127.8.0.1:1", "[::1]:1"}) {
    CHECK(Address::parse(text).is_loopback());
  }
  for (const char* const text : {"0.0.0.0:1", "[::]:1", "127.0.0.1.example:1", "10.0.0.127:1"}) {
    CHECK_FALSE(Address::parse(text).is_loopback());
  }
  for (const char* const text : {"", "host", "host:", "a:65536", "a:-1", "::1:80", "tcp://a:1"}) {
    CHECK_REFUSED(Address::parse(text), "is not HOST:PORT");
  }
}

struct Cached {
  /// As a worker stores what it is sent.
  BlobKey put(const std::string& text, const std::string& sent) const {
    const BlobKey key = BlobKey::of(bytes_of(text));
    std::int64_t room = cache.make_room(WeightCache::footprint(key.size));
    CHECK_EQ(text_of(cache.store(key, room, [&] { return bytes_of(sent); })), text);
    return key;
  }
  BlobKey put(const std::string& text) const { return put(text, text); }

  Folder folder;
  WeightCache cache{folder.path(), 2 * 4096};
};

TEST_CASE_FIXTURE(Cached, "the cache stays within its bound, and drops what was used longest ago") {
  write_file(folder / "notes.txt", std::string(100'000, 'x'));
  const BlobKey first = put("first");
  const BlobKey second = put("second");
  for (const std::string& name : names_in(folder.path())) {
    std::filesystem::last_write_time(
        folder / name, {std::filesystem::last_write_time(folder / name) - std::chrono::hours(1)});
  }
  CHECK(cache.touch(first));
  const BlobKey third = put("third");
  CHECK(cache.find(first));
  CHECK_FALSE(cache.find(second));
  CHECK(cache.find(third));

  CHECK_FALSE(cache.find(put(std::string(3 * 4096, 'y'))));
  CHECK_EQ(names_in(folder.path()).back(), "notes.txt");
}

TEST_CASE_FIXTURE(Cached, "a damaged blob is neither found nor stored") {
  const BlobKey key = put("weights");
  write_file(folder / names_in(folder.path()).at(0), "weighty");
  CHECK_FALSE(cache.find(key));
  CHECK_REFUSED(put("others", "otters"), "arrived damaged");
  CHECK_EQ(names_in(folder.path()).size(), 1);
}

}  // namespace
}  // namespace stagewise::cluster
