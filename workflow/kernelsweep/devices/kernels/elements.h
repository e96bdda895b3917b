/* Reading and writing numbers whose type is known only at run time. types.h comes first. */
typedef unsigned long long u64;

/* As `Claim` in data/expected.py. */
enum { GAP, BETWEEN, NOT_FINITE, NOTHING };

/* From `type_words` in devices/arguments.py. An integer type has no exponent. */
struct Type { u64 size, exponent, mantissa, bias, style; };

#define EACH(i, count)                                                   \
    for (u64 i = blockIdx.x * (u64)blockDim.x + threadIdx.x; i < (count); \
         i += (u64)gridDim.x * blockDim.x)

static __device__ inline u64 read_bits(u64 address, u64 size, u64 i) {
    return size == 2   ? ((const unsigned short *)address)[i]
           : size == 4 ? ((const unsigned *)address)[i]
           : size == 1 ? ((const unsigned char *)address)[i]
                       : ((const u64 *)address)[i];
}

static __device__ inline void write_bits(u64 address, u64 size, u64 i, u64 bits) {
    if (size == 1) ((unsigned char *)address)[i] = bits;
    if (size == 2) ((unsigned short *)address)[i] = bits;
    if (size == 4) ((unsigned *)address)[i] = bits;
    if (size == 8) ((u64 *)address)[i] = bits;
}

template <typename Real> static __device__ inline Real number(u64 bits, const Type &type) {
    if (!type.exponent) return type.size == 1 ? (signed char)bits : (int)bits;
    if (type.size == 8) return __longlong_as_double(bits);
    if (type.size == 4) return ks_float(bits);
    return ks_decode(bits, type.exponent, type.mantissa, type.bias, type.style);
}

/* A narrow type is reached through f32. That is monotonic, and a solution's own last step. */
static __device__ inline u64 rounded(double value, const Type &type) {
    if (!type.exponent) return fabs(value) < 9e18 ? (long long)value : 0;
    if (type.size == 8) return __double_as_longlong(value);
    if (type.mantissa == 23) return ks_bits(value);
    unsigned bits = ks_encode(value, type.exponent, type.mantissa, type.bias, type.style);
    return type.size == 4 ? bits << (23 - type.mantissa) : bits;
}

/* Adds a block's counts to tally[0] and [1], and raises tally[2] to the bits of its largest size.
 * Non-negative doubles are ordered as their bits are, so an integer atomic finds the maximum. */
static __device__ inline void add_up(u64 *tally, u64 first, u64 second, double size) {
    __shared__ u64 block[3];
    if (threadIdx.x < 3) block[threadIdx.x] = 0;
    __syncthreads();
    if (first) atomicAdd(&block[0], first);
    if (second) atomicAdd(&block[1], second);
    if (size > 0) atomicMax(&block[2], (u64)__double_as_longlong(size));
    __syncthreads();
    if (threadIdx.x < 2 && block[threadIdx.x]) atomicAdd(&tally[threadIdx.x], block[threadIdx.x]);
    if (threadIdx.x == 2 && block[2]) atomicMax(&tally[2], block[2]);
}
