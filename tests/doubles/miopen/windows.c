/* The double of MIOpen: pooling and local response normalisation. */
#include "state.h"

enum { MAXIMUM, MEAN, PADDED_MEAN };
typedef struct { long mode, index_bytes, in_image, window[3], pad[3], stride[3]; } Pooling;
typedef struct { int across, window; double alpha, beta, k; } Lrn;

OBJECT(PoolingDescriptor, Pooling)
OBJECT(LRNDescriptor, Lrn)

/* Two dimensions are kept as three, of which the first is flat. */
int miopenSetNdPoolingDescriptor(Pooling *p, int mode, int rank, const int *window, const int *pad,
                                 const int *stride) {
    *p = (Pooling){mode, 1, rank == 3, .window = {1, 1, 1}, .stride = {1, 1, 1}};
    FOR(i, rank) {
        long d = 3 - rank + i;
        p->window[d] = window[i], p->pad[d] = pad[i], p->stride[d] = stride[i];
    }
    return OK;
}

int miopenSetPoolingIndexType(Pooling *p, int type) { return p->index_bytes = 1 << type, OK; }
int miopenSetPoolingWorkSpaceIndexMode(Pooling *p, int mode) { return p->in_image = mode, OK; }

static long taps(const Pooling *p) { return p->window[0] * p->window[1] * p->window[2]; }

static long bytes(const Tensor *t) { return count(t) * (t->type == FLOAT ? 4 : t->type == DOUBLE ? 8 : 2); }

static long index_bytes(const Pooling *p, const Tensor *y) {
    return p->mode == MAXIMUM ? count(y) * p->index_bytes : 0;
}

/* As in MIOpen, this is too little for transposing an x that is over twice the size of y. */
int miopenPoolingGetWorkSpaceSizeV2(const Pooling *p, const Tensor *y, size_t *size) {
    return *size = index_bytes(p, y) + interleaved(y) * 3 * bytes(y), OK;
}

/* The position in x of one tap of the window for y's `position`, or -1 in the padding. */
static long tapped(const Pooling *p, const Tensor *x, const Tensor *y, long position, long tap) {
    long found = 0, step = 1;
    for (int d = 2, axis = x->rank - 1; axis > 1; d--, axis--) {
        long index = position % y->size[axis] * p->stride[d] - p->pad[d] + tap % p->window[d];
        if (index < 0 || index >= x->size[axis]) return -1;
        found += index * step, step *= x->size[axis];
        position /= y->size[axis], tap /= p->window[d];
    }
    return position * step + found;
}

static double divisor(const Pooling *p, const Tensor *x, const Tensor *y, long position) {
    long total = 0;
    FOR(tap, taps(p)) total += p->mode == PADDED_MEAN || tapped(p, x, y, position, tap) >= 0;
    return total;
}

/* Channels-last tensors pass through the workspace, behind the indices. */
static void transpose(const Pooling *p, const Tensor *x, const Tensor *y, char *workspace) {
    if (!interleaved(x)) return;
    memset(workspace + index_bytes(p, y), 0, bytes(x) + bytes(y));
}

static void pool(Job *job, bool saves) {
    const Pooling *p = (Pooling *)job->i;
    const Tensor *x = job->t, *y = x + 1;
    char *workspace = job->t[2].at;
    transpose(p, x, y, workspace);
    FOR(i, count(y)) {
        double sum = 0, top = -INFINITY;
        long place = 0;
        FOR(tap, taps(p)) {
            long from = tapped(p, x, y, i, tap);
            if (from < 0) continue;
            double value = get(x, from);
            if (value > top) top = value, place = p->in_image ? from % extent(x, 2, x->rank) : tap;
            sum += value;
        }
        put(y, i, p->mode == MAXIMUM ? top : sum / divisor(p, x, y, i));
        if (saves) memcpy(workspace + i * p->index_bytes, &place, p->index_bytes);
    }
}

static void pool_only(Job *job) { pool(job, false); }
static void pool_and_save(Job *job) { pool(job, true); }

static void unpool(Job *job) {
    const Pooling *p = (Pooling *)job->i;
    const Tensor *dx = job->t, *dy = dx + 1;
    char *workspace = job->t[2].at;
    double *sums = calloc(count(dx), sizeof *sums);
    transpose(p, dx, dy, workspace);
    FOR(i, count(dy)) {
        long place = 0;
        if (p->mode == MAXIMUM) memcpy(&place, workspace + i * p->index_bytes, p->index_bytes);
        double share = get(dy, i) / (p->mode == MAXIMUM ? 1 : divisor(p, dx, dy, i));
        FOR(tap, taps(p)) {
            long to = tapped(p, dx, dy, i, tap);
            bool chosen = place == (p->in_image ? to % extent(dx, 2, dx->rank) : tap);
            if (to >= 0 && (chosen || p->mode != MAXIMUM)) sums[to] += share;
        }
    }
    FOR(i, count(dx)) put(dx, i, sums[i]);
    free(sums);
}

