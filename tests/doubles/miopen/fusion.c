/* The double of MIOpen: fusion plans, and the one call that also adds a tensor. */
#include "state.h"

enum { X, W, Y, BIAS, SCALE, SHIFT, MEAN, VARIANCE, Z };
enum { CONV_STEP = 1, BIAS_STEP, NORM_STEP, ACTIVATION_STEP };
typedef struct { Job job; int last, steps; bool compiled; } Plan;
typedef struct { const void *at[Z]; double eps; Activation activation; int steps; } Arguments;

double activate(Activation a, double x) {
    switch (a.mode) {
    case 0: return x;
    case 1: return 1 / (1 + exp(-x));
    case 2: return a.beta * tanh(a.alpha * x);
    case 3: return x < 0 ? 0 : x;
    case 4: return fmax(x, 0) + log1p(exp(-fabs(x)));
    case 5: return fabs(x);
    case 6: return a.alpha + a.beta * x <= 0 ? 0 : pow(a.alpha + a.beta * x, a.gamma);
    case 7: return fmin(a.alpha, fmax(x, 0));
    case 8: return x > 0 ? x : a.alpha * x;
    default: return x > 0 ? x : a.alpha * expm1(x);
    }
}

OBJECT(ActivationDescriptor, Activation)
OBJECT(OperatorArgs, Arguments)

int miopenSetActivationDescriptor(Activation *a, int mode, double alpha, double beta, double gamma) {
    return *a = (Activation){mode, alpha, beta, gamma}, OK;
}

static void run_chain(Job *job) {
    Tensor *t = job->t;
    double *sums = convolve(&job->conv, t + X, t + W, t + Y);
#define OF(name) get(t + name, broadcast(t + name, t + Y, p))
    FOR(p, count(t + Y)) {
        double v = sums[p] + (t[BIAS].at ? OF(BIAS) : 0);
        if (t[SCALE].at) v = OF(SCALE) * (v - OF(MEAN)) / sqrt(OF(VARIANCE) + job->d[0]) + OF(SHIFT);
        if (t[Z].at) v += job->d[1] * OF(Z);
        put(t + Y, p, activate(job->activation, v));
    }
    free(sums);
}

int miopenCreateFusionPlan(Plan **plan, int direction, const Tensor *x) {
    REQUIRE(direction == 0, BAD_PARM);
    *plan = calloc(1, sizeof **plan);
    return (*plan)->job = (Job){run_chain, {*x}, .time_us = 150}, OK;
}

int miopenDestroyFusionPlan(Plan *plan) { return free(plan), OK; }

/* A step's handle is its kind. Steps must come in the one order that has kernels. */
static int add(Plan *plan, intptr_t *step, int kind) {
    REQUIRE(kind > plan->last, UNSUPPORTED_OP);
    return plan->steps |= 1 << kind, *step = plan->last = kind, OK;
}

int miopenCreateOpConvForward(Plan *plan, intptr_t *step, const Conv *conv, const Tensor *w) {
    return plan->job.conv = *conv, plan->job.t[W] = *w, add(plan, step, CONV_STEP);
}

int miopenCreateOpBiasForward(Plan *plan, intptr_t *step, const Tensor *bias) {
    return plan->job.t[BIAS] = *bias, add(plan, step, BIAS_STEP);
}

int miopenCreateOpBatchNormInference(Plan *plan, intptr_t *step, int spatial, const Tensor *each) {
    REQUIRE(spatial == (extent(each, 2, each->rank) == 1), BAD_PARM);
    FOR(i, 4) plan->job.t[SCALE + i] = *each;
    return add(plan, step, NORM_STEP);
}

int miopenCreateOpActivationForward(Plan *plan, intptr_t *step, int mode) {
    return plan->job.activation.mode = mode, add(plan, step, ACTIVATION_STEP);
}

int miopenCompileFusionPlan(Handle *handle, Plan *plan) {
    REQUIRE(plan->job.conv.rank == 2 && plan->job.t[X].type <= FLOAT, UNSUPPORTED_OP);
    return plan->compiled = true, OK;
}

#define SETTER(Name, ...) \
    int miopenSetOpArgs##Name(Arguments *a, intptr_t step, void *alpha, void *beta, __VA_ARGS__)
#define SET(kind) (step == kind && plain(alpha, beta) ? a->steps |= 1 << kind, OK : BAD_PARM)

SETTER(ConvForward, void *w) { return a->at[W] = w, SET(CONV_STEP); }
SETTER(BiasForward, void *bias) { return a->at[BIAS] = bias, SET(BIAS_STEP); }

SETTER(BatchNormInference, void *scale, void *shift, void *mean, void *variance, double eps) {
    a->at[SCALE] = scale, a->at[SHIFT] = shift, a->at[MEAN] = mean, a->at[VARIANCE] = variance;
    return a->eps = eps, SET(NORM_STEP);
}

SETTER(ActivForward, double first, double second, double third) {
    return a->activation = (Activation){0, first, second, third}, SET(ACTIVATION_STEP);
}

int miopenExecuteFusionPlan(Handle *handle, const Plan *plan, TENSOR(x), TENSOR(y), Arguments *a) {
    Job job = plan->job;
    REQUIRE(plan->compiled && a->steps == plan->steps, INTERNAL_ERROR);
    REQUIRE(conv_fits(&job.conv, x_desc, job.t + W, y_desc), BAD_PARM);
    FOR(i, Z) job.t[i].at = (char *)a->at[i];
    job.t[X] = T(x), job.t[Y] = T(y), job.d[0] = a->eps;
    job.activation = a->activation, job.activation.mode = plan->job.activation.mode;
    return submit(handle, &job);
}

int miopenConvolutionBiasActivationForward(Handle *handle, const float *alpha, TENSOR(x), TENSOR(w),
                                           const Conv *conv, int algorithm, void *workspace,
                                           size_t bytes, const float *factor, TENSOR(z),
                                           TENSOR(bias), const Activation *a, TENSOR(y)) {
    REQUIRE(a->mode == 3, NOT_IMPLEMENTED);
    REQUIRE(*alpha == 1 && !workspace && !bytes && conv_fits(conv, x_desc, w_desc, y_desc), BAD_PARM);
    return JOB(run_chain, {T(x), T(w), T(y), T(bias), [Z] = T(z)}, .d = {0, *factor},
               .activation = *a, .conv = *conv);
}
