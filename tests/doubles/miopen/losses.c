/* The double of MIOpen: losses. */
#include "operands.h"

typedef struct { int type, blank; bool softmax; } Ctc;

OBJECT(CTCLossDescriptor, Ctc)

int miopenSetCTCLossDescriptor(Ctc *it, int type, int blank, bool softmax) { return *it = (Ctc){type, blank, softmax}, OK; }

static double log_sum(double a, double b) { return a == -INFINITY ? b : fmax(a, b) + log1p(exp(-fabs(a - b))); }

/* The log-probability of getting to each place at each step, before that step's own class counts.
 * `way` is 1 from the start and -1 from the end. */
static void walk(long steps, long places, long classes, const int *path, double logs[][classes], int way, double to[][places]) {
    FOR(n, steps) FOR(m, places) {
        long t = way > 0 ? n : steps - 1 - n, s = way > 0 ? m : places - 1 - m;
        to[t][s] = !n && m < 2 ? 0 : -INFINITY;
        FOR(back, n ? 3 : 0) {
            long from = s - way * back;
            if (back <= m && (back < 2 || path[from] != path[s]))
                to[t][s] = log_sum(to[t][s], to[t - way][from] + logs[t - way][path[from]]);
        }
    }
}

static void ctc_loss(Job *job) {
    Tensor *x = job->t, *loss = x + 1, *dx = x + 2;
    long batch = x->size[1], classes = x->size[2], blank = job->i[0], softmax = job->i[1];
    const int *lengths = (int *)x[3].at, *counts = lengths + batch, *labels = counts + batch;
    use_up(x + 4);
    FOR(sample, batch) {
        long steps = lengths[sample], places = 2 * counts[sample] + 1;
        int path[places];
        FOR(s, places) path[s] = s % 2 ? *labels++ : blank;
        double logs[steps][classes], before[steps][places], after[steps][places];
        FOR(t, steps) {
            double total = -INFINITY;
            FOR(c, classes) total = log_sum(total, logs[t][c] = get(x, (t * batch + sample) * classes + c));
            FOR(c, classes * softmax) logs[t][c] -= total;
        }
        walk(steps, places, classes, path, logs, 1, before), walk(steps, places, classes, path, logs, -1, after);
        double all = log_sum(after[0][0] + logs[0][blank], after[0][1] + logs[0][path[1]]);
        put(loss, sample, -all);
        FOR(t, steps) FOR(c, classes) {
            double slope = 0;
            FOR(s, places) if (path[s] == c) slope -= exp(before[t][s] + after[t][s] - all);
            put(dx, (t * batch + sample) * classes + c, softmax ? exp(logs[t][c]) * (1 + slope) : slope);
        }
    }
}

#define LABELS const int *labels, const int *counts, const int *lengths

int miopenGetCTCLossWorkspaceSize(Handle *handle, const Tensor *x, const Tensor *dx, LABELS, int algorithm, const Ctc *it, size_t *bytes) {
    REQUIRE(x->rank == 3 && equal_sizes(x, dx) && !double_is_device_memory(labels), BAD_PARM);
    long batch = x->size[1], total = 0, places = 0;
    FOR(sample, batch) {
        long needed = counts[sample];
        FOR(i, counts[sample]) {
            REQUIRE(labels[total] < x->size[2], BAD_PARM);
            needed += i && labels[total] == labels[total - 1], total++;
        }
        REQUIRE(needed <= lengths[sample] && lengths[sample] <= x->size[0], BAD_PARM);
        places = fmax(places, 2 * counts[sample] + 1);
    }
    return *bytes = 4 * (4 * batch + total + count(x) + (x->size[0] + 3) * batch * places), OK;
}

int miopenCTCLoss(Handle *handle, TENSOR(x), LABELS, void *loss, TENSOR(dx), int algorithm, const Ctc *it, int *workspace, size_t bytes) {
    size_t needed;
    REQUIRE(x_desc->type == FLOAT || x_desc->type == HALF, BAD_PARM);
    REQUIRE(!miopenGetCTCLossWorkspaceSize(handle, x_desc, dx_desc, labels, counts, lengths, algorithm, it, &needed), UNNAMED_FAILURE);
    REQUIRE(double_is_device_memory(workspace), UNNAMED_FAILURE);
    long batch = x_desc->size[1], used = 2 * batch;
    FOR(sample, batch) used += counts[sample];
    /* At once, as MIOpen's hipMemcpy is: ahead of all that waits in the stream. */
    memcpy(workspace, lengths, 4 * batch), memcpy(workspace + batch, counts, 4 * batch);
    memcpy(workspace + 2 * batch, labels, 4 * (used - 2 * batch));
    Tensor lists = flat_at(INT32, used, workspace), rest = flat_at(INT32, needed / 4 - used, workspace + used);
    return JOB(ctc_loss, {T(x), flat_at(x_desc->type, batch, loss), T(dx), lists, rest}, {it->blank, it->softmax});
}

enum { EACH, SUM, MEAN };

static size_t partial_sums(long terms, int reduction) { return reduction == EACH ? 0 : 4 * (terms + (terms + 255) / 256); }

