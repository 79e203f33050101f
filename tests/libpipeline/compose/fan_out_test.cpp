#include <latch>

#include "tests/libpipeline/compose/modules.hpp"

namespace stagewise::test {
namespace {

/// For x = [n], the items [0] to [n - 1].
Module count_up() {
  const auto items_of = [](const Tensors& inputs) {
    const auto count = static_cast<int>(inputs.at("x").values<float>()[0]);
    if (count < 0) {
      fail("a negative count");
    }
    std::vector<Tensors> items(count);
    for (int item = 0; item < count; ++item) {
      items[item] = {{"y", floats({static_cast<float>(item)})}};
    }
    return items;
  };
  return Module::fan_out({vector_port("x")}, {vector_port("y")}, items_of);
}

Module skip_odd() {
  const auto filter = [](const Tensors& inputs) {
    const Tensor& x = inputs.at("x");
    return Tensors{{"y", static_cast<int>(x.values<float>()[0]) % 2 == 0 ? x : Tensor()}};
  };
  return Module::function({vector_port("x")}, {vector_port("y")}, filter);
}

/// Runs `body` on each item of `count_up`, and gathers its outputs.
Builder for_each_item(const Module& body) {
  return Builder()
      .add("items", count_up())
      .add("body", body)
      .add("all", Module::gather({vector_port("y")}))
      .input("x", {"items.x"})
      .connect("items.y", "body.x")
      .connect("body.y", "all.y")
      .output("y", "all.y");
}

Tensor column(const std::vector<float>& values) {
  return Tensor::of({std::ssize(values), 1}, values);
}

TEST_CASE("any number of items, none too, come back in order") {
  for (const ExecutorKind executor : both_executors) {
    Pipeline pipeline =
        for_each_item(affine(2, 1)).build({.threads = 4, .in_flight = 3, .executor = executor});
    std::map<int, std::future<Tensors>> results;
    for (const int count : {500, 0, 1, 7}) {
      results[count] = pipeline.submit(request_of(static_cast<float>(count)));
    }
    CHECK_RIGHT(results[0].get().at("y"), Tensor(ElementType::Float32, {0, 0}));
    for (const int count : {1, 7, 500}) {
      const Tensor odd = evaluate_one(
          "Range", {floats({1}), floats({static_cast<float>(2 * count)}), floats({2})});
      CHECK_RIGHT(results[count].get().at("y"), reshaped(odd, {count, 1}), {0, 0, 0});
    }
  }
}

TEST_CASE("a slow item is overtaken, but only within the window") {
  std::latch overtaken(1);
  std::atomic<int> inside = 0;
  std::atomic<int> crowded = 0;
  const Module enter = relay([&](float) { crowded += ++inside > 3; }, 0);
  const auto hold_the_first = [&](float item) {
    if (item == 0) {
      overtaken.wait();
    } else if (item == 50) {
      overtaken.count_down();
    }
    --inside;
  };
  const Module body = Module::pipeline(chain({enter, relay(hold_the_first, 0)}));
  const Tensor all =
      for_each_item(body).build({.threads = 8, .in_flight = 3}).run(request_of(60)).at("y");
  CHECK_RIGHT(all,
              reshaped(evaluate_one("Range", {floats({0}), floats({60}), floats({1})}), {60, 1}));
  CHECK_EQ(crowded.load(), 0);
}

TEST_CASE("fan-outs nest, and items read the values of every level around them") {
  const Module total = Module::operators(
      {.inputs = {{"x", ElementType::Float32}},
       .weights = {{"one", integers({1})}},
       .nodes = {{"ReduceSum", {"x"}, {"sum"}}, {"Reshape", {"sum", "one"}, {"y"}}},
       .outputs = {"y"}});
  Builder builder;
  builder.add("outer", count_up()).add("inner", count_up()).add("late", affine(10, 0));
  builder.add("less_item", subtract()).add("less_request", subtract()).add("total", total);
  builder.add("inners", Module::gather({vector_port("v")}))
      .add("outers", Module::gather({vector_port("v")}));
  builder.add("indices", Module::gather({vector_port("v")}));
  builder.input("x", {"outer.x", "late.x"})
      .connect("outer.y", "inner.x")
      .connect("outer.y", "indices.v");
  builder.connect("inner.y", "less_item.a").connect("outer.y", "less_item.b");
  builder.connect("less_item.y", "less_request.a").connect("late.y", "less_request.b");
  builder.connect("less_request.y", "inners.v")
      .connect("inners.v", "total.x")
      .connect("total.y", "outers.v");
  builder.output("y", "outers.v").output("indices", "indices.v");
  for (const ExecutorKind executor : both_executors) {
    // For each i below 4, the sum over j below i of j - i - 40.
    CHECK_RIGHT(builder.build({.in_flight = 1, .executor = executor}).run(request_of(4)),
                {{"y", column({0, -41, -83, -126})}, {"indices", column({0, 1, 2, 3})}});
  }
}

TEST_CASE("a skip ends its branch: an item is left out, and an output is absent") {
  for (const ExecutorKind executor : both_executors) {
    const Module body = Module::pipeline(chain({skip_odd(), affine(1, 100)}));
    CHECK_RIGHT(for_each_item(body).build({.executor = executor}).run(request_of(5)).at("y"),
                column({100, 102, 104}));

    Pipeline pipeline = chain({skip_odd(), Module::pipeline(for_each_item(affine(1, 0)))})
                            .output("echo", "x")
                            .build({.executor = executor});
    CHECK_RIGHT(pipeline.run(request_of(1)), {{"echo", floats({1})}});
    CHECK_RIGHT(pipeline.run(request_of(2)), {{"echo", floats({2})}, {"y", column({0, 1})}});
  }
}

TEST_CASE("how a model is cut changes neither what a skip reaches nor what runs for each item") {
  const OperatorGraph two_lanes{.inputs = {vector_port("a"), vector_port("b")},
                                .nodes = {{"Neg", {"a"}, {"p"}}, {"Neg", {"b"}, {"q"}}},
                                .outputs = {"p", "q"}};
  for (const int stages : {1, 2}) {
    Builder builder = chain({skip_odd()});
    builder.add("lanes", Module::operators(two_lanes, {.stages = stages}))
        .connect("y", "lanes.a")
        .connect("x", "lanes.b");
    CHECK(builder.output("p", "lanes.p").output("q", "lanes.q").build().run(request_of(1)).empty());
  }
  const Module constant = Module::operators(
      {.inputs = {vector_port("x")}, .weights = {{"y", floats({7})}}, .outputs = {"y"}});
  CHECK_RIGHT(for_each_item(constant).build().run(request_of(2)).at("y"), column({7, 7}));
}

TEST_CASE("a failed item or fan-out fails its own request") {
  const auto refuse_three = [](float item) {
    if (item == 3) {
      fail("no threes");
    }
  };
  for (const ExecutorKind executor : both_executors) {
    Pipeline pipeline = for_each_item(relay(refuse_three)).build({.executor = executor});
    CHECK_REFUSED(pipeline.run(request_of(50)), R"(item 3, stage 1, module "body": no threes)");
    CHECK_REFUSED(pipeline.run(request_of(-1)), R"(module "items": a negative count)");
    CHECK_RIGHT(pipeline.run(request_of(2)).at("y"), column({0, 1}));
  }
  const auto growing = [](const Tensors& inputs) {
    return Tensors{{"y", Tensor(ElementType::Float32, to_vector<std::int64_t>(inputs.at("x")))}};
  };
  const Module ragged = Module::function({vector_port("x")}, {vector_port("y")}, growing);
  CHECK_REFUSED(for_each_item(ragged).build().run(request_of(2)), "but got float32 [1] after [0]");
}

TEST_CASE("fan-outs and gathers must pair up") {
  Builder builder = chain({count_up()});
  builder.add("other", count_up())
      .add("mix", subtract())
      .add("stray", Module::gather({vector_port("v")}));
  builder.connect("x", "other.x")
      .connect("x", "stray.v")
      .connect("m0.y", "mix.a")
      .connect("other.y", "mix.b");
  const std::string message =
      error_of([&] { builder.output("z", "mix.y").output("w", "stray.v").build(); });
  CHECK_CONTAINS(message, R"(module "mix" reads the items of both "m0" and "other")");
  CHECK_CONTAINS(message, R"(gather "stray" follows no fan-out)");
  CHECK_CONTAINS(message,
                 R"(global output "y" has a value for each item of "m0", and needs a gather)");
}

}  // namespace
}  // namespace stagewise::test
