#include <latch>

#include "tests/libpipeline/compose/modules.hpp"

namespace stagewise::test {
namespace {

TEST_CASE("streams run side by side, each in order, nested or not") {
  const Builder plain = countdown(identity(), identity());
  for (const Builder& builder : {plain, chain({Module::pipeline(plain)})}) {
    for (const ExecutorKind executor : both_executors) {
      Pipeline pipeline = builder.build({.threads = 4, .in_flight = 32, .executor = executor});
      std::array streams{pipeline.open_stream(), pipeline.open_stream(), pipeline.open_stream()};
      std::vector<std::future<Tensors>> results(600);
      for (int number = 0; number < 600; ++number) {
        results[number] =
            streams.at(number % 3).submit(request_of(static_cast<float>(number % 3 + 1)));
      }
      int wrong = 0;
      for (int number = 0; number < 600; ++number) {
        const int expected = 1000 - (number % 3 + 1) * (number / 3 + 1);
        wrong += answer_of(std::move(results[number])) != static_cast<float>(expected);
      }
      CHECK_EQ(wrong, 0);
      CHECK_RIGHT(pipeline.run(request_of(1)), {{"y", floats({999})}});
    }
  }
}

TEST_CASE("a request that fails, even after computing the state, leaves it as it was") {
  const Module picky = relay([](float value) {
    if (value < 0) {
      fail("below zero");
    }
  });
  Pipeline pipeline = countdown(identity(), picky).build();
  Stream stream = pipeline.open_stream();
  std::array results{stream.submit(request_of(1)), stream.submit(request_of(5000)),
                     stream.submit({}), stream.submit(request_of(2))};
  CHECK_REFUSED(results[1].get(), "below zero");
  CHECK_REFUSED(results[2].get(), "missing input");
  CHECK_EQ(answer_of(std::move(results[3])), 997);
}

TEST_CASE("only the stages that read the state wait for the request before") {
  std::latch second_has_begun(1);
  const auto note = [&](float x) {
    if (x == 2) {
      second_has_begun.count_down();
    }
  };
  Pipeline pipeline =
      countdown(relay(note), relay([&](float) { second_has_begun.wait(); })).build({.threads = 2});
  Stream stream = pipeline.open_stream();
  stream.submit(request_of(1));
  CHECK_EQ(answer_of(stream.submit(request_of(2))), 997);
}

TEST_CASE("changing a result does not change the state, and a stream can be reset and closed") {
  std::optional<Pipeline> pipeline = countdown(identity(), identity()).build();
  Stream stream = pipeline->open_stream();
  stream.submit(request_of(1)).get().at("y").values<float>()[0] = 0;
  auto before = stream.submit(request_of(1));
  stream.reset();
  auto after = stream.submit(request_of(5));
  stream.close();
  CHECK_EQ(answer_of(std::move(before)), 998);
  CHECK_EQ(answer_of(std::move(after)), 995);
  CHECK_REFUSED(stream.submit(request_of(1)), "closed");

  Stream orphan = pipeline->open_stream();
  pipeline.reset();
  CHECK_REFUSED(orphan.submit(request_of(1)), "pipeline is gone");
}

TEST_CASE("a state's mistakes are reported") {
  Builder builder;
  builder.add("count", subtract()).input("x", {"count.b"}).output("y", "count.y");
  CHECK_REFUSED(Builder(builder).state("count.y", "count.a", integers({1})).build(),
                R"(the initial "state of count.a" is int64 [1], but must be float32 [?])");
  CHECK_REFUSED(Builder(builder).state("count.y", "count.b", floats({1})).build(),
                "has two sources");
}

}  // namespace
}  // namespace stagewise::test
