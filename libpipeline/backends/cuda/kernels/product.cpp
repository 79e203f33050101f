// cuBLASLt's matrices are column-major, so it is given the transposed product: right x left.

#include "libpipeline/backends/cuda/kernels/product.hpp"

#include <algorithm>

namespace stagewise::cuda {
namespace {

constexpr std::string_view describing_product = "describing a product";
constexpr std::uint64_t most_scratch_bytes = std::uint64_t{32} << 20;

/// Evenly spaced matrices, with one of their two axes contiguous.
struct Factor {
  Array array;
  /// Whether its columns are the contiguous ones.
  bool is_transposed;
  std::int64_t leading;
  std::int64_t batch_stride;
};

std::optional<Factor> as_it_lies(const Array& array, const Shape& batch) {
  Strides strides = broadcast_strides(array.shape, array.strides, batch.size() + 2);
  const std::int64_t rows = array.shape.end()[-2];
  const std::int64_t columns = array.shape.back();
  const std::int64_t column_stride = columns == 1 ? 1 : array.strides.back();
  const std::int64_t row_stride = rows == 1 ? columns * column_stride : array.strides.end()[-2];
  strides.resize(batch.size());
  const StridedWalk<1> walk(batch, {strides});
  const std::int64_t batch_stride = walk.row().size > 1 ? walk.row().strides[0] : 0;
  if (!walk.outer_axes().empty() || batch_stride < 0) {
    return std::nullopt;
  }
  if (column_stride == 1 && row_stride >= columns) {
    return Factor{array, false, row_stride, batch_stride};
  }
  if (row_stride == 1 && column_stride >= rows) {
    return Factor{array, true, column_stride, batch_stride};
  }
  return std::nullopt;
}

Factor factor_of(Scheduler& scheduler, const Array& array, const Shape& batch) {
  const ElementType type = scheduler.setting().arithmetic.type;
  if (const auto factor = array.type == type ? as_it_lies(array, batch) : std::nullopt) {
    return *factor;
  }
  Shape shape = batch;
  shape.insert(shape.end(), array.shape.end() - 2, array.shape.end());
  const Array copy = scheduler.make(type, shape);
  scheduler.map(MapKind::Copy, {array}, copy);
  return as_it_lies(copy, batch).value();
}

/// In bytes: what every matrix's start is a multiple of.
std::uint32_t alignment_of(const Factor& factor) {
  const std::int64_t size = size_of(factor.array.type);
  const std::int64_t bits = (factor.array.offset * size) | (factor.batch_stride * size) | 256;
  return static_cast<std::uint32_t>(bits & -bits);
}

template <typename Set, typename Object, typename Attribute, typename T>
void set(Set setter, const Object& object, Attribute attribute, const T& value) {
  const auto bytes = std::as_bytes(std::span(&value, 1));
  check(setter(object.get(), attribute, bytes.data(), bytes.size()), describing_product);
}

Shared<cublasLtMatrixLayout_t> layout_of(const Factor& factor, std::int64_t count) {
  const Shape& shape = factor.array.shape;
  auto layout = make(cublasLtMatrixLayoutDestroy, cublasLtMatrixLayoutCreate,
                     factor.array.type == ElementType::Float16 ? CUDA_R_16F : CUDA_R_32F,
                     shape.end()[factor.is_transposed ? -2 : -1],
                     shape.end()[factor.is_transposed ? -1 : -2], factor.leading);
  set(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
      static_cast<std::int32_t>(count));
  set(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
      factor.batch_stride);
  return layout;
}

class ProductStep {
 public:
  ProductStep(Scheduler& scheduler, const Product& product, const Array& output, const Shape& batch)
      : blas_(scheduler.setting().blas),
        arithmetic_(scheduler.setting().arithmetic),
        product_(product),
        factors_{factor_of(scheduler, product.right, batch),
                 factor_of(scheduler, product.left, batch), as_it_lies(output, batch).value()} {
    std::ranges::transform(factors_, layouts_.begin(), [&](const Factor& factor) {
      return layout_of(factor, element_count(batch));
    });
    const auto preferences = make(cublasLtMatmulPreferenceDestroy, cublasLtMatmulPreferenceCreate);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      set(cublasLtMatmulPreferenceSetAttribute, preferences, attribute, value);
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, most_scratch_bytes);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(factors_[0]));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(factors_[1]));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(factors_[2]));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(factors_[2]));
    // Sums that are split are put together in float32.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
           std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    operation_ = describe(scheduler.address_of_constant(product.bias));
    int found = 0;
    check(cublasLtMatmulAlgoGetHeuristic(blas_, operation_.get(), layouts_[0].get(),
                                         layouts_[1].get(), layouts_[2].get(), layouts_[2].get(),
                                         preferences.get(), 1, &choice_, &found),
          "choosing how to multiply");
    if (found == 0) {
      fail("cuBLASLt has no way to multiply {} by {}", to_string(product.left.shape),
           to_string(product.right.shape));
    }
    scratch_ = scheduler.make(ElementType::Int64,
                              {ceil_divide(static_cast<std::int64_t>(choice_.workspaceSize), 8)});
  }

  void operator()(const Frame& frame) const {
    const Array& addend = product_.fused.addend;
    const Array& output = factors_[2].array;
    const float beta = addend ? 1 : 0;
    check(cublasLtMatmul(blas_, operation_.get(), &product_.scale, frame.address(factors_[0].array),
                         layouts_[0].get(), frame.address(factors_[1].array), layouts_[1].get(),
                         &beta, frame.address(addend ? addend : output), layouts_[2].get(),
                         frame.address(output), layouts_[2].get(), &choice_.algo,
                         frame.address(scratch_), scratch_.bytes(), frame.stream),
          "multiplying");
  }

 private:
  Shared<cublasLtMatmulDesc_t> describe(const void* bias) const {
    const bool is_tf32 = arithmetic_.allows_tf32 && arithmetic_.type == ElementType::Float32;
    auto operation = make(cublasLtMatmulDescDestroy, cublasLtMatmulDescCreate,
                          is_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F);
    const auto say = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
      set(cublasLtMatmulDescSetAttribute, operation, attribute, value);
    };
    say(CUBLASLT_MATMUL_DESC_TRANSA, factors_[0].is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    say(CUBLASLT_MATMUL_DESC_TRANSB, factors_[1].is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (bias != nullptr) {
      say(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
      say(CUBLASLT_MATMUL_DESC_EPILOGUE,
          product_.fused.rectifies ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS);
    } else if (product_.fused.rectifies) {
      say(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_RELU);
    }
    return operation;
  }

  /// Any thread may use it, and it lives as long as the program.
  cublasLtHandle_t blas_;
  Arithmetic arithmetic_;
  Product product_;
  /// Right, left and output.
  std::array<Factor, 3> factors_;
  std::array<Shared<cublasLtMatrixLayout_t>, 3> layouts_;
  Shared<cublasLtMatmulDesc_t> operation_;
  cublasLtMatmulHeuristicResult_t choice_{};
  Array scratch_;
};

Shape batch_of(const Array& matrices) {
  return {matrices.shape.begin(), matrices.shape.end() - 2};
}

}  // namespace

