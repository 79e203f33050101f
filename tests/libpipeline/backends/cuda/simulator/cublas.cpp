// Batches of column-major products, with a bias for each row.

#include <cublasLt.h>

#include <cstring>

#include "libpipeline/backends/cuda/device/elements.hpp"
#include "tests/libpipeline/backends/cuda/simulator/simulator.hpp"

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

namespace {

using stagewise::cuda::Elements;

struct Matrices {
  std::int64_t at(std::int64_t item, std::int64_t row, std::int64_t column) const {
    return item * batch_stride + column * leading + row;
  }

  Elements over(const void* data) const {
    const bool is_half = type == CUDA_R_16F;
    stagewise::simulator::require_on_device(data,
                                            at(count - 1, rows, columns - 1) * (is_half ? 2 : 4));
    return {const_cast<void*>(data),
            is_half ? stagewise::ElementType::Float16 : stagewise::ElementType::Float32};
  }

  cudaDataType type;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t leading;
  std::int32_t count = 1;
  std::int64_t batch_stride = 0;
};

struct Operation {
  cublasOperation_t on_a = CUBLAS_OP_N;
  cublasOperation_t on_b = CUBLAS_OP_N;
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  void* bias = nullptr;
};

template <typename Object, typename Handle>
Object& object_of(Handle handle) {
  return *reinterpret_cast<Object*>(handle);
}

template <typename Handle, typename Object>
cublasStatus_t create(Handle* made, const Object& object) {
  *made = reinterpret_cast<Handle>(new Object(object));
  return CUBLAS_STATUS_SUCCESS;
}

template <typename Object, typename Handle>
cublasStatus_t destroy(Handle handle) {
  delete &object_of<Object>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

template <typename T>
cublasStatus_t assign(T& target, const void* value, std::size_t bytes) {
  if (bytes != sizeof(T)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  std::memcpy(static_cast<void*>(&target), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

struct Product {
  std::int64_t depth() const { return operation.on_a == CUBLAS_OP_T ? a.rows : a.columns; }

  bool fits() const {
    const bool turns_b = operation.on_b == CUBLAS_OP_T;
    return (operation.on_a == CUBLAS_OP_T ? a.columns : a.rows) == d.rows &&
           (turns_b ? b.columns : b.rows) == depth() &&
           (turns_b ? b.rows : b.columns) == d.columns && a.count == d.count &&
           b.count == d.count && a.type == d.type && b.type == d.type;
  }

  float sum_at(std::int64_t item, std::int64_t row, std::int64_t column) const {
    double sum = 0;
    for (std::int64_t k = 0; k < depth(); ++k) {
      sum += left.load<double>(operation.on_a == CUBLAS_OP_T ? a.at(item, k, row)
                                                             : a.at(item, row, k)) *
             right.load<double>(operation.on_b == CUBLAS_OP_T ? b.at(item, column, k)
                                                              : b.at(item, k, column));
    }
    return static_cast<float>(sum);
  }

  void operator()() const {
    const Elements bias{operation.bias, output.type};
    for (std::int64_t place = 0; place < d.count * d.columns * d.rows; ++place) {
      const std::int64_t row = place % d.rows;
      const std::int64_t column = place / d.rows % d.columns;
      const std::int64_t item = place / d.rows / d.columns;
      float value = alpha * sum_at(item, row, column);
      value += beta != 0 ? beta * addend.load<float>(d.at(item, row, column)) : 0;
      value += (operation.epilogue & CUBLASLT_EPILOGUE_BIAS) != 0 ? bias.load<float>(row) : 0;
      const bool is_cut = (operation.epilogue & CUBLASLT_EPILOGUE_RELU) != 0 && value < 0;
      output.store(d.at(item, row, column), is_cut ? 0 : value);
    }
  }

  Operation operation;
  Matrices a;
  Matrices b;
  Matrices d;
  float alpha;
  float beta;
  Elements left;
  Elements right;
  Elements addend;
  Elements output;
};

}  // namespace

const char* cublasLtGetStatusString(cublasStatus_t /*status*/) {
  return "a simulated fault";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* made) {
  return create(made, 0);
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return destroy<int>(handle);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* made) {
  return create(made, 0);
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preferences) {
  return destroy<int>(preferences);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t /*preferences*/,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* /*value*/, std::size_t bytes) {
  return bytes == (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES ? 8 : 4)
             ? CUBLAS_STATUS_SUCCESS
             : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* made, cudaDataType type,
                                          std::uint64_t rows, std::uint64_t columns,
                                          std::int64_t leading) {
  const Matrices layout{type, static_cast<std::int64_t>(rows), static_cast<std::int64_t>(columns),
                        leading};
  return rows > 0 && columns > 0 && leading >= layout.rows ? create(made, layout)
                                                           : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy<Matrices>(layout);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void* value, std::size_t bytes) {
  auto& matrices = object_of<Matrices>(layout);
  return attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT
             ? assign(matrices.count, value, bytes)
             : assign(matrices.batch_stride, value, bytes);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* made, cublasComputeType_t /*sums*/,
                                        cudaDataType_t /*scale*/) {
  return create(made, Operation());
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return destroy<Operation>(operation);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, std::size_t bytes) {
  auto& operation = object_of<Operation>(handle);
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA:
      return assign(operation.on_a, value, bytes);
    case CUBLASLT_MATMUL_DESC_TRANSB:
      return assign(operation.on_b, value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE:
      return assign(operation.epilogue, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
      return assign(operation.bias, value, bytes);
    default:
      return CUBLAS_STATUS_NOT_SUPPORTED;
  }
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t /*operation*/, cublasLtMatrixLayout_t /*a*/,
    cublasLtMatrixLayout_t /*b*/, cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t /*d*/,
    cublasLtMatmulPreference_t /*preferences*/, int /*wanted*/,
    cublasLtMatmulHeuristicResult_t* results, int* found) {
  results->workspaceSize = 100;
  *found = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* left,
                              cublasLtMatrixLayout_t left_layout, const void* right,
                              cublasLtMatrixLayout_t right_layout, const void* beta,
                              const void* addend, cublasLtMatrixLayout_t /*addend_layout*/,
                              void* output, cublasLtMatrixLayout_t output_layout,
                              const cublasLtMatmulAlgo_t* /*algorithm*/, void* scratch,
                              std::size_t bytes, cudaStream_t stream) {
  const auto& a = object_of<Matrices>(left_layout);
  const auto& b = object_of<Matrices>(right_layout);
  const auto& d = object_of<Matrices>(output_layout);
  const Product product{object_of<Operation>(operation),
                        a,
                        b,
                        d,
                        *static_cast<const float*>(alpha),
                        *static_cast<const float*>(beta),
                        a.over(left),
                        b.over(right),
                        d.over(addend),
                        d.over(output)};
  stagewise::simulator::require_on_device(scratch, bytes);
  if (!product.fits() || reinterpret_cast<std::uintptr_t>(scratch) % 256 != 0) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  stagewise::simulator::enqueue(stream, product);
  return CUBLAS_STATUS_SUCCESS;
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
