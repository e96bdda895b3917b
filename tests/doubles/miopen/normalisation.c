/* The double of MIOpen: softmax, and the batch, layer and group norms. */
#include "state.h"

/* Each statistic is over `length` elements. In row-major order they come in runs of `run`, and
   the runs of `width` statistics take turns. */
typedef struct { long length, run, width; } Groups;

static long member(Groups g, long group, long i) {
    long block = group / g.width * g.width * g.length;
    return block + (i / g.run * g.width + group % g.width) * g.run + i % g.run;
}

#define EACH_MEMBER(i, g, group) \
    for (long nth = 0, i; nth < g.length && (i = member(g, group, nth), true); nth++)
#define GROUPS(job) ((Groups){job->i[0], job->i[1], job->i[2]})

/* The OpenCL kernels are built for f16 or else for f32. */
static Tensor half_or_float(Tensor t) { return read_as(t.type == HALF ? HALF : FLOAT, t); }

static void softmax(Job *job) {
    const Tensor *in = job->t, *out = in + 1, *dy = in + 2;
    Groups g = GROUPS(job);
    bool logarithm = job->i[3] == 2, shifts = job->i[3] != 0;
    FOR(group, count(in) / g.length) {
        double top = shifts ? -INFINITY : 0, sum = 0;
        if (shifts) EACH_MEMBER(i, g, group) top = fmax(top, get(in, i));
        EACH_MEMBER(i, g, group)
            sum += dy->at ? get(dy, i) * (logarithm ? 1 : get(in, i)) : exp(get(in, i) - top);
        EACH_MEMBER(i, g, group) {
            double v = get(in, i);
            if (dy->at) v = logarithm ? get(dy, i) - sum * exp(v) : (get(dy, i) - sum) * v;
            else v = logarithm ? v - top - log(sum) : exp(v - top) / sum;
            put(out, i, job->d[0] * v + (job->d[1] ? job->d[1] * get(out, i) : 0));
        }
    }
}

static int submit_softmax(Handle *handle, Tensor in, Tensor out, Tensor dy, const float *alpha,
                          const float *beta, int algorithm, bool by_channel) {
    REQUIRE(in.type != BFLOAT16, NOT_IMPLEMENTED);
    REQUIRE(in.type == out.type && same_sizes(&in, &out), BAD_PARM);
    REQUIRE(in.rank == 4, UNKNOWN_ERROR);
    long width = by_channel ? extent(&in, 2, 4) : 1;
    return JOB(softmax, {half_or_float(in), half_or_float(out), half_or_float(dy)},
               {extent(&in, 1, 4) / width, 1, width, algorithm}, {*alpha, *beta});
}

int miopenSoftmaxForward_V2(Handle *handle, const float *alpha, TENSOR(x), const float *beta,
                            TENSOR(y), int algorithm, int mode) {
    return submit_softmax(handle, T(x), T(y), at(NULL, NULL), alpha, beta, algorithm, mode);
}

int miopenSoftmaxBackward_V2(Handle *handle, const float *alpha, TENSOR(y), TENSOR(dy),
                             const float *beta, TENSOR(dx), int algorithm, int mode) {
    return submit_softmax(handle, T(y), T(dx), T(dy), alpha, beta, algorithm, mode);
}

/* A norm's tensors within its job. OTHER is the second addend or dy, and OUT is y or dx. */
enum { X, OUT, OTHER, WEIGHT, BIAS, MEAN, RSTD, RUNNING_MEAN, RUNNING_VARIANCE, DWEIGHT };
enum { EPS, FACTOR };

static double input(const Job *job, long i, bool adds) {
    return get(job->t + X, i) + (adds ? get(job->t + OTHER, i) : 0);
}

static void moments(const Job *job, long group, bool adds, double *mean, double *variance) {
    Groups g = GROUPS(job);
    *mean = *variance = 0;
    EACH_MEMBER(i, g, group) *mean += input(job, i, adds) / g.length;
    EACH_MEMBER(i, g, group) *variance += pow(input(job, i, adds) - *mean, 2) / g.length;
}

