// Which texts share a run, and that none can tell.

#include <random>

#include "tests/libpipeline/compose/modules.hpp"
#include "tests/libpipeline/embed/tiny_encoder.hpp"
#include "tests/support/farm.hpp"

namespace stagewise::test {
namespace {

std::vector<std::string> random_texts(int count, int least_words, int most_words) {
  std::mt19937 random(7);
  std::vector<std::string> texts(count);
  for (std::string& text : texts) {
    for (int words = std::uniform_int_distribution(least_words, most_words)(random); words > 0;
         --words) {
      text += std::array{"a ", "b ", "cafe ", ", "}.at(random() % 4);
    }
  }
  return texts;
}

/// Submits all at once, and requires of each the result that it gives `alone`.
void check_together(Encoder& encoder, Encoder& alone, const std::vector<std::string>& texts) {
  std::vector<std::future<Tensors>> results = mapped(texts, [&](const std::string& text) {
    return encoder.pipeline().submit(encoder.prepare(text).tensors);
  });
  for (std::size_t index = 0; index < texts.size(); ++index) {
    CHECK_VECTOR(encoder.result(results[index].get()), encoded(alone, texts[index]));
  }
}

/// The runs that the model takes for texts which come while the one compute thread is held.
std::uint64_t runs_for(TinyEncoder& tiny, const std::vector<std::string>& texts) {
  const Options options{.threads = 1, .in_flight = 100};
  Encoder encoder = tiny.load(options);
  const auto first_stage = [&] { return encoder.pipeline().metrics().stages.at(0); };
  const std::uint64_t before = first_stage().busy.count();
  Hold hold(0);
  Pipeline other = chain({hold.module()}).build(options);
  other.submit(request_of(0));
  hold.wait_until_held();
  std::vector<std::future<Tensors>> results = mapped(texts, [&](const std::string& text) {
    return encoder.pipeline().submit(encoder.prepare(text).tensors);
  });
  // Up to a batch of them has left the queue for the thread.
  wait_until("the texts wait", [&] { return first_stage().queue_depth + 4 >= texts.size(); });
  hold.release();
  encoder.pipeline().drain();
  const std::uint64_t runs = first_stage().busy.count() - before;
  for (std::size_t index = 0; index < texts.size(); ++index) {
    CHECK_VECTOR(encoder.result(results[index].get()), encoded(encoder, texts[index]));
  }
  return runs;
}

/// Makes a run too long for the stage's handler, where holding the compute thread would not stop
/// it.
void slow_down(TinyEncoder& tiny) {
  Sketch& sketch = tiny.sketch;
  const OperandIndex wide =
      sketch.add("MatMul", {tiny.states, sketch.weights({TinyEncoder::width, 32768})});
  const OperandIndex peak = sketch.add("ReduceMax", {wide, sketch.list({2})});
  tiny.states = sketch.add("Add", {tiny.states, peak});
}

TEST_CASE("short texts of a like length share a run, and long ones do not") {
  TinyEncoder tiny;
  slow_down(tiny);
  CHECK_LE(runs_for(tiny, random_texts(17, 3, 6)), 8);
  CHECK_EQ(runs_for(tiny, random_texts(17, 70, 70)), 17);
}

TEST_CASE("texts run alone where padding or company would change them") {
  const std::vector<std::string> texts = random_texts(9, 3, 6);
  SUBCASE("without a mask") {
    TinyEncoder tiny({{"input_ids"}});
    slow_down(tiny);
    CHECK_EQ(runs_for(tiny, texts), texts.size());
  }
  SUBCASE("with one scale for a whole batch") {
    TinyEncoder tiny;
    slow_down(tiny);
    const OperandIndex bytes = tiny.sketch.add("DynamicQuantizeLinear", {tiny.states});
    const OperandIndex scale = tiny.sketch.extra_output();
    tiny.states = tiny.sketch.add("DequantizeLinear", {bytes, scale, tiny.sketch.extra_output()});
    CHECK_EQ(runs_for(tiny, texts), texts.size());
  }
  SUBCASE("with a pooling that ignores the mask") {
    TinyEncoder tiny;
    slow_down(tiny);
    tiny.give("sentence_embedding",
              tiny.sketch.add("ReduceMean", {tiny.states, tiny.sketch.list({1})},
                              {{"keepdims", std::int64_t{0}}}));
    CHECK_EQ(runs_for(tiny, texts), texts.size());
  }
  SUBCASE("with a batch of 1 inside") {
    TinyEncoder tiny;
    slow_down(tiny);
    tiny.states =
        tiny.sketch.add("Reshape", {tiny.states, tiny.sketch.list({1, -1, TinyEncoder::width})});
    CHECK_EQ(runs_for(tiny, texts), texts.size());
  }
}

TEST_CASE("an encoder gives the same in stages, on workers and under the linear executor") {
  TinyEncoder tiny;
  slow_down(tiny);
  Encoder alone = tiny.load();
  const Farm farm(2);
  for (const Options& options : {Options{.stages = 2}, Options{.executor = ExecutorKind::Linear},
                                 farm.options(), farm.options({.stages = 2})}) {
    Encoder encoder = tiny.load(options);
    CHECK_EQ(encoder.pipeline().metrics().stages.size(), std::max(options.stages, 1) + 1);
    check_together(encoder, alone, random_texts(60, 0, 80));
  }
}

}  // namespace
}  // namespace stagewise::test
