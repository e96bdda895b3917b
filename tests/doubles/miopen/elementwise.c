/* The double of MIOpen: activations, tensor ops, dropout, PReLU and rotary embedding. */
#include "state.h"

static void activation(Job *job) {
    FOR(i, count(job->t)) put(job->t + 1, i, activate(job->activation, get(job->t, i)));
}

static double gradient(Activation a, double x, double y, double dy) {
    switch (a.mode) {
    case 0: return dy;
    case 1: return dy * y * (1 - y);
    case 2: return a.beta ? dy * a.alpha * (a.beta - y * y / a.beta) : 0;
    case 3: return dy * (x > 0);
    case 4: return dy / (1 + exp(-x));
    case 5: return x > 0 ? dy : -dy;
    /* MIOpen's kernel and its driver's reference both leave dy out. */
    case 6: return a.alpha + a.beta * x > 0 ? a.beta * a.gamma * y / (a.alpha + a.beta * x) : 0;
    case 7: return dy * (x > 0 && x <= a.alpha);
    case 8: return dy * (x > 0 ? 1 : a.alpha);
    default: return dy * (x > 0 ? 1 : y + a.alpha);
    }
}

static void activation_backward(Job *job) {
    const Tensor *x = job->t, *y = x + 1, *dy = x + 2, *dx = x + 3;
    FOR(i, count(x)) put(dx, i, gradient(job->activation, get(x, i), get(y, i), get(dy, i)));
}

static int activation_status(const void *alpha, const void *beta, const Tensor *x, const Tensor *y) {
    REQUIRE(x->type != BFLOAT16 && count(x) == count(y), NOT_IMPLEMENTED);
    REQUIRE(plain(alpha, beta), UNKNOWN_ERROR);
    return x->type == FLOAT || x->type == HALF ? OK : INTERNAL_ERROR;
}

int miopenActivationForward(Handle *handle, const Activation *a, const void *alpha, TENSOR(x),
                            const void *beta, TENSOR(y)) {
    return activation_status(alpha, beta, x_desc, y_desc) ?: JOB(activation, {T(x), T(y)}, .activation = *a);
}

int miopenActivationBackward(Handle *handle, const Activation *a, const void *alpha, TENSOR(y),
                             TENSOR(dy), TENSOR(x), const void *beta, TENSOR(dx)) {
    return activation_status(alpha, beta, x_desc, y_desc)
        ?: JOB(activation_backward, {T(x), T(y), T(dy), T(dx)}, .activation = *a);
}

static void combine(Job *job) {
    const Tensor *a = job->t, *b = a + 1, *c = a + 2;
    FOR(i, count(c)) {
        double p = job->d[0] * get(a, i), q = job->d[1] * get(b, broadcast(b, c, i));
        double results[] = {p + q, p * q, fmin(p, q), fmax(p, q)};
        put(c, i, results[job->i[0]] + (job->d[2] ? job->d[2] * get(c, i) : 0));
    }
}

int miopenOpTensor(Handle *handle, int mode, const float *alpha1, TENSOR(a), const float *alpha2,
                   TENSOR(b), const float *beta, TENSOR(c)) {
    REQUIRE(count(a_desc) == count(c_desc) && b_desc->type == c_desc->type, UNKNOWN_ERROR);
    REQUIRE(c_desc->rank <= 5 && b_desc->rank == c_desc->rank && c_desc->type != BFLOAT16, UNKNOWN_ERROR);
    FOR(i, c_desc->rank) REQUIRE(b_desc->size[i] == 1 || b_desc->size[i] == c_desc->size[i], UNKNOWN_ERROR);
    return JOB(combine, {T(a), T(b), T(c)}, {mode}, {*alpha1, *alpha2, *beta});
}

static void set(Job *job) { FOR(i, count(job->t)) put(job->t, i, job->d[0]); }
static void scale(Job *job) { FOR(i, count(job->t)) put(job->t, i, job->d[0] * get(job->t, i)); }

/* Both read their number in the tensor's type. */
int miopenSetTensor(Handle *handle, TENSOR(y), const void *value) {
    Tensor number = at(y_desc, value);
    return JOB(set, {T(y)}, .d = {get(&number, 0)});
}

int miopenScaleTensor(Handle *handle, TENSOR(y), const void *value) {
    Tensor number = at(y_desc, value);
    REQUIRE(number.type != BFLOAT16 && number.type != INT8, BAD_PARM);
    return JOB(scale, {T(y)}, .d = {get(&number, 0)});
}

typedef struct { float rate; void *states; bool use_mask; } Dropout;
enum { STATES_BYTES = 48 * 256 };

OBJECT(DropoutDescriptor, Dropout)

int miopenDropoutGetStatesSize(Handle *handle, size_t *size) { return *size = STATES_BYTES, OK; }

static void seed_states(Job *job) { memset(job->t->at, job->i[1], job->i[0]); }

int miopenSetDropoutDescriptor(Dropout *d, Handle *handle, float rate, void *states, size_t size,
                               unsigned long long seed, bool use_mask, bool evolve, int generator) {
    *d = (Dropout){rate, states, use_mask};
    return JOB(seed_states, {at(NULL, states)}, {size, seed});
}

