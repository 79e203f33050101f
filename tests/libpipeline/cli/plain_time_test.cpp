#include "libpipeline/backends/cpu/plain_time.hpp"
#include "tests/libpipeline/cli/workplace.hpp"

namespace stagewise::test {
namespace {

TEST_CASE_FIXTURE(Workplace, "loading says once when much of the time will be plain") {
  const auto errors_for = [&](ElementType type, std::int64_t size) {
    const Tensor square = converted(random_floats({size, size}, 1), type);
    Sketch model;
    const auto once = model.add("MatMul", {model.input(square), model.constant(square)});
    model.output(model.add("MatMul", {once, model.constant(square)}));
    model.save(*this / "products.onnx");
    write_file(*this / "in.npy", npy_of(square));
    const Finished run = stagewise({"run", "products.onnx", "in.npy", "--stages", "2"});
    CHECK_EQ(run.status, 0);
    return run.errors;
  };
  const std::string slow = errors_for(ElementType::Float64, 200);
  CHECK_CONTAINS(slow, "no tuned kernel on cpu: MatMul on float64.");
  CHECK_EQ(slow.find("no tuned kernel"), slow.rfind("no tuned kernel"));
  CHECK_EQ(errors_for(ElementType::Float32, 200).find("no tuned kernel"), std::string::npos);
  CHECK_EQ(errors_for(ElementType::Float64, 4).find("no tuned kernel"), std::string::npos);
}

TEST_CASE("picking a few elements of a large tensor counts as little plain time") {
  const Sketch model =
      single_operation("GatherND", {random_floats({1000, 1000}, 1), integers({3, 4})});
  PlainTime time;
  time.add(model.simplified());
  CHECK_FALSE(time.warning().has_value());
}

}  // namespace
}  // namespace stagewise::test
