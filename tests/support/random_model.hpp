#pragma once

#include <algorithm>
#include <array>
#include <random>

#include "tests/support/sketch.hpp"

namespace stagewise::test {

/// Every value is a cube of one size, so any may feed any operation.
class RandomModel {
 public:
  explicit RandomModel(unsigned seed, std::int64_t side = 5) : side_(side), engine_(seed) {
    const Shape cube{2, side_, side_, side_};
    const Shape declared = below(2) == 0 ? cube : Shape{free_size, side_, free_size, free_size};
    values_ = {model_.input("a", random_floats(cube, seed), declared),
               model_.input("b", random_floats(cube, seed + 1), declared)};
    for (std::int64_t count = below(14) + 2; count > 0; --count) {
      values_.push_back(below(2) == 0 ? computation() : rearrangement());
    }
    for (const OperandIndex value : values_) {
      if (value == values_.back() || below(5) == 0) {
        model_.output(value);
      } else if (below(8) == 0) {
        model_.output(model_.add(
            "Slice", {value, model_.list({0}), model_.list({1}), model_.list({below(4)})}));
      }
    }
  }

  const Sketch& model() const { return model_; }

  /// With other values, and that batch size if the model leaves it free.
  Tensors request(std::int64_t batch) const {
    const bool is_free = !is_fixed(*model_.graph.facts[values_[0]].shape);
    const Shape shape{is_free ? batch : 2, side_, side_, side_};
    return {{"a", random_floats(shape, 2 * batch)}, {"b", random_floats(shape, 2 * batch + 1)}};
  }

 private:
  std::int64_t below(std::size_t end) { return static_cast<std::int64_t>(engine_() % end); }

  /// Mostly the newest, so that there are chains to fuse.
  OperandIndex pick() { return below(3) > 0 ? values_.back() : values_[below(values_.size())]; }

  OperandIndex small_weights(const Shape& shape) {
    return model_.add("Mul", {model_.weights(shape), model_.scalar(0.3F)});
  }

  OperandIndex computation() {
    const Attributes same{{"pads", Integers{1, 1, 1, 1}}, {"kernel_shape", Integers{3, 3}}};
    switch (below(9)) {
      case 0:
        return model_.add("Conv", {pick(), small_weights({side_, side_, 3, 3})}, same);
      case 1:
        return model_.add("Conv", {pick(), small_weights({side_, 1, 2, 2})},
                          {{"group", side_}, {"auto_pad", "SAME_UPPER"}});
      case 2:
        return model_.add("MatMul",
                          {pick(), below(2) == 0 ? small_weights({side_, side_}) : pick()});
      case 3:
        return model_.add(below(2) == 0 ? "MaxPool" : "AveragePool", {pick()}, same);
      case 4:
        return model_.add("Softmax", {pick()}, {{"axis", below(4)}});
      case 5:
        return model_.add("Sub",
                          {pick(), model_.add("ReduceMean", {pick(), model_.list({below(4)})})});
      case 6: {
        const OperandIndex x = pick();
        return model_.add("Mul", {x, model_.add("Sigmoid", {x})});
      }
      default:
        return model_.add(std::array{"Relu", "Tanh", "Softsign"}[below(3)], {pick()});
    }
  }

  OperandIndex rearrangement() {
    switch (below(6)) {
      case 0: {
        Integers order{0, 1, 2, 3};
        std::shuffle(order.begin() + 1, order.end(), engine_);
        return model_.add("Transpose", {pick()}, {{"perm", order}});
      }
      case 1:
        return model_.add("Reshape",
                          {model_.add("Flatten", {pick()}), model_.add("Shape", {pick()})});
      case 2: {
        const std::int64_t axis = below(3) + 1;
        const std::int64_t start = below(side_);
        const OperandIndex joined = model_.add("Concat", {pick(), pick()}, {{"axis", axis}});
        return model_.add("Slice", {joined, model_.list({start}), model_.list({start + side_}),
                                    model_.list({axis})});
      }
      case 3: {
        Shape shape(below(4), 1);
        shape.insert(shape.begin(), shape.size() == 3 ? 1 : side_);
        return model_.add(below(2) == 0 ? "Mul" : "Add", {pick(), model_.weights(shape)});
      }
      default:
        return model_.add("Add", {pick(), values_[below(values_.size())]});
    }
  }

  std::int64_t side_;
  std::mt19937 engine_;
  Sketch model_;
  std::vector<OperandIndex> values_;
};

}  // namespace stagewise::test