static void blend(const Tensor *running, long i, double factor, double batch) {
    if (running->at) put(running, i, (1 - factor) * get(running, i) + factor * batch);
}

static void batch_forward(Job *job) {
    const Tensor *t = job->t;
    Groups g = GROUPS(job);
    FOR(group, g.width) {
        double mean, variance;
        if (job->i[3]) {
            mean = get(t + RUNNING_MEAN, group), variance = get(t + RUNNING_VARIANCE, group);
        } else {
            moments(job, group, false, &mean, &variance);
            blend(t + RUNNING_MEAN, group, job->d[FACTOR], mean);
            blend(t + RUNNING_VARIANCE, group, job->d[FACTOR], variance * g.length / fmax(1, g.length - 1));
        }
        double rstd = 1 / sqrt(variance + job->d[EPS]);
        if (t[MEAN].at) put(t + MEAN, group, mean), put(t + RSTD, group, rstd);
        EACH_MEMBER(i, g, group)
            put(t + OUT, i, (get(t, i) - mean) * rstd * get(t + WEIGHT, group) + get(t + BIAS, group));
    }
}

static void batch_backward(Job *job) {
    const Tensor *t = job->t, *dy = t + OTHER;
    Groups g = GROUPS(job);
    FOR(group, g.width) {
        double mean, variance, dweight = 0, dbias = 0;
        moments(job, group, false, &mean, &variance);
        double rstd = 1 / sqrt(variance + job->d[EPS]);
        if (t[MEAN].at) mean = get(t + MEAN, group), rstd = get(t + RSTD, group);
        EACH_MEMBER(i, g, group) dbias += get(dy, i), dweight += get(dy, i) * (get(t, i) - mean) * rstd;
        put(t + DWEIGHT, group, dweight), put(t + BIAS, group, dbias);
        EACH_MEMBER(i, g, group) {
            double shared = (dbias + (get(t, i) - mean) * rstd * dweight) / g.length;
            put(t + OUT, i, (get(dy, i) - shared) * rstd * get(t + WEIGHT, group));
        }
    }
}

static int submit_batch(Handle *handle, bool spatial, Job job) {
    Tensor *x = job.t;
    /* Only x is folded to four dimensions. */
    REQUIRE(x->rank >= 3 && job.t[WEIGHT].rank == fmin(x->rank, 4), BAD_PARM);
    REQUIRE(x->rank != 3, UNKNOWN_ERROR);
    if (interleaved(x)) {
        /* Composable Kernel's: always spatial, with weights of x's type and statistics in f32. */
        spatial = true, job.t[WEIGHT].type = x->type, job.t[MEAN].type = job.t[RSTD].type = FLOAT;
    } else {
        FOR(i, DWEIGHT + 1) job.t[i] = half_or_float(job.t[i]);
    }
    long run = spatial ? extent(x, 2, x->rank) : 1;
    job.i[0] = x->size[0] * run, job.i[1] = run, job.i[2] = extent(x, 1, x->rank) / run;
    return submit(handle, &job);
}

#define SMALL(memory) at(small, memory)

int miopenBatchNormalizationForwardTraining(Handle *handle, int mode, void *alpha, void *beta,
                                            TENSOR(x), TENSOR(y), const Tensor *small, void *weight,
                                            void *bias, double factor, void *running_mean,
                                            void *running_variance, double eps, void *mean, void *rstd) {
    REQUIRE(plain(alpha, beta), UNKNOWN_ERROR);
    Job job = {batch_forward, {T(x), T(y), [WEIGHT] = SMALL(weight), SMALL(bias), SMALL(mean),
               SMALL(rstd), SMALL(running_mean), SMALL(running_variance)}, .d = {eps, factor}};
    return submit_batch(handle, mode, job);
}