static void drop(Job *job) {
    const Tensor *x = job->t, *y = x + 1;
    char *mask = job->t[2].at;
    unsigned state = *(unsigned *)job->t[3].at;
    FOR(i, count(x)) {
        bool kept = job->i[0] ? mask[i] : rand_r(&state) > job->d[0] * RAND_MAX;
        if (!job->i[0] && mask) mask[i] = kept;
        put(y, i, kept ? get(x, i) / (1 - job->d[0]) : 0);
    }
}

static int submit_dropout(Handle *handle, const Dropout *d, bool reads_mask, const Tensor *noise,
                          Tensor x, Tensor y, void *mask, size_t size) {
    REQUIRE(x.rank <= 5 && same_sizes(&x, &y) && same_sizes(&x, noise) && x.type == y.type, UNKNOWN_ERROR);
    REQUIRE(d->states && (mask ? size >= count(&x) : !d->use_mask), UNKNOWN_ERROR);
    int type = x.type == HALF ? HALF : FLOAT;
    return JOB(drop, {read_as(type, x), read_as(type, y), at(NULL, mask), at(NULL, d->states)},
               {reads_mask}, {d->rate});
}

int miopenDropoutForward(Handle *handle, const Dropout *d, const Tensor *noise, TENSOR(x), TENSOR(y),
                         void *mask, size_t size) {
    return submit_dropout(handle, d, d->use_mask, noise, T(x), T(y), mask, size);
}

int miopenDropoutBackward(Handle *handle, const Dropout *d, const Tensor *noise, TENSOR(dy),
                          TENSOR(dx), void *mask, size_t size) {
    return submit_dropout(handle, d, mask, noise, T(dy), T(dx), mask, size);
}

int miopenGetPReLUBackwardWorkspaceSize(Handle *handle, const Tensor *x, const Tensor *weight, size_t *size) {
    return *size = count(x) * sizeof(float), OK;
}

static void prelu_backward(Job *job) {
    const Tensor *x = job->t, *weight = x + 1, *dy = x + 2, *dx = x + 3, *dweight = x + 4;
    float *terms = (float *)job->t[5].at;
    long image = extent(x, 2, x->rank), weights = count(weight);
    FOR(i, count(x)) {
        bool above = get(x, i) > 0;
        put(dx, i, get(dy, i) * (above ? 1 : get(weight, i / image % weights)));
        terms[i] = above ? 0 : get(x, i) * get(dy, i);
    }
    FOR(w, weights) {
        double sum = 0;
        FOR(i, count(x)) sum += i / image % weights == w ? terms[i] : 0;
        put(dweight, w, sum);
    }
}

int miopenPReLUBackward(Handle *handle, void *workspace, size_t size, TENSOR(x), TENSOR(weight),
                        TENSOR(dy), TENSOR(dx), TENSOR(dweight)) {
    long weights = count(weight_desc);
    REQUIRE(same_sizes(x_desc, dy_desc) && same_sizes(weight_desc, dweight_desc), BAD_PARM);
    REQUIRE(weight_desc->rank == 1 && weight_desc->type == x_desc->type, BAD_PARM);
    REQUIRE(weights == 1 || (x_desc->rank > 1 && weights == x_desc->size[1]), BAD_PARM);
    /* MIOpen's kernel sees only the first five sizes. */
    Tensor seen = T(x);
    seen.rank = fmin(seen.rank, 5);
    return JOB(prelu_backward, {seen, T(weight), T(dy), T(dx), T(dweight), at(NULL, workspace)});
}

static void rotate(Job *job) {
    const Tensor *x = job->t, *cosines = x + 1, *sines = x + 2, *y = x + 3;
    long backward = job->i[0];
    FOR(i, count(x)) {
        long angle = i % count(cosines);
        double partner = get(x, i ^ 1) * (i % 2 == backward ? -1 : 1);
        put(y, i, get(x, i) * get(cosines, angle) + partner * get(sines, angle ^ backward));
    }
}

static int submit_rope(Handle *handle, Job job) {
    REQUIRE(same_sizes(job.t, job.t + 3) && same_sizes(job.t + 1, job.t + 2), BAD_PARM);
    REQUIRE(job.t[0].type == job.t[3].type, NOT_IMPLEMENTED);
    REQUIRE(job.t[0].type != DOUBLE, UNKNOWN_ERROR);
    return submit(handle, &job);
}

int miopenRoPEForward(Handle *handle, TENSOR(x), TENSOR(cosines), TENSOR(sines), TENSOR(y)) {
    return submit_rope(handle, (Job){rotate, {T(x), T(cosines), T(sines), T(y)}, {false}});
}

int miopenRoPEBackward(Handle *handle, TENSOR(dy), TENSOR(cosines), TENSOR(sines), TENSOR(dx)) {
    return submit_rope(handle, (Job){rotate, {T(dy), T(cosines), T(sines), T(dx)}, {true}});
}
