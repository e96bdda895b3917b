/* A tiled GEMM for hiprtc and NVRTC, with f32 sums. It uses no matrix instructions.
 *
 * A block computes an MT_M x MT_N macro tile of D, DEPTH values of k at a time, and each of its
 * threads a TT_M x TT_N thread tile. With SPLIT above 1, that many blocks share a tile's range of k
 * and leave their sums in the workspace, and `reduce` adds those in a fixed order.
 */
constexpr int THREADS_M = MT_M / TT_M, THREADS_N = MT_N / TT_N, THREADS = THREADS_M * THREADS_N;
static_assert(TT_M % 4 == 0 && TT_N % 4 == 0 && DEPTH % 4 == 0, "loads are of four elements");
static_assert(MT_M % TT_M == 0 && MT_N % TT_N == 0, "thread tiles must fill the macro tile");

/* Left alone, NVRTC takes a few registers too many for 512 threads to share a multiprocessor.
 * To HIP the second bound means something else. */
#ifdef __HIP__
#define BOUNDS __launch_bounds__(THREADS)
#else
#define BOUNDS __launch_bounds__(THREADS, TT_M * TT_N <= 64 && THREADS <= 512 ? 512 / THREADS : 1)
#endif

template <class T> struct alignas(4 * sizeof(T)) Four { T at[4]; };

/* Carries a LINES x DEPTH slab of one operand into shared memory. A line is a row of op(A) or a
 * column of op(B). Registers hold the slab meanwhile, so that the wait for memory is spent on the
 * previous one. */
template <class T, int LINES, bool K_IS_FASTEST> struct Slab {
    /* The padding spreads the transposing stores over the banks, and keeps 16-byte alignment. */
    typedef float Shared[DEPTH][LINES + 4];
    static constexpr int FOURS = LINES * DEPTH / 4, LOADS = (FOURS + THREADS - 1) / THREADS;
    static constexpr int ACROSS = (K_IS_FASTEST ? DEPTH : LINES) / 4;

    const T *next;
    long ld;
    int lines;
    bool whole;
    Four<T> held[LOADS];

    __device__ Slab(const T *matrix, long ld, long line, long all_lines, long depth)
        : next(matrix + (K_IS_FASTEST ? line * ld + depth : depth * ld + line)), ld(ld),
          lines(all_lines - line < LINES ? all_lines - line : LINES),
          whole(lines == LINES && ld % 4 == 0 && (unsigned long)next % sizeof(Four<T>) == 0) {}

    /* The place of this thread's load along the stored dimension, and across it. */
    static __device__ int fast(int load) { return (threadIdx.x + load * THREADS) % ACROSS * 4; }
    static __device__ int slow(int load) { return (threadIdx.x + load * THREADS) / ACROSS; }
    static __device__ bool has(int load) {
        return FOURS % THREADS == 0 || threadIdx.x + load * THREADS < FOURS;
    }

    __device__ void fetch(long depth_left) {
        if (whole && depth_left >= DEPTH) {
#pragma unroll
            for (int i = 0; i < LOADS; i++)
                if (has(i)) held[i] = *(const Four<T> *)(next + slow(i) * ld + fast(i));
        } else {
            int depth = depth_left < DEPTH ? depth_left : DEPTH;
            int fast_end = K_IS_FASTEST ? depth : lines, slow_end = K_IS_FASTEST ? lines : depth;
#pragma unroll
            for (int i = 0; i < LOADS; i++)
#pragma unroll
                for (int e = 0; e < 4; e++) {
                    bool inside = slow(i) < slow_end && fast(i) + e < fast_end;
                    held[i].at[e] = inside ? next[slow(i) * ld + fast(i) + e] : T(0);
                }
        }
        next += K_IS_FASTEST ? DEPTH : DEPTH * ld;
    }

    template <class Widen> __device__ void store(Shared &shared, Widen widen) const {
#pragma unroll
        for (int i = 0; i < LOADS; i++) {
            if (!has(i)) continue;
            Four<float> wide;
#pragma unroll
            for (int e = 0; e < 4; e++) {
                wide.at[e] = widen(held[i].at[e]);
                if (K_IS_FASTEST) shared[fast(i) + e][slow(i)] = wide.at[e];
            }
            if (!K_IS_FASTEST) *(Four<float> *)&shared[slow(i)][fast(i)] = wide;
        }
    }
};

/* A thread's elements come in fours, a whole row of threads apart, so that neighbours read
 * neighbouring words of shared memory. */
template <int ACROSS> static __device__ int place(int thread, int element) {
    return (element / 4 * ACROSS + thread) * 4 + element % 4;
}

static __device__ TYPE_D finish(float sum, float alpha, float beta, const TYPE_C *c) {
    /* With beta 0, C may hold NaN and must not be read. */
    return KS_STORE_D(beta == 0 ? alpha * sum : alpha * sum + beta * KS_LOAD_C(*c));
}

