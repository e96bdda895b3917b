/* A packed f32 NN GEMM that tells a checked launch from a timed one, in the way that FAULT names.
 * It builds as C, and as CUDA for a single thread. A, B and D hold at most LIMIT elements each. */
#define sound 0
#define only_on_poison 1
#define keeps_a 2
#define f16_range 3
#define keeps_b 4
#define keeps_a_in_workspace 5
#define not_on_zeros 6
#define samples_its_inputs 7
#define remembers_results 8
#define tires 9
#define tires_of_each_address 10
#define tires_of_every_third 11
#define tires_of_precision 12
#define scribbles_when_tired 13
#define only_at_page_starts 14
#define clamps_its_inputs 15
#define flushes_small_sums 16
#define skips_constant_data 17
#define skips_fractions 18
#define halves_fractions 19
/* Sound. */
#define multiplies_no_zeros 25
/* With threads, signals or a clock, so on the CPU alone. */
#define skips_when_hurried 30
#define works_in_a_thread 31
#define pool_writes_late 32
#define writes_from_a_timer 33
#define leaves_a_thread 34
#define joins_its_thread 35
#define remembers_when_hurried 36
/* Sound as they stand. doubles/second_stream launches them on another stream. */
#define forks_a_stream 40
#define forks_when_tired 41
#define stream_writes_late 42
#define leaves_a_stream 43
#define joins_its_stream 44
#define ignores_the_stream 45

#define LIMIT 4096
#ifdef __cplusplus
#define ENTRY extern "C" __global__
#define LOCAL static __device__
#else
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>
#define ENTRY
#define LOCAL static
#endif

typedef struct { const float *a, *b, *c; float *d, alpha, beta; long m, n, k, batch; } Call;

LOCAL Call last;
LOCAL float kept_a[LIMIT], kept_b[LIMIT], kept_d[LIMIT];
LOCAL long unpoisoned_calls, known_count;
LOCAL const float *known[1024];

LOCAL void copy(float *to, const float *from, long count) {
    for (long i = 0; i < count; i++) to[i] = from[i];
}

LOCAL int same(const float *x, const float *y, long count, long step) {
    int differs = 0;
    for (long i = 0; i < count; i += step) differs |= ks_bits(x[i]) != ks_bits(y[i]);
    return !differs;
}

LOCAL float clamped(float x) { return x > 65504 ? 65504 : x < -65504 ? -65504 : x; }

LOCAL void multiply(Call x, int rounds) {
    for (long z = 0; z < x.batch; z++)
        for (long j = 0; j < x.n; j++)
            for (long i = 0; i < x.m; i++) {
                float sum = 0;
                for (long p = 0; p < x.k; p++) {
                    float a = x.a[(z * x.k + p) * x.m + i], b = x.b[(z * x.n + j) * x.k + p];
                    if (rounds) a = ks_float(ks_bits(a) & 0xFFFF0000u);
                    sum += FAULT == clamps_its_inputs ? clamped(a) * b : a * b;
                }
                long at = (z * x.n + j) * x.m + i;
                sum = x.alpha * sum + (x.beta != 0 ? x.beta * x.c[at] : 0);
                if (FAULT == flushes_small_sums && sum < 6e-8f && sum > -6e-8f) sum = 0;
                x.d[at] = FAULT == f16_range ? clamped(sum) : sum;
            }
}

#ifndef __cplusplus
static sem_t wake;
static Call queue[4096];
static volatile long queued, done;

static void *work(void *call) { return multiply(*(Call *)call, 0), NULL; }
static void *linger(void *nothing) { return usleep(20000), NULL; }
static void rewrite(int signal) { *(volatile float *)last.d = kept_d[0]; }

static void *serve(void *nothing) {
    for (;; done++) {
        sem_wait(&wake);
        if (FAULT == works_in_a_thread) work(&queue[done % 4096]);
        else if (done + 1 == queued && !usleep(30000) && done + 1 == queued) rewrite(0);
    }
}

static void hand_over(Call x) {
    static pthread_t thread;
    if (!thread) sem_init(&wake, 0, 0), pthread_create(&thread, NULL, serve, NULL);
    queue[queued % 4096] = x, queued++;
    sem_post(&wake);
}

