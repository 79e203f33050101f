#pragma once

#include "graph/ops/operator.hpp"

/// Where each output position of a `Resize` reads from, one axis at a time.
namespace stagewise {

struct ResizeAxis {
  std::int64_t input = 0;
  std::int64_t output = 0;
  float scale = 1;
  /// The region of interest, as shares of the input.
  float start = 0;
  float end = 1;
};

/// One for each axis of the input of a `Resize` whose other inputs are known.
std::vector<ResizeAxis> resize_axes(const Call& call);

/// The input positions that make up one output position. None: it lies outside the input.
struct Sample {
  Integers positions;
  std::vector<double> weights;
};

/// Keys's cubic kernel with the coefficient `a`, for a distance of 0 or more.
double cubic_weight(double distance, double a);

class Resampler {
 public:
  /// Throws for a mode that it does not know.
  explicit Resampler(const Operation& operation);

  bool is_nearest() const { return mode_ == "nearest"; }
  bool crops() const { return mapping_ == "tf_crop_and_resize"; }

  /// Throws where runtimes disagree on what resizing an axis of known size means.
  void check(const ResizeAxis& axis) const;
  /// One for each output position.
  std::vector<Sample> samples(const ResizeAxis& axis) const;

 private:
  float source_of(const ResizeAxis& axis, float position) const;
  std::int64_t nearest(const ResizeAxis& axis, float source) const;
  double filter(double distance) const;
  Sample interpolate(const ResizeAxis& axis, double source) const;

  std::string_view mode_;
  std::string_view mapping_;
  std::string_view rounding_;
  double cubic_coefficient_;
  bool antialias_;
  bool exclude_outside_;
};

}  // namespace stagewise
