/* A real library with one problem slowed. It is linked against that library, and loaded in its place.
 * SLOW_SHAPE names the rows and columns of that problem's output, as in 128x64. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define REAL(name) static __typeof__(name) *real; real = real ? real : dlsym(RTLD_NEXT, #name)

static int is_slow(long rows, long columns) {
  long m = 0, n = 0;
  sscanf(getenv("SLOW_SHAPE"), "%ldx%ld", &m, &n);
  return rows == m && columns == n;
}

#ifdef CUBLASLT
enum { ROWS = 2, COLUMNS = 3 };
int cublasLtMatrixLayoutGetAttribute(void *, int, void *, size_t, size_t *);

/* 10% more work: every tenth call is made twice. A graph's replay repeats that too. */
int cublasLtMatmul(void *handle, void *op, void *alpha, void *a, void *la, void *b, void *lb,
                   void *beta, void *c, void *lc, void *d, void *ld, void *algo, void *workspace,
                   size_t bytes, void *stream) {
  REAL(cublasLtMatmul);
  static long calls;
  int64_t rows, columns;
  size_t written;
  cublasLtMatrixLayoutGetAttribute(ld, ROWS, &rows, sizeof rows, &written);
  cublasLtMatrixLayoutGetAttribute(ld, COLUMNS, &columns, sizeof columns, &written);
  if (is_slow(rows, columns) && ++calls % 10 == 0)
    real(handle, op, alpha, a, la, b, lb, beta, c, lc, d, ld, algo, workspace, bytes, stream);
  return real(handle, op, alpha, a, la, b, lb, beta, c, lc, d, ld, algo, workspace, bytes, stream);
}
#else
static int slow;

/* The output's layout is a problem's last one with two dimensions. oneDNN is row-major. */
int dnnl_memory_desc_create_with_strides(void *layout, int rank, const int64_t *sizes, int type,
                                         const int64_t *strides) {
  REAL(dnnl_memory_desc_create_with_strides);
  if (rank == 2) slow = is_slow(sizes[1], sizes[0]);
  return real(layout, rank, sizes, type, strides);
}

/* Not the thread's clock: its system calls would slow the next launch too. */
static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

/* Work for the vector units. With an idle spin, rows measured 40% slower instead of 25%. */
static void multiply(void) {
  typedef float vector __attribute__((vector_size(64)));
  static volatile vector kept;
  vector x = kept, sums[8] = {x, x + 1, x + 2, x + 3, x + 4, x + 5, x + 6, x + 7};
  for (int step = 0; step < 200; step++)
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++) sums[i] = sums[i] * x + 0.5f;
  kept = 0 * (sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7]);
}

/* 25% more time: the call is followed by a spin of a quarter of its length. */
int dnnl_primitive_execute(void *primitive, void *stream, int count, void *arguments) {
  REAL(dnnl_primitive_execute);
  if (!slow) return real(primitive, stream, count, arguments);
  double start = seconds();
  int status = real(primitive, stream, count, arguments);
  for (double end = start + 1.25 * (seconds() - start); seconds() < end;) multiply();
  return status;
}
#endif
