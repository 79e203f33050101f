#include "libpipeline/serve/transport/traffic.hpp"

#include <algorithm>
#include <random>

#include "graph/base/text.hpp"
#include "libpipeline/report/words.hpp"
#include "libpipeline/serve/base/log.hpp"
#include "libpipeline/serve/transport/compression.hpp"

namespace stagewise::serve {
namespace {

/// What keeping any request costs, so that the bound on bytes also bounds their number.
constexpr std::int64_t bytes_of_bookkeeping = 2048;

/// Probes and scrapers ask every few seconds, and would fill the log.
bool is_routine(const Head& head) {
  return head.is_probe() || head.path == "/metrics" || head.path == "/";
}

}  // namespace

Charge Traffic::charge(std::int64_t bytes) const {
  *buffered_ += bytes;
  return {nullptr, [buffered = buffered_, bytes](const void*) { *buffered -= bytes; }};
}

void Traffic::require_room(std::uint64_t body_bytes) const {
  if (std::cmp_greater(body_bytes, limits_.body_bytes)) {
    refuse_size();
  }
  if (body_bytes > 0 && std::cmp_greater(*buffered_ + body_bytes, limits_.buffered_bytes)) {
    refuse(Status::Unavailable, "the server's buffers of {} are full of other requests",
           say_bytes(limits_.buffered_bytes));
  }
}

void Traffic::refuse_size() const {
  refuse(Status::TooLarge, "the request has more than {}, which is the server's --max-body",
         say_bytes(limits_.body_bytes));
}

void Traffic::recharge(Body& body) const {
  body.charge.reset();
  require_room(body.bytes.size());
  body.charge = charge(std::ssize(body.bytes) + bytes_of_bookkeeping);
}

void Traffic::inflate(Body& body) const {
  if (const std::optional<Coding> coding = coding_named(body.coding)) {
    const std::string packed = std::exchange(body.bytes, {});
    body.coding.clear();
    decompress(packed, [&](std::string_view more) {
      body.bytes += more;
      recharge(body);
    });
  }
}

void Traffic::conclude(const Head& head, std::string_view body_id, Status status,
                       std::string_view problem) {
  {
    const std::lock_guard lock(mutex_);
    ++responses_[{head.scheme, status}];
  }
  const Level level = status == Status::Internal ? Level::Error
                      : is_routine(head)         ? Level::Debug
                      : number_of(status) >= 500 ? Level::Warning
                                                 : Level::Info;
  log(level, status == Status::Ok ? "answered" : "refused",
      {{"request", head.id},
       {"id", body_id},
       {"client", head.peer},
       {"method", head.method},
       {"path", head.path},
       {"status", std::int64_t{number_of(status)}},
       {"seconds", std::chrono::duration<double>(Clock::now() - head.arrived).count()},
       {"error", problem}});
}

Traffic::Responses Traffic::responses() const {
  const std::lock_guard lock(mutex_);
  return responses_;
}

std::string request_id_for(const Head& head) {
  const std::string_view given = head.header("x-request-id");
  if (!given.empty() && given.size() <= most_id_bytes &&
      std::ranges::all_of(given, is_visible_ascii)) {
    return std::string(given);
  }
  thread_local std::mt19937_64 random(std::uint64_t{std::random_device()()} << 32 |
                                      std::random_device()());
  return fmt::format("{:016x}", random());
}

}  // namespace stagewise::serve