int miopenBatchNormalizationForwardInference(Handle *handle, int mode, void *alpha, void *beta,
                                             TENSOR(x), TENSOR(y), const Tensor *small, void *weight,
                                             void *bias, void *mean, void *variance, double eps) {
    REQUIRE(plain(alpha, beta), BAD_PARM);
    Job job = {batch_forward, {T(x), T(y), [WEIGHT] = SMALL(weight), SMALL(bias),
               [RUNNING_MEAN] = SMALL(mean), SMALL(variance)}, {[3] = mean && variance}, {eps}};
    return submit_batch(handle, mode, job);
}

int miopenBatchNormalizationBackward(Handle *handle, int mode, void *alpha, void *beta,
                                     void *weight_alpha, void *weight_beta, TENSOR(x), TENSOR(dy),
                                     TENSOR(dx), const Tensor *small, void *weight, void *dweight,
                                     void *dbias, double eps, void *mean, void *rstd) {
    REQUIRE(plain(alpha, beta) && plain(weight_alpha, weight_beta), BAD_PARM);
    REQUIRE(!mode || small->type != HALF, NOT_IMPLEMENTED);
    Job job = {batch_backward, {T(x), T(dx), T(dy), SMALL(weight), SMALL(dbias), SMALL(mean),
               SMALL(rstd), [DWEIGHT] = SMALL(dweight)}, .d = {eps}};
    return submit_batch(handle, mode, job);
}

enum { PLAIN, WEIGHTED, PLAIN_ADD, WEIGHTED_ADD, PLAIN_T5, WEIGHTED_T5 };
/* After the groups: whether weights are read, and how many elements in a row share one. */
enum { READS_WEIGHTS = 3, SHARING };

static double weighting(const Job *job, int which, long i) {
    const Tensor *t = job->t + which;
    if (!job->i[READS_WEIGHTS] || !t->rank) return which == WEIGHT;
    return get(t, i / job->i[SHARING] % count(t));
}

/* T5's form is the one with no descriptor for a mean. */
static void rows_forward(Job *job) {
    const Tensor *t = job->t;
    Groups g = GROUPS(job);
    FOR(row, count(t) / g.length) {
        double mean, variance;
        moments(job, row, t[OTHER].at, &mean, &variance);
        if (!t[MEAN].rank) variance += mean * mean, mean = 0;
        double rstd = 1 / sqrt(variance + job->d[EPS]);
        if (t[MEAN].at) put(t + MEAN, row, mean);
        if (t[RSTD].at) put(t + RSTD, row, rstd);
        EACH_MEMBER(i, g, row) {
            double unit = (input(job, i, t[OTHER].at) - mean) * rstd;
            put(t + OUT, i, unit * weighting(job, WEIGHT, i) + weighting(job, BIAS, i));
        }
    }
}

static int submit_rows(Handle *handle, long length, bool weighted, long sharing, Job job) {
    REQUIRE(job.t[X].type == job.t[OUT].type && same_sizes(job.t + X, job.t + OUT), NOT_IMPLEMENTED);
    REQUIRE(job.t[X].type != DOUBLE && (!weighted || job.t[WEIGHT].at), UNKNOWN_ERROR);
    memcpy(job.i, (long[]){length, length, 1, weighted, sharing}, 5 * sizeof(long));
    return submit(handle, &job);
}

#define ROWS(other) {rows_forward, {T(x), T(y), other, T(weight), T(bias), T(mean), T(rstd)}, .d = {eps}}

int miopenLayerNormForward(Handle *handle, int mode, TENSOR(x), TENSOR(weight), TENSOR(bias),
                           float eps, int dim, TENSOR(y), TENSOR(mean), TENSOR(rstd)) {
    int rank = x_desc->rank;
    REQUIRE(dim >= 0 && dim <= rank, NOT_IMPLEMENTED);
    Job job = ROWS({});
    /* Composable Kernel's has no mode, and saves f32. */
    bool composable = dim == 1 && (rank == 2 || rank == 4) && x_desc->size[0] > 32 && x_desc->type <= FLOAT;
    if (composable) job.t[MEAN].type = job.t[RSTD].type = FLOAT;
    return submit_rows(handle, extent(x_desc, dim, rank), composable || mode != PLAIN, 1, job);
}

