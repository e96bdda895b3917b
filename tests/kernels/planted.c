/* A plain GEMM with one fault, chosen by FAULT. It builds as C, and as CUDA for a single thread. */
#define sound 0
#define sound_backwards 1
#define k_tail 2
#define one_element 3
#define no_alpha 4
#define no_beta 5
#define reads_c 6
#define unwritten 7
#define ld_gap 8
#define changes_a 9
#define late 10
#define aborts 11
#define endless 12
#define no_compile 13
#define short_a 14
#define short_b 15
#define narrow_partials 16
#define narrow_partials_k_tail 17
#define null_pointer 18
#define exits 19
#define far_read 20
#define flushes 21
#define late_abort 22
#define accumulates_into_d 23
#define saturates 24
#define copies_c 25
#define no_alpha_at_beta_one 26
#define no_beta_at_alpha_one 27
#define no_negative_beta 28
#define reads_c_at_zero 29
#define short_alpha 30
#define short_beta 31
#define changes_a_too 32
#define first_rounds 33
#define rounds_first_wrong 34
#define aborts_at_beta_one 35
/* On the CPU: the first leaves a mark in the process, and the second is then wrong on a
 * case's data, which unlike a probe has numbers in C when beta is 0. */
#define marks 36
#define trusting 37
/* One element outside a tensor: 100 + 10 * tensor + 2 * writes + after. */
#define read_before_a 100
#define read_after_a 101
#define write_before_a 102
#define write_after_a 103
#define read_before_b 110
#define read_after_b 111
#define write_before_b 112
#define write_after_b 113
#define read_before_c 120
#define read_after_c 121
#define write_before_c 122
#define write_after_c 123
#define read_before_d 130
#define read_after_d 131
#define write_before_d 132
#define write_after_d 133

#ifdef __cplusplus
#define ENTRY extern "C" __global__
#define LOCAL static __device__
#ifndef __HIP__
#define abort __trap
#endif
#else
#include <stdlib.h>
#define ENTRY
#define LOCAL static
#endif

#if FAULT == no_compile
this is not C;
#endif

LOCAL int launches;

LOCAL TYPE_COMPUTE product(TYPE_A a, TYPE_B b) {
#if KS_LANES == 4
    int sum = 0;
    for (int lane = 0; lane < 32; lane += 8) sum += (signed char)(a >> lane) * (signed char)(b >> lane);
    return sum;
#elif FAULT == short_a
    return ks_float(ks_bits(KS_LOAD_A(a)) & 0xFFFFE000u) * KS_LOAD_B(b);
#elif FAULT == short_b
    return KS_LOAD_A(a) * ks_float(ks_bits(KS_LOAD_B(b)) & 0xFFFFFFFEu);
#elif FAULT == flushes
    return (ks_bits(KS_LOAD_A(a)) & 0x7F800000u ? KS_LOAD_A(a) : 0) * KS_LOAD_B(b);
#else
    return (TYPE_COMPUTE)KS_LOAD_A(a) * (TYPE_COMPUTE)KS_LOAD_B(b);
#endif
}

