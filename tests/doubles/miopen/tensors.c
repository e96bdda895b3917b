/* The double of MIOpen: handles, tensors, and queueing work. */
#include "state.h"
#include "types.h"

#ifndef PATCH
#define PATCH 0
#endif

int miopenGetVersion(size_t *major, size_t *minor, size_t *patch) {
    return *major = 3, *minor = double_has("miopen3.6") ? 6 : 4, *patch = PATCH, OK;
}

int miopenSetStream(Handle *handle, hipStream_t stream) { return handle->stream = stream, OK; }

int miopenCreateWithStream(Handle **handle, hipStream_t stream) {
    return miopenSetStream(*handle = malloc(sizeof **handle), stream);
}

OBJECT(TensorDescriptor, Tensor)

int miopenSetTensorDescriptor(Tensor *t, int type, int rank, const int *size, const int *stride) {
    REQUIRE(rank > 0 && rank <= 8 && type != 4, BAD_PARM);
    *t = (Tensor){type, rank, 1};
    FOR(i, rank) {
        REQUIRE(size[i] > 0 && stride[i] > 0, BAD_PARM);
        t->size[i] = size[i], t->stride[i] = stride[i];
    }
    return OK;
}

int miopenSetNdTensorDescriptorWithLayout(Tensor *t, int type, int layout, const int *size, int rank) {
    enum { NCHW, NHWC, NCHWC4 = 3, NCDHW = 7, NDHWC };
    REQUIRE(rank == (layout < NCDHW ? 4 : 5), BAD_PARM);
    bool last = layout == NHWC || layout == NDHWC;
    REQUIRE(last || layout == NCHW || layout == NCDHW || layout == NCHWC4, NOT_IMPLEMENTED);
    int lanes = layout == NCHWC4 ? 4 : 1, stride[5], step = last ? size[1] : lanes;
    REQUIRE(size[1] % lanes == 0, BAD_PARM);
    for (int i = rank - 1; i > 1; i--) stride[i] = step, step *= size[i];
    stride[1] = last ? 1 : step;
    stride[0] = last ? step : step * size[1] / lanes;
    int status = miopenSetTensorDescriptor(t, type, rank, size, stride);
    return t->lanes = lanes, t->channels_last = last, status;
}

Tensor at(const Tensor *descriptor, const void *memory) {
    Tensor t = descriptor ? *descriptor : (Tensor){0};
    return t.at = (char *)memory, t;
}

long extent(const Tensor *t, int first, int end) {
    return first < end ? t->size[first] * extent(t, first + 1, end) : 1;
}

long count(const Tensor *t) { return extent(t, 0, t->rank); }

bool same_sizes(const Tensor *a, const Tensor *b) {
    return a->rank == b->rank && !memcmp(a->size, b->size, a->rank * sizeof *a->size);
}

bool interleaved(const Tensor *t) { return t->rank > 2 && t->stride[1] < t->stride[2]; }

Tensor read_as(int type, Tensor t) { return t.type = type, t; }

static long offset(const Tensor *t, long position) {
    long total = 0;
    for (int i = t->rank - 1; i >= 0; position /= t->size[i--]) {
        long index = position % t->size[i], lanes = i == 1 ? t->lanes : 1;
        total += index / lanes * t->stride[i] + index % lanes;
    }
    return total;
}

long broadcast(const Tensor *small, const Tensor *large, long position) {
    long total = 0;
    FOR(i, large->rank) {
        long index = position / extent(large, i + 1, large->rank) % large->size[i];
        total = total * small->size[i] + index % small->size[i];
    }
    return total;
}

#define AS(type) ((type *)t->at)[offset(t, position)]

double get(const Tensor *t, long position) {
    switch (t->type) {
    case HALF: return ks_decode(AS(uint16_t), KS_FORMAT_f16);
    case BFLOAT16: return ks_decode(AS(uint16_t), KS_FORMAT_bf16);
    case FLOAT: return AS(float);
    case DOUBLE: return AS(double);
    case INT8: return AS(int8_t);
    case INT32: return AS(int32_t);
    default: return AS(int64_t);
    }
}

void put(const Tensor *t, long position, double value) {
    switch (t->type) {
    case HALF: AS(uint16_t) = ks_encode(value, KS_FORMAT_f16); break;
    case BFLOAT16: AS(uint16_t) = ks_encode(value, KS_FORMAT_bf16); break;
    case FLOAT: AS(float) = value; break;
    case DOUBLE: AS(double) = value; break;
    case INT8: AS(int8_t) = fmax(-128, fmin(127, rint(value))); break;
    case INT32: AS(int32_t) = rint(value); break;
    default: AS(int64_t) = value;
    }
}

bool plain(const void *alpha, const void *beta) {
    return *(const float *)alpha == 1 && *(const float *)beta == 0;
}

static void run(void *data) {
    Job *job = data;
    job->run(job);
    double_spend_us(job->time_us ? job->time_us : 100);
}

int submit(Handle *handle, Job *job) {
    FOR(i, sizeof job->t / sizeof *job->t)
        REQUIRE(!job->t[i].at || double_is_device_memory(job->t[i].at), BAD_PARM);
    return double_enqueue(handle->stream, run, job, sizeof *job) ? INTERNAL_ERROR : OK;
}
