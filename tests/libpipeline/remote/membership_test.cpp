// Workers that are added and removed while requests run, by hand or by a name that is looked up.

#include <csignal>
#include <thread>

#include <nlohmann/json.hpp>

#include "actors/cluster/cluster.hpp"
#include "libpipeline/api/pipeline_state.hpp"
#include "tests/libpipeline/remote/spread.hpp"

namespace stagewise::test {
namespace {

Options with_workers(const Farm& farm, const std::vector<std::size_t>& workers,
                     Options others = {}) {
  Options options = farm.options(std::move(others));
  options.workers = mapped(workers, [&](std::size_t worker) { return farm.address(worker); });
  return options;
}

Words workers_up(const Pipeline& pipeline) {
  Words names;
  for (const HostInfo& host : pipeline.hosts()) {
    if (host.is_up && host.name != "local") {
      names.push_back(host.name);
    }
  }
  return names;
}

void wait_for_use(Pipeline& pipeline, const Farm& farm, std::size_t worker) {
  wait_until("the worker runs a request", [&] {
    return values_of(pipeline.run(request_of(0))).back() == mark_of(farm, worker);
  });
}

/// Keeps a stream of `countdown` busy, and counts the results that are not exactly right.
class Traffic {
 public:
  explicit Traffic(Pipeline& pipeline)
      : thread_([this, &pipeline](const std::stop_token& stop) { feed(pipeline, stop); }) {}

  void wait_for_more() const {
    const int before = results_;
    wait_until("more results come", [&] { return results_ > before + 20; });
  }
  int finish() {
    thread_.request_stop();
    thread_.join();
    return wrong_;
  }

 private:
  void feed(Pipeline& pipeline, const std::stop_token& stop) {
    Stream stream = pipeline.open_stream();
    std::deque<std::future<Tensors>> open;
    while (true) {
      while (!stop.stop_requested() && open.size() < 8) {
        open.push_back(pipeline.submit(request_of(1), {.stream = &stream}));
      }
      if (open.empty()) {
        return;
      }
      const auto expected = static_cast<float>(1000 - ++results_);
      try {
        wrong_ += answer_of(std::move(open.front())) == expected ? 0 : 1;
      } catch (const Error&) {
        ++wrong_;
      }
      open.pop_front();
    }
  }

  std::atomic<int> results_ = 0;
  int wrong_ = 0;
  std::jthread thread_;
};

Builder slow_countdown() {
  return countdown(test_module("sleep", {{"ms", "1"}}), affine(1, 0));
}

/// Stands in for the system's resolver, for the one name "pool:1".
class Pool {
 public:
  /// Puts the name in place of the pipeline's first worker.
  Pool(Pipeline& pipeline, const Words& addresses) {
    set(addresses);
    cluster::Cluster& workers = *PipelineState::of(pipeline).workers;
    const auto resolve = [state = state_](const cluster::Address&) {
      std::unique_lock lock(state->mutex);
      ++state->lookups;
      state->changed.wait(lock, [&] { return !state->is_stuck; });
      if (state->addresses.empty()) {
        fail("the resolver is down");
      }
      return state->addresses;
    };
    workers.look_up_with(resolve, std::chrono::milliseconds(1));
    workers.add({"pool", 1});
    pipeline.remove_worker(pipeline.options().workers[0]);
  }

  void set(const Words& addresses, bool is_stuck = false) {
    const std::lock_guard lock(state_->mutex);
    state_->addresses = mapped(addresses, cluster::Address::parse);
    state_->is_stuck = is_stuck;
    state_->changed.notify_all();
  }
  /// Returns when so many more lookups have begun.
  void wait_for_lookups(int count) const {
    const int before = state_->lookups;
    wait_until("the name is looked up", [&] { return state_->lookups >= before + count; });
  }