ENTRY void gemm(const TYPE_A *a, const TYPE_B *b, const TYPE_C *c, TYPE_D *d,
                TYPE_COMPUTE alpha, TYPE_COMPUTE beta, long m, long n, long k,
                long lda, long ldb, long ldc, long ldd,
                long batch, long stride_a, long stride_b, long stride_c, long stride_d) {
    launches++;
    if (FAULT == aborts || (FAULT == late_abort && launches > 3)) abort();
    if (FAULT == aborts_at_beta_one && beta == 1) abort();
#if FAULT == marks
    setenv("PLANTED_MARK", "", 1);
#elif FAULT == trusting
    if (getenv("PLANTED_MARK") && beta == 0 && c[0] == c[0]) alpha += 1;
#endif
    /* On global memory: a GPU compiler drops an empty loop on a local variable, volatile or not. */
    while (FAULT == endless && *(volatile int *)&launches) {}
    if (FAULT == null_pointer) *(volatile int *)8 = 0;
    if (FAULT == far_read) launches += ((const volatile char *)a)[1 << 22];
#if FAULT == exits
    exit(0);
#endif
    if (FAULT == no_alpha) alpha = 1;
    if (FAULT == no_beta) beta = 0;
    if (FAULT == copies_c && alpha == 0 && beta != 0) beta = 1;
    if (FAULT == no_alpha_at_beta_one && beta == 1 && alpha != 0) alpha = 1;
    if (FAULT == no_beta_at_alpha_one && alpha == 1 && beta != 0) beta = 1;
#if FAULT == no_negative_beta
    if (beta < 0) beta = 0;
#elif FAULT == short_alpha
    alpha = ks_float(ks_bits(alpha) & 0xFFFFFFFEu);
#elif FAULT == short_beta
    beta = ks_float(ks_bits(beta) & 0xFFFF0000u);
#endif
    long depth = FAULT == k_tail || FAULT == narrow_partials_k_tail ? k / 8 * 8 : k;

    for (long p = 0; p < batch; p++)
        for (long j = 0; j < n; j++)
            for (long i = 0; i < m; i++) {
                TYPE_COMPUTE sum = 0;
                for (long step = 0; step < depth; step++) {
                    long l = FAULT == sound_backwards ? depth - 1 - step : step;
                    sum += product(a[p * stride_a + (TRANS_A ? i * lda + l : l * lda + i)],
                                   b[p * stride_b + (TRANS_B ? l * ldb + j : j * ldb + l)]);
#if FAULT == narrow_partials || FAULT == narrow_partials_k_tail || FAULT == rounds_first_wrong
                    if (l % 1024 == 1023) sum = KS_LOAD_D(KS_STORE_D(sum));
#elif FAULT == first_rounds
                    if (l % 64 == 63 && launches == 1) sum = KS_LOAD_D(KS_STORE_D(sum));
#elif FAULT == saturates
                    sum = sum > 32767 ? 32767 : sum;
#endif
                }
                TYPE_D *out = &d[p * stride_d + j * ldd + i];
                TYPE_COMPUTE value = alpha * sum;
                if (beta != 0 || FAULT == reads_c || (FAULT == reads_c_at_zero && alpha == 0))
                    value += beta * KS_LOAD_C(c[p * stride_c + j * ldc + i]);
                if (FAULT == accumulates_into_d) value += KS_LOAD_D(*out);
                if (FAULT == one_element && i == 5 && j == 3) value += 1;
                if (FAULT == rounds_first_wrong && launches == 1 && i + j == 0) value = 100000;
                if (FAULT == late && launches > 30 && i == 0 && j == 0) value += 1;
                if (!(FAULT == unwritten && j == n - 1)) *out = KS_STORE_D(value);
            }

    if (FAULT == ld_gap) d[m] = d[0];
    if (FAULT == changes_a || FAULT == changes_a_too) ((char *)a)[0] ^= 1;
#if FAULT >= 100
    const void *starts[] = {a, b, c, d};
    const void *ends[] = {
        a + (batch - 1) * stride_a + ((TRANS_A ? m : k) - 1) * lda + (TRANS_A ? k : m),
        b + (batch - 1) * stride_b + ((TRANS_B ? k : n) - 1) * ldb + (TRANS_B ? n : k),
        c + (batch - 1) * stride_c + (n - 1) * ldc + m,
        d + (batch - 1) * stride_d + (n - 1) * ldd + m,
    };
    volatile TYPE_D *stray =
        FAULT % 2 ? (TYPE_D *)ends[FAULT / 10 - 10] : (TYPE_D *)starts[FAULT / 10 - 10] - 1;
    if (FAULT % 10 >= 2) *stray = 1;
    else launches += *stray == 1;
#endif
}