static int submit_pooling(Handle *handle, const Pooling *p, Job job) {
    _Static_assert(sizeof *p <= sizeof job.i, "a job holds the descriptor");
    REQUIRE(job.t[0].rank == 4 || job.t[0].rank == 5, UNKNOWN_ERROR);
    REQUIRE(job.t[0].type == FLOAT || job.t[0].type == HALF, NOT_IMPLEMENTED);
    memcpy(job.i, p, sizeof *p);
    return submit(handle, &job);
}

int miopenPoolingForward(Handle *handle, const Pooling *p, const void *alpha, TENSOR(x),
                         const void *beta, TENSOR(y), bool for_backward, void *workspace, size_t size) {
    bool saves = for_backward && p->mode == MAXIMUM;
    long places = p->in_image ? extent(x_desc, 2, x_desc->rank) : taps(p);
    REQUIRE(plain(alpha, beta), UNKNOWN_ERROR);
    REQUIRE(!saves || (workspace && places < ldexp(1, 8 * p->index_bytes) - 1), UNKNOWN_ERROR);
    Job job = {saves ? pool_and_save : pool_only, {T(x), T(y), at(NULL, workspace)}};
    return submit_pooling(handle, p, job);
}

int miopenPoolingBackward(Handle *handle, const Pooling *p, const void *alpha, TENSOR(y), TENSOR(dy),
                          TENSOR(x), const void *beta, TENSOR(dx), void *workspace) {
    REQUIRE(plain(alpha, beta) && same_sizes(x_desc, dx_desc) && same_sizes(y_desc, dy_desc), UNKNOWN_ERROR);
    REQUIRE(p->mode != MAXIMUM || p->in_image || x_desc->rank == 4, NOT_IMPLEMENTED);
    return submit_pooling(handle, p, (Job){unpool, {T(dx), T(dy), at(NULL, workspace)}});
}

int miopenSetLRNDescriptor(Lrn *lrn, int mode, unsigned window, double alpha, double beta, double k) {
    return *lrn = (Lrn){mode, window, alpha, beta, k}, OK;
}

int miopenLRNGetWorkSpaceSize(const Tensor *y, size_t *size) {
    return *size = y->size[0] * y->stride[0] * sizeof(float), OK;
}

static long area(const Lrn *lrn) { return lrn->window * (lrn->across ? 1 : lrn->window); }

/* The position of one tap of a window that starts `back` before `position`, or -1 outside. */
static long neighbour(const Lrn *lrn, const Tensor *x, long position, long tap, long back) {
    for (int axis = lrn->across ? 1 : 2; axis < (lrn->across ? 2 : 4); axis++, tap /= lrn->window) {
        long step = extent(x, axis + 1, 4), shift = tap % lrn->window - back;
        long index = position / step % x->size[axis] + shift;
        if (index < 0 || index >= x->size[axis]) return -1;
        position += shift * step;
    }
    return position;
}

static void respond(Job *job) {
    const Lrn *lrn = (Lrn *)job->i;
    const Tensor *x = job->t, *y = x + 1, *scales = x + 2;
    FOR(i, count(x)) {
        double sum = 0;
        FOR(tap, area(lrn)) {
            long near = neighbour(lrn, x, i, tap, (lrn->window - 1) / 2);
            if (near >= 0) sum += get(x, near) * get(x, near);
        }
        double scale = lrn->k + lrn->alpha * sum / area(lrn);
        put(y, i, get(x, i) * pow(scale, -lrn->beta));
        if (scales->at) put(scales, i, scale);
    }
}

static void respond_backward(Job *job) {
    const Lrn *lrn = (Lrn *)job->i;
    const Tensor *x = job->t, *y = x + 1, *scales = x + 2, *dy = x + 3, *dx = x + 4;
    FOR(i, count(x)) {
        double sum = 0;
        FOR(tap, area(lrn)) {
            long near = neighbour(lrn, x, i, tap, lrn->window / 2);
            if (near >= 0) sum += get(dy, near) * get(y, near) / get(scales, near);
        }
        double ratio = 2 * lrn->alpha * lrn->beta / area(lrn);
        put(dx, i, get(dy, i) * pow(get(scales, i), -lrn->beta) - ratio * get(x, i) * sum);
    }
}

static int submit_lrn(Handle *handle, const Lrn *lrn, Job job) {
    REQUIRE(job.t[0].type != BFLOAT16, NOT_IMPLEMENTED);
    REQUIRE(job.t[0].type != DOUBLE && job.t[0].rank == 4 && lrn->k, UNKNOWN_ERROR);
    memcpy(job.i, lrn, sizeof *lrn);
    return submit(handle, &job);
}

int miopenLRNForward(Handle *handle, const Lrn *lrn, const void *alpha, TENSOR(x), const void *beta,
                     TENSOR(y), bool for_backward, void *workspace) {
    Tensor scales = at(y_desc, for_backward ? workspace : NULL);
    return submit_lrn(handle, lrn, (Job){respond, {T(x), T(y), scales}});
}

int miopenLRNBackward(Handle *handle, const Lrn *lrn, const void *alpha, TENSOR(y), TENSOR(dy),
                      TENSOR(x), const void *beta, TENSOR(dx), const void *workspace) {
    Job job = {respond_backward, {T(x), T(y), at(y_desc, workspace), T(dy), T(dx)}};
    return submit_lrn(handle, lrn, job);
}
