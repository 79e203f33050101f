// Reports and plans, through the program.

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "graph/onnx/reader.hpp"
#include "tests/libpipeline/cli/workplace.hpp"

namespace stagewise::test {
namespace {

using Json = nlohmann::json;

constexpr const char* markup =
    R"(</script><img src=x onerror="document.title='run'"> &amp; \N "名")";

/// A chain of that many Cos, of which the first three have names that mean something to some form.
void save_awkward(const std::filesystem::path& file, int count = 3) {
  Sketch model;
  OperandIndex last = model.input("<!--x", floats({1, 2}));
  const std::vector<std::string> names{markup, "line\nbreak \xff\\", "REPORT_DATA"};
  for (int layer = 0; layer < count; ++layer) {
    last = model.named(layer < 3 ? names[layer] : fmt::format("cos{}", layer), "Cos", {last});
  }
  model.output(last);
  model.save(file);
}

TEST_CASE("run saves a report as JSON, with the requests that failed too") {
  const Workplace place;
  place.save("in/a.npy", 1);
  write_file(place / "in/b.npy", npy_of(floats({1})));
  CHECK_EQ(place.stagewise({"run", "model.onnx", "in", "--stages", "2", "--report", "new/r.json"})
               .status,
           1);
  const Json report = Json::parse(read_file(place / "new/r.json"));
  CHECK_EQ(report["version"], 1);
  CHECK_EQ(report["verdict"]["failed"], 1);
  CHECK_EQ(report["stages"].size(), 2);
  const Json& last = report["nodes"].back();
  CHECK_EQ(last["original_names"].back(), "y");
  CHECK_EQ(last["implementation"], "pointwise");
  CHECK_EQ(last["stage"], 1);
  CHECK_EQ(last["order"], report["nodes"].size() - 1);
  CHECK_EQ(last["output_layouts"][0], "row_major");
  CHECK_EQ(last["output_precisions"][0], "float32");
  CHECK(last["time_us"].is_number());
  CHECK_EQ(report["edges"].back()["bytes"], 12);

  place.stagewise({"run", "model.onnx", "in/b.npy", "--report", "none.json"});
  CHECK(Json::parse(read_file(place / "none.json")).at("nodes").at(0).at("time_us").is_null());
}

TEST_CASE("bench prints the stages, and names stay text in every form") {
  const Workplace place;
  save_awkward(place / "odd.onnx");
  const Finished bench = place.stagewise(
      {"bench", "odd.onnx", "--stages", "3", "--seconds", "0.01", "--report", "r.JSON", "--report",
       "r.trace.json", "--report", "r.svg", "--report", "r.onnx", "--report", "r.html"});
  REQUIRE_EQ(bench.status, 0);
  CHECK_CONTAINS(bench.output, "queue wait");
  CHECK_CONTAINS(bench.output, "\nbottleneck   Stage ");
  CHECK_CONTAINS(bench.output, R"(line\x0abreak \xff\)");

  CHECK_EQ(Json::parse(read_file(place / "r.JSON"))["nodes"][0]["name"], markup);
  const std::string picture = read_file(place / "r.svg");
  CHECK_CONTAINS(picture, R"(&amp;amp; \N &quot;名&quot;</text>)");
  CHECK_CONTAINS(picture, R"(>line\x0abreak \xff\</text>)");
  for (const std::string& text : {picture, read_file(place / "r.html")}) {
    CHECK_EQ(text.find("<img"), std::string::npos);
    CHECK_EQ(text.find("<!--x"), std::string::npos);
  }
  const Graph graph = read_model(place / "r.onnx").graph;
  REQUIRE_EQ(graph.operations.size(), 3);
  const Operation& first = *graph.operations.begin();
  CHECK_EQ(first.attributes.required<std::vector<std::string>>("original_names").at(0), markup);
  CHECK(first.inputs == graph.inputs);

  const Json trace = Json::parse(read_file(place / "r.trace.json"));
  std::map<int, std::string> paths;
  for (const Json& event : trace["traceEvents"]) {
    if (event["name"] == "path") {
      paths[event["id"]] += event["ph"];
    }
  }
  CHECK_EQ(paths.rbegin()->second, "stf");
}

TEST_CASE("a report that cannot be saved is refused before the run, and replaces no model") {
  const Workplace place;
  const std::string model = read_file(place / "model.onnx");
  write_file(place / "other.onnx", model);
  const std::map<std::string, std::string> causes{{"r.txt", "must end in .json"},
                                                  {"model.onnx", "would replace the input"},
                                                  {"other.onnx", "would replace the model"},
                                                  {"model.onnx/r.json", "cannot make the folder"}};
  for (const auto& cause : causes) {
    const Finished bench = place.stagewise({"bench", "model.onnx", "--report", cause.first});
    CHECK_EQ(bench.status, 1);
    CHECK_EQ(bench.output, "");
    CHECK_CONTAINS(bench.errors, cause.second);
  }
  CHECK_EQ(read_file(place / "other.onnx"), model);
  for (int time = 0; time < 2; ++time) {
    CHECK_EQ(
        place.stagewise({"bench", "model.onnx", "--seconds", "0.001", "--report", "r.onnx"}).status,
        0);
  }
}

TEST_CASE("a measured plan is saved, followed by every command, and exported") {
  const Workplace place;
  place.save("a.npy", 4);
  const Finished planned =
      place.stagewise({"plan", "model.onnx", "a.npy", "--measure", "--seconds", "0.01", "--hosts",
                       "2", "--stages", "2", "--json", "-o", "plan.json", "--export", "parts"});
  REQUIRE_EQ(planned.status, 0);
  const Json plan = Json::parse(planned.output);
  CHECK_EQ(plan["stages"][1]["hosts"][0], "host-2");
  CHECK_GT(plan["prediction"]["throughput"], 0);
  CHECK_EQ(Json::parse(place.stagewise({"plan", "model.onnx", "--plan", "plan.json", "--json"})
                           .output)["stages"][1]["nodes"],
           plan["stages"][1]["nodes"]);
  CHECK_CONTAINS(place.stagewise({"plan", "model.onnx", "--plan", "plan.json"}).output,
                 "\npredicted: ");
  CHECK_CONTAINS(
      place.stagewise({"bench", "model.onnx", "--plan", "plan.json", "--seconds", "0.01"}).output,
      "stages 2,");
  CHECK_EQ(place.stagewise({"verify", "model.onnx", "--plan", "plan.json"}).status, 0);
  place.stagewise({"run", "model.onnx", "a.npy", "--plan", "plan.json", "-o", "planned"});
  CHECK_EQ(place.source_of("planned/a.npz"), 4);

  CHECK(names_in(place / "parts") ==
        std::vector<std::string>{"pipeline.yaml", "stage_0.onnx", "stage_1.onnx"});
  place.stagewise({"run", "parts/pipeline.yaml", "a.npy", "-o", "exported"});
  CHECK_EQ(place.source_of("exported/a.npz"), 4);

  const auto error_from = [&](std::vector<std::string> words) {
    return place.stagewise(std::move(words)).errors;
  };
  CHECK_CONTAINS(error_from({"plan", "parts/stage_0.onnx", "--plan", "plan.json"}),
                 "another model");
  CHECK_CONTAINS(error_from({"plan", "parts/stage_0.onnx", "--export", "parts"}),
                 "would replace the input");
  CHECK_CONTAINS(error_from({"plan", "model.onnx", "-o", "model.onnx"}), "would replace the input");
  CHECK_CONTAINS(error_from({"plan", "parts/pipeline.yaml", "--measure"}), "are for one model");
  CHECK_CONTAINS(error_from({"plan", "model.onnx", "--hosts", "2"}), "--measure");
}

TEST_SUITE("page") {
  TEST_CASE("the page of 5,000 nodes works in a browser") {
    const std::string browser = "/usr/bin/chromium";
    if (access(browser.c_str(), X_OK) != 0) {
      MESSAGE("skipped: there is no ", browser);
      return;
    }
    const Workplace place;
    save_awkward(place / "odd.onnx", 5001);
    const std::vector<std::string> bench{"bench",     "odd.onnx", "--cut",    "cos4999",
                                         "--seconds", "0.1",      "--report", "r.html"};
    REQUIRE_EQ(place.stagewise(bench).status, 0);
    std::string page = read_file(place / "r.html");
    page.insert(page.rfind("</body>"), "<script>" + read_file(STAGEWISE_PAGE_SCRIPT) + "</script>");
    write_file(place / "visited.html", page);

    // No name resolves, so the browser reaches nothing but the file.
    const std::string text =
        Process(
            place.path(),
            {"--headless", "--no-sandbox", "--disable-background-networking", "--no-proxy-server",
             "--host-resolver-rules=MAP * ~NOTFOUND", "--user-data-dir=profile",
             "--window-size=1200,900", "--dump-dom", "file://" + (place / "visited.html").string()},
            "", browser)
            .finish()
            .output;
    const std::size_t start = text.find("<body>{");
    REQUIRE_MESSAGE(start != std::string::npos, text.substr(0, 2000));
    const Json seen = Json::parse(text.substr(start + 6, text.rfind("</body>") - start - 6));
    CHECK_EQ(seen, Json{{"title", "odd.onnx: Stagewise report"},
                        {"images", 0},
                        {"fetched", 0},
                        {"first_section", "verdict"},
                        {"bottleneck", "Stage 0"},
                        {"stages", 2},
                        {"stage_colour_is_drawn", true},
                        {"zooms", true},
                        {"nodes_drawn", 5000},
                        {"nodes_of_next_stage", 1},
                        {"rows", "200 of 5,001"},
                        {"is_sorted_by_time", true},
                        {"first_by_order", markup},
                        {"last_by_order", "cos5000"},
                        {"filtered", "11 of 11"},
                        {"chosen", "cos432 (Cos)"}});
  }
}

}  // namespace
}  // namespace stagewise::test