/* `y` is the first tensor of the job, and the workspace the second. */
static void combine(Job *job, long terms, double (*term)(Job *, long)) {
    long reduction = job->i[0];
    double total = 0;
    use_up(job->t + 1);
    FOR(i, terms) {
        if (reduction == EACH) put(job->t, i, term(job, i));
        else total += term(job, i);
    }
    if (reduction != EACH) put(job->t, 0, reduction == MEAN ? total / terms : total);
}

/* MIOpen's kernels see five dimensions, and only the first element along any others. */
static Tensor viewed(Tensor t) { return t.rank = t.rank < 5 ? t.rank : 5, t; }

static double soft_margin_term(Job *job, long i) { return log1p(exp(-get(job->t + 2, i) * get(job->t + 3, i))); }
static void soft_margin(Job *job) { combine(job, count(job->t + 2), soft_margin_term); }

static bool matching(const Tensor *a, const Tensor *b) { return a->type == b->type && equal_sizes(a, b); }

int miopenGetSoftMarginLossForwardWorkspaceSize(Handle *handle, const Tensor *x, const Tensor *target, const Tensor *y,
                                                int reduction, size_t *bytes) {
    REQUIRE(matching(x, target) && x->type == y->type && (reduction == EACH ? equal_sizes(x, y) : count(y) == 1), BAD_PARM);
    return *bytes = up_to_f32(x) ? partial_sums(count(x), reduction) : NO_KERNEL, OK;
}

int miopenSoftMarginLossForward(Handle *handle, TENSOR(x), TENSOR(target), TENSOR(y), int reduction, void *workspace, size_t bytes) {
    size_t needed;
    REQUIRE(!miopenGetSoftMarginLossForwardWorkspaceSize(handle, x_desc, target_desc, y_desc, reduction, &needed), BAD_PARM);
    REQUIRE(needed != NO_KERNEL, NOT_IMPLEMENTED);
    REQUIRE(bytes >= needed, UNNAMED_FAILURE);
    return JOB(soft_margin, {viewed(T(y)), flat_at(INT8, needed, workspace), viewed(T(x)), viewed(T(target))}, {reduction});
}

static void soft_margin_gradient(Job *job) {
    Tensor *x = job->t, *target = x + 1, *dy = x + 2, *dx = x + 3;
    FOR(i, count(x)) put(dx, i, -get(target, i) * get(dy, i) / (1 + exp(get(x, i) * get(target, i))) / job->d[0]);
}

int miopenSoftMarginLossBackward(Handle *handle, TENSOR(x), TENSOR(target), TENSOR(dy), TENSOR(dx), int reduction) {
    REQUIRE(matching(x_desc, target_desc) && matching(x_desc, dy_desc) && matching(x_desc, dx_desc), BAD_PARM);
    REQUIRE(up_to_f32(x_desc), NOT_IMPLEMENTED);
    return JOB(soft_margin_gradient, {viewed(T(x)), viewed(T(target)), viewed(T(dy)), viewed(T(dx))},
               .d = {reduction == MEAN ? count(x_desc) : 1});
}

static double multi_margin_term(Job *job, long sample) {
    Tensor *x = job->t + 2, *target = x + 1, *weight = x + 2;
    long classes = x->size[1], own = get(target, sample);
    REQUIRE(own >= 0 && own < classes, NAN);
    double total = 0, bar = get(x, sample * classes + own) - job->d[0];
    FOR(c, classes) if (c != own) total += pow(fmax(0, get(x, sample * classes + c) - bar), job->i[1]);
    return total * get(weight, own) / classes;
}

static void multi_margin(Job *job) { combine(job, job->t[2].size[0], multi_margin_term); }

static bool is_vector(const Tensor *t, int type, long length) { return t->type == type && t->rank == 1 && t->size[0] == length; }

int miopenGetMultiMarginLossForwardWorkspaceSize(Handle *handle, const Tensor *x, const Tensor *target, const Tensor *weight,
                                                 const Tensor *y, long p, float margin, int reduction, size_t *bytes) {
    long batch = x->size[0], classes = x->size[1];
    REQUIRE(x->rank == 2 && is_vector(target, INT64, batch) && is_vector(weight, x->type, classes), BAD_PARM);
    REQUIRE(is_vector(y, x->type, reduction == EACH ? batch : 1) && (p == 1 || p == 2), BAD_PARM);
    bool dense = row_major(x) && row_major(target) && row_major(weight) && row_major(y);
    long most = x->type == FLOAT ? (dense ? 33 : 31) : x->type == HALF ? (dense ? 43 : 38) : (dense ? 44 : 40);
    return *bytes = up_to_f32(x) && classes <= most ? partial_sums(batch, reduction) : NO_KERNEL, OK;
}

int miopenMultiMarginLossForward(Handle *handle, TENSOR(x), TENSOR(target), TENSOR(weight), TENSOR(y), long p, float margin,
                                 int reduction, void *workspace, size_t bytes) {
    size_t needed;
    REQUIRE(!miopenGetMultiMarginLossForwardWorkspaceSize(handle, x_desc, target_desc, weight_desc, y_desc, p, margin, reduction, &needed), BAD_PARM);
    REQUIRE(needed != NO_KERNEL, NOT_IMPLEMENTED);
    REQUIRE(bytes >= needed, UNNAMED_FAILURE);
    return JOB(multi_margin, {T(y), flat_at(INT8, needed, workspace), T(x), T(target), T(weight)}, {reduction, p}, {margin});
}