int miopenAddLayerNormForward(Handle *handle, int mode, TENSOR(x), TENSOR(x2), TENSOR(weight),
                              TENSOR(bias), float eps, int dim, TENSOR(y), TENSOR(mean), TENSOR(rstd)) {
    REQUIRE(dim >= 0 && dim <= x_desc->rank, NOT_IMPLEMENTED);
    return submit_rows(handle, extent(x_desc, dim, x_desc->rank), mode != PLAIN_ADD, 1, (Job)ROWS(T(x2)));
}

int miopenGroupNormForward(Handle *handle, int mode, TENSOR(x), TENSOR(weight), TENSOR(bias),
                           uint64_t groups, float eps, TENSOR(y), TENSOR(mean), TENSOR(rstd)) {
    const long *size = x_desc->size, image = extent(x_desc, 2, x_desc->rank);
    REQUIRE(x_desc->rank >= 3 && groups && size[1] % groups == 0, BAD_PARM);
    REQUIRE(size[0] * groups >= 32 && size[1] / groups < 64, NOT_IMPLEMENTED);
    return submit_rows(handle, size[1] / groups * image, mode, image, (Job)ROWS({}));
}

static long last_size(const Tensor *t) { return t->size[t->rank - 1]; }

/* MIOpen's kernel is never told of the mode without weights. */
int miopenT5LayerNormForward(Handle *handle, int mode, TENSOR(x), TENSOR(weight), float eps,
                             TENSOR(y), TENSOR(rstd)) {
    Job job = {rows_forward, {T(x), T(y), [WEIGHT] = T(weight), [RSTD] = T(rstd)}, .d = {eps}};
    return submit_rows(handle, last_size(x_desc), true, 1, job);
}

static void t5_backward(Job *job) {
    const Tensor *t = job->t, *dy = t + OTHER;
    Groups g = GROUPS(job);
    double *sums = (double *)t[DWEIGHT + 1].at;
    FOR(i, g.length) sums[i] = 0;
    FOR(row, count(t) / g.length) {
        double rstd = get(t + RSTD, row), along = 0;
        EACH_MEMBER(i, g, row) along += get(dy, i) * weighting(job, WEIGHT, i) * get(t, i) / g.length;
        EACH_MEMBER(i, g, row) {
            put(t + OUT, i, get(dy, i) * weighting(job, WEIGHT, i) * rstd - along * pow(rstd, 3) * get(t, i));
            sums[i % g.length] += get(dy, i) * get(t, i) * rstd;
        }
    }
    if (t[DWEIGHT].at) FOR(i, g.length) put(t + DWEIGHT, i, sums[i]);
}

/* MIOpen keeps partial sums there only for large tensors; the double does for all. */
int miopenGetT5LayerNormBackwardWorkspaceSize(Handle *handle, int mode, Tensor *dy, Tensor *x,
                                              Tensor *weight, Tensor *rstd, Tensor *dx, Tensor *dweight,
                                              size_t *size) {
    return *size = last_size(dy) * sizeof(double), OK;
}

int miopenT5LayerNormBackward(Handle *handle, int mode, void *workspace, size_t size, TENSOR(dy),
                              TENSOR(x), TENSOR(weight), TENSOR(rstd), TENSOR(dx), TENSOR(dweight)) {
    Job job = {t5_backward, {T(x), T(dx), T(dy), T(weight), [RSTD] = T(rstd), [DWEIGHT] = T(dweight),
               at(NULL, workspace)}};
    return submit_rows(handle, last_size(dy_desc), mode != PLAIN_T5, 1, job);
}
