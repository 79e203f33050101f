// soak REQUESTS [WORKERS]: streams requests of changing shapes, with cancels, deadlines and errors,
// and prints what each process holds as it goes. It fails for a wrong or missing result, and if
// descriptors or threads pile up.

#include <unistd.h>

#include <atomic>
#include <random>

#include "tests/libpipeline/compose/modules.hpp"
#include "tests/support/farm.hpp"

namespace stagewise::test {
namespace {

constexpr int rounds = 10;
constexpr std::int64_t longest = 500;
constexpr float poison = -1;

/// "y" is 2x + 1 through a cut model, "doubled" is its first few through a fan-out, and "left"
/// is a stream's state.
Pipeline make_pipeline(const Options& options) {
  const Module check =
      relay([](float first) { first == poison ? throw Error("poisoned") : void(); }, 0);
  return Builder()
      .add("check", check)
      .add("affine", affine(2, 1))
      .add("split", test_module("split"))
      .add("double", affine(2, 0))
      .add("all", Module::gather({{"y", ElementType::Float32, Shape{1}}}))
      .add("count", subtract())
      .input("x", {"check.x"})
      .input("few", {"split.x"})
      .input("step", {"count.b"})
      .connect("check.y", "affine.x")
      .connect("split.y", "double.x")
      .connect("double.y", "all.y")
      .state("count.y", "count.a", floats({0}))
      .output("y", "affine.y")
      .output("doubled", "all.y")
      .output("left", "count.y")
      .parameters("weights", "affine")
      .build(options);
}

class Soak {
 public:
  explicit Soak(const Options& options) : pipeline_(make_pipeline(options)) {}

  void run(std::int64_t count) {
    for (std::int64_t number = 0; number < count; ++number) {
      if (number % 50 == 0) {
        stream_ = pipeline_.open_stream();
      }
      if (number % 5000 == 0) {
        pipeline_.set_params("weights", {{"factor", floats({2})}});
      }
      submit_one();
    }
    pipeline_.drain();
    submitted_ += count;
    if (wrong_ > 0 || right_ + failed_ + stopped_ != submitted_ || pipeline_.in_flight() > 0) {
      fail("{} results were wrong: {}", wrong_.load(), tally());
    }
  }

  std::string tally() const {
    return fmt::format(
        "of {} requests, {} were right, {} failed as they should and {} were stopped", submitted_,
        right_.load(), failed_.load(), stopped_.load());
  }

 private:
  enum class Fate : std::uint8_t { Throws, LacksInput, IsCancelled, TimesOut };

  void submit_one() {
    const auto fate = static_cast<Fate>(random_() % 25);
    const float value = fate == Fate::Throws ? poison : static_cast<float>(random_() % 1000);
    const auto size =
        static_cast<std::int64_t>(1 + random_() % (random_() % 100 == 0 ? 100 * longest : longest));
    const auto items = static_cast<std::int64_t>(random_() % 4);
    Tensors inputs{{"x", floats(std::vector(size, value))},
                   {"few", floats(std::vector(items, value))},
                   {"step", floats({1})}};
    if (fate == Fate::LacksInput) {
      inputs.erase("step");
    }
    const std::stop_source source;
    const bool is_in_stream = random_() % 2 == 0;
    RequestOptions options{.stop = source.get_token(), .stream = is_in_stream ? &stream_ : nullptr};
    const std::chrono::microseconds patience(fate == Fate::TimesOut ? random_() % 300
                                                                    : 3'600'000'000);
    options.deadline = std::chrono::steady_clock::now() + patience;

    const auto judge = [=, this](const Result& result) {
      const bool must_fail = fate == Fate::Throws || fate == Fate::LacksInput;
      if (result.error) {
        const bool is_stop = result.error->kind() != ErrorKind::Failed;
        const bool may_stop = fate == Fate::IsCancelled || fate == Fate::TimesOut;
        ++(is_stop && may_stop ? stopped_ : !is_stop && must_fail ? failed_ : wrong_);
        return;
      }
      // Each request of a stream counts its state down. Any other starts from 0.
      const float left = result.outputs.at("left").values<float>()[0];
      const bool is_right =
          (is_in_stream ? left <= -1 : left == -1) &&
          to_vector<float>(result.outputs.at("y")) == std::vector(size, 2 * value + 1) &&
          to_vector<float>(result.outputs.at("doubled")) == std::vector(items, 2 * value);
      ++(is_right && !must_fail ? right_ : wrong_);
    };
    pipeline_.submit(std::move(inputs), judge, options);
    if (fate == Fate::IsCancelled) {
      source.request_stop();
    }
  }

  std::mt19937 random_{1};
  std::int64_t submitted_ = 0;
  std::atomic<std::int64_t> right_ = 0;
  std::atomic<std::int64_t> failed_ = 0;
  std::atomic<std::int64_t> stopped_ = 0;
  std::atomic<std::int64_t> wrong_ = 0;
  Pipeline pipeline_;
  Stream stream_ = pipeline_.open_stream();
};

struct Holdings {
  explicit Holdings(pid_t process)
      : kibibytes(status_of(process, "VmRSS:")),
        threads(status_of(process, "Threads:")),
        descriptors(std::ssize(names_in(fmt::format("/proc/{}/fd", process)))) {}

  std::int64_t kibibytes;
  std::int64_t threads;
  std::int64_t descriptors;
};

void soak(std::int64_t requests, std::size_t workers) {
  const Farm farm(workers);
  std::vector<pid_t> processes{getpid()};
  for (std::size_t worker = 0; worker < workers; ++worker) {
    processes.push_back(farm.process(worker).id());
  }
  Soak load(farm.options({.threads = 2, .in_flight = 32}));
  std::vector<Holdings> early;
  fmt::print("requests, seconds; then for each process: MiB, threads, descriptors\n");
  for (int round = 1; round <= rounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    load.run(requests / rounds);
    fmt::print("{:9} {:6.2f}", round * (requests / rounds),
               std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    for (std::size_t place = 0; place < processes.size(); ++place) {
      const Holdings now(processes[place]);
      fmt::print("  {:7.1f} {:3} {:3}", static_cast<double>(now.kibibytes) / 1024, now.threads,
                 now.descriptors);
      // Threads are started on first need, and a worker opens a file for a moment.
      constexpr int slack = 2;
      if (round == 1) {
        early.push_back(now);
      } else if (now.threads > early[place].threads + slack ||
                 now.descriptors > early[place].descriptors + slack) {
        fail("threads or descriptors are piling up");
      }
    }
    fmt::print("\n");
    std::fflush(stdout);
  }
  fmt::print("{}\n", load.tally());
}

}  // namespace
}  // namespace stagewise::test

int main(int count, char** arguments) try {
  stagewise::test::soak(count > 1 ? std::stoll(arguments[1]) : 1'000'000,
                        count > 2 ? std::stoul(arguments[2]) : 0);
} catch (const std::exception& error) {
  std::fprintf(stderr, "soak: %s\n", error.what());
  return 1;
}
