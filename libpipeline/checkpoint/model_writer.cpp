#include "libpipeline/checkpoint/model_writer.hpp"

#include "graph/base/error.hpp"
#include "graph/tensor/shape.hpp"

namespace stagewise::checkpoint {

ModelWriter::ModelWriter(const std::filesystem::path& folder)
    : folder_(folder), weights_(folder / weights_file_name) {
  options_.weights_file = weights_file_name;
}

OperandIndex ModelWriter::input(std::string name, ElementType type, Shape shape) {
  return graph_.inputs.emplace_back(
      graph_.add_operand(std::move(name), {.type = type, .shape = std::move(shape)}));
}

void ModelWriter::output(OperandIndex operand, std::string name, Shape shape) {
  graph_.names[operand] = std::move(name);
  graph_.facts[operand] = {.type = ElementType::Float32, .shape = std::move(shape)};
  graph_.outputs.push_back(operand);
}

OperandIndex ModelWriter::constant(const std::string& text, const Tensor& value) {
  OperandIndex& operand = constants_[text];
  if (!operand) {
    operand = graph_.add_operand("/model/constants/INT64/" + text, Fact::of(value));
  }
  return operand;
}

OperandIndex ModelWriter::list(const Integers& values) {
  return constant(list_to_string(values), Tensor::of({std::ssize(values)}, values));
}

OperandIndex ModelWriter::scalar(std::int64_t value) {
  return constant(std::to_string(value), Tensor::of<std::int64_t>({}, {value}));
}

OperandIndex ModelWriter::begin_weight(std::string name, ElementType type, Shape shape) {
  checked_byte_count(type, shape);
  // Each starts on a page, so that it can be mapped.
  const std::int64_t end = weights_.flush();
  const std::int64_t start = round_up(end, 4096);
  append(std::vector<std::byte>(start - end));
  const OperandIndex operand =
      graph_.add_operand(std::move(name), {.type = type, .shape = std::move(shape)});
  options_.stored_weights[operand] = start;
  return operand;
}

OperandIndex ModelWriter::weight(std::string name, const Tensor& value) {
  const OperandIndex operand = begin_weight(std::move(name), value.type(), value.shape());
  append(value.bytes());
  return operand;
}

OperandIndex ModelWriter::add(const std::string& scope, std::string_view type,
                              std::vector<OperandIndex> inputs, Attributes attributes) {
  const std::size_t dot = type.rfind('.');
  const bool is_standard = dot == std::string_view::npos;
  Operation operation{.domain = std::string(type.substr(0, is_standard ? 0 : dot)),
                      .type = std::string(type.substr(is_standard ? 0 : dot + 1)),
                      .opset = is_standard ? 21 : 1,
                      .attributes = std::move(attributes),
                      .inputs = std::move(inputs)};
  operation.name = scope + '/' + operation.type;
  last_ = graph_.operations.add(std::move(operation));
  return further_output(0);
}

OperandIndex ModelWriter::further_output(std::size_t position) {
  Operation& operation = graph_.operations[last_];
  while (operation.outputs.size() < position) {
    operation.outputs.push_back(graph_.add_operand(""));
  }
  return operation.outputs.emplace_back(
      graph_.add_operand(fmt::format("{}/output_{}", operation.name, position)));
}

void ModelWriter::commit() {
  weights_.commit();
  io::write_whole(folder_ / model_file_name, encode_model(graph_, options_));
}

}  // namespace stagewise::checkpoint