Array schedule_product(Scheduler& scheduler, const Product& product) {
  const ElementType type = scheduler.setting().arithmetic.type;
  const Shape batch = broadcast(batch_of(product.left), batch_of(product.right));
  Shape shape = batch;
  shape.insert(shape.end(), {product.left.shape.end()[-2], product.right.shape.back()});
  Array output = scheduler.make(type, shape);
  const std::int64_t depth = product.left.shape.back();
  if (element_count(shape) == 0) {
    return output;
  }
  if (depth == 0) {
    // The library takes no empty factor, and one term of 0 gives the same.
    Product zeros = product;
    zeros.left = zeros.right = scheduler.constant(Uploaded(Tensor(type, {})));
    zeros.left.shape = zeros.right.shape = shape;
    zeros.left.shape.back() = zeros.right.shape.end()[-2] = 1;
    zeros.left.strides = zeros.right.strides = Strides(shape.size());
    return schedule_product(scheduler, zeros);
  }
  if (product.right.shape.size() > 2 || batch.empty()) {
    scheduler.add(ProductStep(scheduler, product, output, batch));
    return output;
  }
  // One matrix on the right makes all of a batch one product.
  const std::int64_t rows = element_count(shape) / shape.back();
  Product flat = product;
  flat.left = as_matrix(scheduler.dense(product.left, Layout::RowMajor, type), rows, depth);
  scheduler.add(ProductStep(scheduler, flat, as_matrix(output, rows, shape.back()), {}));
  return output;
}

Array as_matrix(Array dense, std::int64_t rows, std::int64_t columns) {
  dense.shape = {rows, columns};
  dense.strides = row_major_strides(dense.shape);
  return dense;
}

Array transposed(Array matrices) {
  std::swap(matrices.shape.back(), matrices.shape.end()[-2]);
  std::swap(matrices.strides.back(), matrices.strides.end()[-2]);
  return matrices;
}

}  // namespace stagewise::cuda