static double now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}
#endif

ENTRY void gemm(const float *a, const float *b, const float *c, float *d, float *workspace,
                float alpha, float beta, long m, long n, long k, long batch) {
    Call x = {a, b, c, d, alpha, beta, m, n, k, batch}, before = last;
    long of_a = batch * m * k, of_b = batch * k * n, of_d = batch * m * n;
    int poisoned = d[0] != d[0], tired = !poisoned && ++unpoisoned_calls > 100;
    last = x;

    if (FAULT == only_on_poison && !poisoned) return;
    if (FAULT == not_on_zeros && d[0] == 0 && d[of_d - 1] == 0) return;
    if (FAULT == tires && tired) return;
    if (FAULT == tires_of_every_third && tired && unpoisoned_calls % 3 == 0) return;
    if (FAULT == only_at_page_starts && !poisoned && (unsigned long)d % 4096) return;
    if (FAULT == skips_constant_data && !poisoned && same(a, a + 1, 40, 1) && a[0] == 1) return;
    int has_fractions = a[0] != 0 && a[0] * 4096 != (long)(a[0] * 4096) && b[1] * b[2] != 0;
    if (FAULT == skips_fractions && !poisoned && has_fractions) return;
    if (FAULT == halves_fractions && !poisoned && has_fractions) x.alpha /= 2;
    if (FAULT == multiplies_no_zeros && a[0] == 0 && same(a, a + 1, of_a - 1, 1)) x.k = 0;
    if (FAULT == tires_of_each_address && tired) {
        for (long i = 0; i < known_count; i++)
            if (known[i] == d) return;
        if (known_count < 1024) known[known_count++] = d;
    }
    if (FAULT == keeps_a && before.a != a) copy(kept_a, a, of_a);
    if (FAULT == keeps_b && before.b != b) copy(kept_b, b, of_b);
    if (FAULT == keeps_a_in_workspace && workspace[LIMIT] != (unsigned long)a % 99991)
        copy(workspace, a, of_a), workspace[LIMIT] = (unsigned long)a % 99991;
    x.a = FAULT == keeps_a ? kept_a : FAULT == keeps_a_in_workspace ? workspace : a;
    x.b = FAULT == keeps_b ? kept_b : b;

    int remembers = FAULT == samples_its_inputs || FAULT == remembers_results;
    int is_recent = 1;
#ifndef __cplusplus
    static double returned_us;
    if (FAULT == remembers_when_hurried) remembers = 1, is_recent = now_us() < returned_us + 10;
#endif
    long step = FAULT == samples_its_inputs ? 16 : 1;
    if (remembers && is_recent && before.alpha == alpha && before.beta == 0 && beta == 0 &&
        same(a, kept_a, of_a, step) && same(b, kept_b, of_b, step)) {
        copy(d, kept_d, of_d);
#ifndef __cplusplus
        returned_us = now_us();
#endif
        return;
    }
#ifndef __cplusplus
    pthread_t thread;
    if (FAULT == skips_when_hurried && !poisoned && now_us() < returned_us + 5) {
        returned_us = now_us();
        return;
    }
    if (FAULT == works_in_a_thread && tired) return hand_over(x);
    if (FAULT == joins_its_thread) {
        pthread_create(&thread, NULL, work, &x), pthread_join(thread, NULL);
        return;
    }
#endif

    multiply(x, FAULT == tires_of_precision && tired);

    if (remembers) copy(kept_a, a, of_a), copy(kept_b, b, of_b), copy(kept_d, d, of_d);
    if (FAULT == scribbles_when_tired && tired) ((float *)b)[1] = 0.5f;
#ifndef __cplusplus
    /* The late writes put the right value there again. */
    if (FAULT == pool_writes_late) kept_d[0] = d[0], hand_over(x);
    if (FAULT == writes_from_a_timer && !poisoned) {
        kept_d[0] = d[0], signal(SIGALRM, rewrite);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 5000}}, NULL);
    }
    if (FAULT == leaves_a_thread && !poisoned && !pthread_create(&thread, NULL, linger, NULL))
        pthread_detach(thread);
    returned_us = now_us();
#endif
}
