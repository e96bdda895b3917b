/* The checker's and the timer's device kernels. Header-free; elements.h comes first. */

struct Comparison { u64 got, reference, low, high, claims, mask, span, parts; };

/* tally: wrong elements, written gaps, and the largest error. */
template <typename Bits, typename Decode>
static __device__ void compare(Comparison job, u64 *tally, Decode decode) {
    const Bits *got = (const Bits *)job.got, *reference = (const Bits *)job.reference;
    const Bits *low = (const Bits *)job.low, *high = (const Bits *)job.high;
    u64 wrong = 0, gaps = 0;
    double error = 0;
    EACH(i, job.span) {
        unsigned char claim = ((const unsigned char *)job.claims)[i];
        bool broken = false;
        for (u64 at = i * job.parts; at < (i + 1) * job.parts; at++) {
            double value = decode(got[at]);
            bool finite = value - value == 0;
            if (claim == GAP) broken |= got[at] != reference[at];
            if (claim == NOT_FINITE) broken |= finite;
            if (claim == BETWEEN && got[at] != reference[at]) {
                broken |= !(decode(low[at]) <= value && value <= decode(high[at]));
                if (finite) error = fmax(error, fabs(value - decode(reference[at])));
            }
        }
        gaps += broken && claim == GAP;
        wrong += broken && claim != GAP;
        if (job.mask) ((unsigned char *)job.mask)[i] = broken;
    }
    add_up(tally, wrong, gaps, error);
}

#define COMPARE(name, Bits, value)                                            \
    extern "C" __global__ void compare_##name(Comparison job, u64 *tally) {   \
        compare<Bits>(job, tally, [](Bits bits) { return (double)(value); }); \
    }
COMPARE(f64, u64, __longlong_as_double(bits))
COMPARE(f32, unsigned, ks_float(bits))
COMPARE(i32, int, bits)
COMPARE(i8, signed char, bits)
COMPARE(f16, unsigned short, ks_decode(bits, KS_FORMAT_f16))
COMPARE(bf16, unsigned short, ks_decode(bits, KS_FORMAT_bf16))
COMPARE(f8_e4m3, unsigned char, ks_decode(bits, KS_FORMAT_f8_e4m3))
COMPARE(f8_e5m2, unsigned char, ks_decode(bits, KS_FORMAT_f8_e5m2))
COMPARE(f8_e4m3_fnuz, unsigned char, ks_decode(bits, KS_FORMAT_f8_e4m3_fnuz))
COMPARE(f8_e5m2_fnuz, unsigned char, ks_decode(bits, KS_FORMAT_f8_e5m2_fnuz))

struct Unchanged { u64 address, nbytes, original, byte; };
struct Ranges { Unchanged range[RANGES_PER_SCAN]; };
struct alignas(16) Chunk { u64 low, high; };

/* One range per blockIdx.y. Its result is the number of bytes from the first changed one to the
 * end, so that 0 means unchanged and the maximum finds the first. */
extern "C" __global__ void scan(Ranges ranges, u64 *results) {
    Unchanged job = ranges.range[blockIdx.y];
    const unsigned char *now = (const unsigned char *)job.address;
    const unsigned char *original = (const unsigned char *)job.original;
    bool aligned = (job.address | job.original) % 16 == 0;
    u64 pattern = job.byte * 0x0101010101010101ull;
    for (u64 start = (blockIdx.x * (u64)blockDim.x + threadIdx.x) * 16; start < job.nbytes;
         start += (u64)gridDim.x * blockDim.x * 16) {
        if (aligned && start + 16 <= job.nbytes) {
            Chunk is = *(const Chunk *)(now + start), was = {pattern, pattern};
            if (original) was = *(const Chunk *)(original + start);
            if (is.low == was.low && is.high == was.high) continue;
        }
        for (u64 at = start; at < start + 16 && at < job.nbytes; at++)
            if (now[at] != (original ? original[at] : job.byte)) {
                atomicMax(&results[blockIdx.y], job.nbytes - at);
                return;
            }
    }
}

/* On RDNA 2 and 3, clock64() wraps at 20 bits, so a loop on it might never end. */
#ifdef __HIP__
#define SPIN_CLOCK wall_clock64
#else
#define SPIN_CLOCK clock64
#endif

/* Holds the stream while the host queues what is to be timed. */
extern "C" __global__ void spin(long long cycles) {
    for (long long start = SPIN_CLOCK(); SPIN_CLOCK() - start < cycles;) {}
}