extern "C" __global__ void BOUNDS
gemm(const TYPE_A *a, const TYPE_B *b, const TYPE_C *c, TYPE_D *d, float alpha, float beta,
     long m, long n, long k, long lda, long ldb, long ldc, long ldd,
     long stride_a, long stride_b, long stride_c, long stride_d, float *partial_sums) {
    typedef Slab<TYPE_A, MT_M, TRANS_A> SlabA;
    typedef Slab<TYPE_B, MT_N, !TRANS_B> SlabB;
    struct alignas(16) Stage { SlabA::Shared a; SlabB::Shared b; };
    __shared__ Stage stages[2];

    /* Tiles and matrices share x, the only dimension of a grid that may exceed 65,535. */
    unsigned tiles_m = (m + MT_M - 1) / MT_M, tiles_n = (n + MT_N - 1) / MT_N;
    long top = (long)(blockIdx.x % tiles_m) * MT_M;
    long left = (long)(blockIdx.x / tiles_m % tiles_n) * MT_N;
    long matrix = blockIdx.x / tiles_m / tiles_n;
    long share = (k + SPLIT * DEPTH - 1) / (SPLIT * DEPTH) * DEPTH, first = blockIdx.y * share;
    long depth_left = k - first < share ? k - first : share;

    /* 32 neighbouring threads form an 8 x 4 patch, which reads the fewest different words. */
    int row = threadIdx.x % THREADS_M, column = threadIdx.x / THREADS_M;
    if (THREADS_M % 8 == 0 && THREADS_N % 4 == 0) {
        constexpr int PATCHES = (THREADS_M + 7) / 8;
        row = threadIdx.x / 32 % PATCHES * 8 + threadIdx.x % 8;
        column = threadIdx.x / 32 / PATCHES * 4 + threadIdx.x / 8 % 4;
    }

    SlabA slab_a(a + matrix * stride_a, lda, top, m, first);
    SlabB slab_b(b + matrix * stride_b, ldb, left, n, first);
    float sums[TT_N][TT_M] = {};
    slab_a.fetch(depth_left);
    slab_b.fetch(depth_left);
    for (int turn = 0; depth_left > 0; turn ^= 1) {
        /* One barrier a turn is enough: the other stage is written only after the next one. */
        Stage &stage = stages[turn];
        slab_a.store(stage.a, [](TYPE_A x) { return KS_LOAD_A(x); });
        slab_b.store(stage.b, [](TYPE_B x) { return KS_LOAD_B(x); });
        __syncthreads();
        depth_left -= DEPTH;
        slab_a.fetch(depth_left);
        slab_b.fetch(depth_left);
#pragma unroll
        for (int step = 0; step < DEPTH; step++) {
            Four<float> from_a[TT_M / 4], from_b[TT_N / 4];
#pragma unroll
            for (int i = 0; i < TT_M; i += 4)
                from_a[i / 4] = *(const Four<float> *)&stage.a[step][place<THREADS_M>(row, i)];
#pragma unroll
            for (int j = 0; j < TT_N; j += 4)
                from_b[j / 4] = *(const Four<float> *)&stage.b[step][place<THREADS_N>(column, j)];
#pragma unroll
            for (int j = 0; j < TT_N; j++)
#pragma unroll
                for (int i = 0; i < TT_M; i++)
                    sums[j][i] += from_a[i / 4].at[i % 4] * from_b[j / 4].at[j % 4];
        }
    }

#pragma unroll
    for (int j = 0; j < TT_N; j++)
#pragma unroll
        for (int i = 0; i < TT_M; i++) {
            long y = top + place<THREADS_M>(row, i), x = left + place<THREADS_N>(column, j);
            if (y >= m || x >= n) continue;
            if (SPLIT > 1)
                partial_sums[((matrix * SPLIT + blockIdx.y) * n + x) * m + y] = sums[j][i];
            else
                d[matrix * stride_d + x * ldd + y] =
                    finish(sums[j][i], alpha, beta, c + matrix * stride_c + x * ldc + y);
        }
}

/* A thread per element of D. */
extern "C" __global__ void reduce(const float *partial_sums, const TYPE_C *c, TYPE_D *d,
                                  float alpha, float beta, long m, long n, long ldc, long ldd,
                                  long batch, long stride_c, long stride_d) {
    long element = (long)blockIdx.x * blockDim.x + threadIdx.x;
    long y = element % m, x = element / m % n, matrix = element / m / n;
    if (matrix >= batch) return;
    float sum = 0;
    for (int part = 0; part < SPLIT; part++)
        sum += partial_sums[((matrix * SPLIT + part) * n + x) * m + y];
    d[matrix * stride_d + x * ldd + y] =
        finish(sum, alpha, beta, c + matrix * stride_c + x * ldc + y);
}
