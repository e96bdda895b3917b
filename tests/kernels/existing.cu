// As kernels are found in the wild: row-major, in place, with int sizes and a mangled name.
#include <cstdint>
#include <cstdio>
#ifdef __HIP__
#include <hip/hip_runtime.h>
#else
#include <cuda_runtime.h>
#endif

#include <real.cuh>

namespace mine {
template <int SIDE>
__global__ void sgemm(int rows, int columns, int depth, real alpha, const real *__restrict__ left,
                      const real *__restrict__ right, real beta, real *out) {
    const int32_t row = blockIdx.y * SIDE + threadIdx.y, column = blockIdx.x * SIDE + threadIdx.x;
    if (row >= rows || column >= columns) return;
    real sum = 0;
    for (int i = 0; i < depth; i++) sum += left[row * depth + i] * right[i * columns + column];
    real &result = out[row * columns + column];
    result = beta == 0 ? alpha * sum : alpha * sum + beta * result;
}
}