 private:
  struct State {
    std::mutex mutex;
    std::condition_variable changed;
    std::vector<cluster::Address> addresses;
    bool is_stuck = false;
    std::atomic<int> lookups = 0;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

TEST_CASE("workers replace each other under a stream, and no request is lost or run twice") {
  const Farm farm(3);
  Pipeline pipeline = slow_countdown().build(with_workers(farm, {0}));
  Traffic traffic(pipeline);
  for (std::size_t turn = 0; turn < 4; ++turn) {
    pipeline.add_worker(farm.address((turn + 1) % 3));
    traffic.wait_for_more();
    pipeline.remove_worker(farm.address(turn % 3));
    CHECK_EQ(pipeline.hosts().size(), 2);
    CHECK(workers_up(pipeline) == Words{farm.address((turn + 1) % 3)});
    traffic.wait_for_more();
  }
  CHECK_EQ(traffic.finish(), 0);
  CHECK_EQ(pipeline.metrics().replays, 0);
  CHECK_EQ(pipeline.stage_loads().at(0).requests, pipeline.metrics().succeeded);
  wait_for_log(farm, 2, "freed");
  CHECK(workers_up(pipeline.clone()) == Words{farm.address(1)});
}

TEST_CASE("a worker gets none of the counts of the one whose place it takes") {
  const Farm farm(3);
  Pipeline pipeline = chain({on({"0"}, "note_process")}).build(with_workers(farm, {0, 1}));
  const PipelineState& state = PipelineState::of(pipeline);
  pipeline.start_profiling();
  wait_for_use(pipeline, farm, 0);
  pipeline.remove_worker(farm.address(0));
  pipeline.add_worker(farm.address(2));
  CHECK_EQ(pipeline.hosts().at(1).name, farm.address(2));
  CHECK(state.metrics_at(farm.address(2)).empty());

  wait_for_use(pipeline, farm, 2);
  const Report report = pipeline.report();
  CHECK_EQ(state.metrics_at(farm.address(2)).at(0).requests, 1);
  CHECK_EQ(report.hosts.at(report.runs.front().host).name, farm.address(0));
  CHECK_EQ(report.hosts.at(report.runs.back().host).name, farm.address(2));
}

TEST_CASE("the default bound on requests follows the workers") {
  const Farm farm(2);
  Pipeline pipeline = chain({test_module("note_process")}).build(with_workers(farm, {0}));
  const std::atomic<int>& limit = PipelineState::of(pipeline).in_flight_limit;
  pipeline.add_worker(farm.address(1));
  wait_until("it has doubled", [&] { return limit == 2 * pipeline.options().in_flight; });
  wait_until("both have stages", [&] { return !pipeline.hosts()[2].stages.empty(); });
  pipeline.remove_worker(farm.address(0));
  wait_for_use(pipeline, farm, 1);
  wait_until("it is as before", [&] { return limit == pipeline.options().in_flight; });
}

TEST_CASE("changes that cannot be made are refused, and change nothing") {
  Farm farm(2);
  farm.kill(1);
  Pipeline pipeline = chain({affine(2, 1)}).build(with_workers(farm, {0}));
  CHECK_REFUSED(pipeline.add_worker(farm.address(0)), "is listed already");
  CHECK_REFUSED(pipeline.add_worker("no port"), "is not HOST:PORT");
  CHECK_REFUSED(pipeline.add_worker("name.invalid:7000"), "needs keys");
  CHECK_REFUSED(pipeline.remove_worker(farm.address(1)), "is not listed");
  pipeline.add_worker(farm.address(1));
  CHECK_CONTAINS(farm.events(), "is left out until it answers");
  CHECK_REFUSED(pipeline.remove_worker(farm.address(0)), "no other can take its stages");
  pipeline.remove_worker(farm.address(1));
  CHECK_EQ(answer_of(pipeline.submit(request_of(3))), 7);
  CHECK_REFUSED(chain({affine(2, 1)}).build().add_worker(farm.address(0)), "without workers");
}

TEST_CASE("with a local fallback the last worker may go, and another come") {
  const Farm farm(2);
  Pipeline pipeline =
      slow_countdown().build(with_workers(farm, {0}, {.failover = {.local_fallback = true}}));
  Traffic traffic(pipeline);
  pipeline.remove_worker(farm.address(0));
  CHECK_EQ(pipeline.hosts().size(), 1);
  traffic.wait_for_more();
  pipeline.add_worker(farm.address(1));
  wait_until("the stages have moved", [&] { return pipeline.hosts()[0].stages.empty(); });
  CHECK_EQ(traffic.finish(), 0);
}

TEST_CASE("workers follow their name, and outlast the faults of its resolver") {
  const Farm farm(4);
  Pipeline pipeline = slow_countdown().build(with_workers(farm, {0}));
  Traffic traffic(pipeline);
  Pool pool(pipeline, {farm.address(1)});
  CHECK(workers_up(pipeline) == Words{"pool:1"});
  const auto wait_for_just = [&](const Words& names) {
    wait_until("the workers are those of the name", [&] {
      return workers_up(pipeline) == names && pipeline.hosts().size() == names.size() + 1;
    });
    traffic.wait_for_more();
  };
  const Words pair{farm.address(1), farm.address(2)};
  pool.set(pair);
  wait_for_just(pair);
  CHECK_EQ(farm.process(1).errors().find("freed"), std::string::npos);
  CHECK_REFUSED(pipeline.remove_worker(pair[0]), "comes from the name pool:1");

  pool.set({});
  pool.wait_for_lookups(3);
  wait_for_just(pair);
  pool.set({}, true);
  traffic.wait_for_more();
  wait_for_just(pair);

  pool.set({farm.address(3)});
  wait_for_just({farm.address(3)});
  CHECK_EQ(traffic.finish(), 0);
  CHECK_EQ(pipeline.metrics().replays, 0);
}

TEST_CASE("addresses that come and go do not use up the limit on workers") {
  const Farm farm(3);
  Pipeline pipeline = chain({test_module("note_process")}).build(with_workers(farm, {0}));
  Pool pool(pipeline, {farm.address(1)});
  // The worker has this port on 127.0.0.1 alone.
  const std::uint16_t port = cluster::Address::parse(farm.address(1)).port;
  const auto with_dead = [&](int round, int count) {
    Words addresses{farm.address(1)};
    for (int dead = 0; dead < count; ++dead) {
      addresses.push_back(fmt::format("127.{}.{}.{}:{}", round, dead / 200, dead % 200 + 1, port));
    }
    return addresses;
  };
  pool.set(with_dead(1, 300));
  wait_until("it is full", [&] { return pipeline.hosts().size() == 257; });
  CHECK_CONTAINS(farm.events(), "are left out: the limit is 256 workers");
  CHECK_REFUSED(pipeline.add_worker(farm.address(0)), "which is the limit");
  const Words next = with_dead(2, 20);
  pool.set(next);
  wait_until("the next are listed", [&] {
    const std::vector<HostInfo> hosts = pipeline.hosts();
    return hosts.size() == 22 && hosts.back().name == next.back();
  });
  pool.set({farm.address(2)});
  wait_for_use(pipeline, farm, 2);
  wait_until("all others are forgotten", [&] { return pipeline.hosts().size() == 2; });
}

TEST_CASE("the history of workers keeps only the latest") {
  cluster::History history;
  for (std::uint32_t serial = 1; serial <= 1000; ++serial) {
    history.add(cluster::History::Outage{serial});
    const auto forgotten = history.add(cluster::History::Departure{serial});
    CHECK_EQ(forgotten.value_or(0), serial > 256 ? serial - 256 : 0);
  }
  CHECK_EQ(history.outages.size(), 256);
  CHECK_EQ(history.departures.size(), 256);
}

TEST_CASE("after a loss the report names the worker, and does not blame the caller") {
  Farm farm(2);
  Pipeline pipeline = slow_countdown().build(farm.options({.in_flight = 64}));
  pipeline.start_profiling();
  Traffic traffic(pipeline);
  traffic.wait_for_more();
  farm.kill(0);
  traffic.wait_for_more();
  CHECK_EQ(traffic.finish(), 0);
  const Report::Verdict verdict = pipeline.report().verdict;
  CHECK_CONTAINS(verdict.finding, "Worker " + farm.address(0) + " was lost: the connection has");
  CHECK_CONTAINS(verdict.advice.at(0), "start it again or add another");
  CHECK_EQ(pipeline.report().summary().find("caller"), std::string::npos);

  farm.start(0);
  wait_until("it is back", [&] { return pipeline.hosts()[1].is_up; });
  pipeline.start_profiling();
  pipeline.run(request_of(1));
  CHECK_EQ(pipeline.report().summary().find("lost"), std::string::npos);
}

TEST_CASE("the status names each worker's pipelines, and the workers that do not answer") {
  Farm farm(3, Farm::Wiring::LoopbackWithKeys);
  const Folder folder;
  products(1).save(folder / "m.onnx");
  Pipeline pipeline = load(folder / "m.onnx", with_workers(farm, {0}));
  pipeline.run({{"x", random_floats({4, 512}, 1)}});
  farm.kill(1);
  farm.process(2).signal(SIGSTOP);
  const auto ask = [&](Words words) {
    words.insert(words.begin(), {"status", "--keys", farm.keys(), "--workers"});
    return Process(folder.path(), words).finish();
  };
  const std::string all = farm.address(0) + ',' + farm.address(1) + ',' + farm.address(2);
  const Finished mixed = ask({all, "--json"});
  CHECK_EQ(mixed.status, 1);
  const auto workers = nlohmann::json::parse(mixed.output);
  INFO(mixed.output);
  REQUIRE_EQ(workers[0]["state"].get<std::string>(), "up");
  CHECK_EQ(workers[0]["protocol"].get<std::uint32_t>(), cluster::protocol_version);
  CHECK_GT(workers[0]["resident_bytes"].get<std::int64_t>(), mebibyte);
  CHECK_EQ(workers[0]["pipelines"].size(), 1);
  CHECK_CONTAINS(workers[1]["problem"].get<std::string>(), "nothing accepts a connection");
  CHECK_CONTAINS(workers[2]["problem"].get<std::string>(), "gave no answer");

  const Finished good = ask({farm.address(0)});
  CHECK_EQ(good.status, 0);
  CHECK_CONTAINS(good.output, "pipeline 1 \"m.onnx\": 1 stage, 1 run, 0 failed, 0 waiting");
  CHECK_EQ(farm.process(0).errors().find("pipeline 2"), std::string::npos);
}

}  // namespace
}  // namespace stagewise::test
