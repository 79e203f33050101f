// The bytes of version 7 of the protocol, which every later release must send and understand.
// If one of these fails, do not change the pinned bytes: docs/protocol.md says what to do.

#include <sstream>

#include "actors/net/channel.hpp"
#include "actors/wire/archive.hpp"
#include "libpipeline/compile/backend_registry.hpp"
#include "libpipeline/remote/shipping.hpp"
#include "tests/libpipeline/remote/pinned_samples.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/threads.hpp"

namespace stagewise::test {
namespace {

/// A word of hexadecimal digits for each blob.
std::string hex_of(const cluster::Payload& payload) {
  std::string text;
  for (const cluster::Blob& blob : payload) {
    text += ' ';
    for (const std::byte byte : blob.bytes) {
      text += fmt::format("{:02x}", static_cast<int>(byte));
    }
  }
  return text;
}

/// Empty if the file has no line of that name.
cluster::Payload pinned_payload(const std::string& name) {
  std::istringstream lines(read_file(STAGEWISE_PINNED_PROTOCOL));
  cluster::Payload payload;
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line.starts_with(name + ' ') ? line.substr(name.size()) : "");
    for (std::string word; words >> word;) {
      Tensor aligned(ElementType::UInt8, {std::ssize(word) / 2});
      const std::span<std::byte> bytes = aligned.bytes();
      for (std::size_t place = 0; place < bytes.size(); ++place) {
        bytes[place] = static_cast<std::byte>(std::stoi(word.substr(2 * place, 2), nullptr, 16));
      }
      payload.push_back({std::make_shared<const Tensor>(aligned), bytes});
    }
  }
  return payload;
}

void check_pinned(const std::string& name, const cluster::Payload& payload) {
  CHECK_EQ(name + hex_of(payload), name + hex_of(pinned_payload(name)));
}

cluster::Payload output_of(cluster::Channel& channel) {
  std::vector<char> bytes;
  channel.write(bytes);
  return {cluster::Blob::of({bytes.begin(), bytes.end()})};
}

cluster::Payload shipped(StageSource::Kind kind) {
  const auto program = build_for_workers(
      {.kind = std::move(kind),
       .backend = backends_for()[0],
       .membership = {
           .module = "m", .own_inputs = 1, .expected = {{0, {"x", ElementType::Float32}}}}});
  return cluster::PortableProgram::of(*program)->package().payload;
}

TEST_CASE("the greeting and the frames are as pinned") {
  cluster::Channel first(true, {7, 7});
  check_pinned("greeting", output_of(first));

  // This release, whichever that is by now, meets one that speaks only the pinned version.
  cluster::Channel ours(false);
  ours.read(pinned_payload("greeting").at(0).bytes);
  CHECK_EQ(ours.version(), 7);
  first.read(output_of(ours)[0].bytes);
  const cluster::Payload two_blobs{cluster::Blob::of("head"), cluster::Blob::of("tensor")};
  first.send(two_blobs);
  check_pinned("frame", output_of(first));
  CHECK_EQ(hex_of(ours.read(pinned_payload("frame").at(0).bytes).at(0)), hex_of(two_blobs));
  ours.beat();
  check_pinned("heartbeat_with_credit", output_of(ours));
  check_pinned("window_and_chunk",
               cluster::pack(std::array{cluster::Channel::window, cluster::Channel::chunk}));
}

TEST_CASE("each message is written and read as pinned") {
  std::set<std::size_t> kinds;
  for (const auto& [name, message] : pinned::messages()) {
    kinds.insert(message.index());
    check_pinned(name, cluster::encode(message));
    CHECK_NOTHROW(check_pinned(name, cluster::encode(cluster::decode(pinned_payload(name)))));
  }
  CHECK_EQ(kinds.size(), std::variant_size_v<cluster::Message>);
}

TEST_CASE("the numbers of the enumerations and the hash of a blob are as pinned") {
  const auto check = [](const std::string& name, auto... values) {
    check_pinned(name, cluster::pack(std::vector{values...}));
  };
  using Reason = RemovedOperation::Reason;
  using Kind = Delivery::Kind;
  using Type = ElementType;
  check("ElementType", Type::Undefined, Type::Float32, Type::UInt8, Type::Int8, Type::UInt16,
        Type::Int16, Type::Int32, Type::Int64, Type::String, Type::Bool, Type::Float16,
        Type::Float64, Type::UInt32, Type::UInt64, Type::BFloat16);
  check("ErrorKind", ErrorKind::Failed, ErrorKind::Full, ErrorKind::Closed, ErrorKind::Dropped,
        ErrorKind::Cancelled, ErrorKind::TimedOut);
  check("Fault", Fault::Request, Fault::Runtime);
  check("Layout", Layout::RowMajor, Layout::ChannelsLast);
  check("Role", Role::Compute, Role::FanOut, Role::Gather);
  check("Execution", Execution::ComputePool, Execution::Blocking, Execution::Handler);
  check("PortUse", PortUse::Internal, PortUse::Result, PortUse::Resident);
  check("Precision", Precision::Float32, Precision::BFloat16, Precision::TensorFloat32,
        Precision::Float16);
  check("Reason", Reason::Unused, Reason::Constant, Reason::ShapeOnly, Reason::Inlined);
  check("Kind", Kind::Inputs, Kind::Values, Kind::Credit, Kind::Notice);
  check("BlobKey", cluster::BlobKey::of(bytes_of("weights")));
}

TEST_CASE("programs are sent as pinned, and the pinned model runs") {
  for (const auto& [name, kind] : pinned::functions()) {
    check_pinned(name, shipped(kind));
  }
  check_pinned("Graph", cluster::pack(pinned::full_graph()));
  const Tuning tuning{.precision = Precision::Float32, .low_memory = true};
  check_pinned("Kernels", shipped(StageSource::Kernels{.backend = "cpu",
                                                       .graph = pinned::addition(),
                                                       .outputs = {PortUse::Result},
                                                       .tuning = tuning}));
  const auto program = make_unpack({"cpu"}, nullptr)(pinned_payload("Kernels"));
  const std::vector<Value> sum = program->run({Tensor::of<float>({2}, {10, 20})}, Threads(1));
  CHECK_RIGHT(std::get<Tensor>(sum.at(0)), Tensor::of<float>({2}, {11.5F, 18}));
}

}  // namespace
}  // namespace stagewise::test
