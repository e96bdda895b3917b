/* Shared by the files of the double of MIOpen. Enums are plain numbers here, as miopen.h has them. */
#pragma once
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "../double.h"

enum { OK, BAD_PARM = 3, INTERNAL_ERROR = 5, NOT_IMPLEMENTED, UNKNOWN_ERROR, UNSUPPORTED_OP };
enum { HALF, FLOAT, INT32, INT8, BFLOAT16 = 5, DOUBLE, INT64 = 9 };
#define REQUIRE(condition, status) do { if (!(condition)) return status; } while (0)
#define FOR(i, count) for (long i = 0, i##_end = (count); i < i##_end; i++)
#define OBJECT(Name, Type)                                                       \
    int miopenCreate##Name(Type **it) { return *it = calloc(1, sizeof **it), OK; } \
    int miopenDestroy##Name(Type *it) { return free(it), OK; }

typedef struct { hipStream_t stream; } Handle;
/* A descriptor, and within a job also its memory. `lanes` channels lie side by side. */
typedef struct { int type, rank, lanes; long size[8], stride[8]; bool channels_last; char *at; } Tensor;
typedef struct { int mode; double alpha, beta, gamma; } Activation;
typedef struct { int rank, pad[3], stride[3], dilation[3], more[3], transposed, groups, tf32; } Conv;

/* All that queued work needs, by value: its descriptors may be gone when it runs. */
typedef struct Job {
    void (*run)(struct Job *);
    Tensor t[12];
    long i[12];
    double d[8], time_us;
    Activation activation;
    Conv conv;
} Job;
#define JOB(function, ...) submit(handle, &(Job){function, __VA_ARGS__})
/* A tensor among a function's parameters, and the same within a job. */
#define TENSOR(name) const Tensor *name##_desc, void *name
#define T(name) at(name##_desc, name)

Tensor at(const Tensor *, const void *memory);
/* Fails if a tensor is not on the device. One without an address is left out. */
int submit(Handle *, Job *);
/* The product of the sizes from `first` up to `end`. */
long extent(const Tensor *, int first, int end);
long count(const Tensor *);
bool same_sizes(const Tensor *, const Tensor *);
/* Whether its strides say that the channels are not the second outermost. */
bool interleaved(const Tensor *);
/* As a kernel sees it that was built for this type, whatever the descriptor says. */
Tensor read_as(int type, Tensor);
/* By the position in row-major order. */
double get(const Tensor *, long position);
void put(const Tensor *, long position, double value);
/* The position in `small`, whose axes may be 1 long, that goes with one in `large`. */
long broadcast(const Tensor *small, const Tensor *large, long position);
/* Whether alpha is 1 and beta is 0. */
bool plain(const void *alpha, const void *beta);
double activate(Activation, double);

/* The sum of products at each position of y, which the caller frees. */
double *convolve(const Conv *, const Tensor *x, const Tensor *w, const Tensor *y);
bool conv_fits(const Conv *, const Tensor *x, const Tensor *w, const Tensor *y);

enum { FORWARD, BACKWARD_DATA, BACKWARD_WEIGHTS, RECORD_BYTES = 16384 };
typedef struct { Conv conv; int direction; Tensor x, w, y; } Problem;
/* That of the plain convolution which does the same work. */
int plain_direction(const Problem *);
/* The user's find-db comes before the system's. */
bool read_record(const Problem *, char *entries);
bool write_record(const Problem *, const char *entries);
/* In milliseconds; 0 if the solver is not there. */
double recorded_time(const char *entries, const char *solver);
