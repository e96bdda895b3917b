/* The double of MIOpen: optimisers. */
#include "operands.h"

enum { PARAM, FIRST, SECOND, LARGEST, GRAD, SCALE, FOUND_INF, STEP_IN, STEP_OUT, PARAM_OUT, FIRST_OUT, SECOND_OUT };
enum { LR, BETA1, BETA2, DECAY, EPS, STEP_SIZE };
enum { STEP, TRANSFORMERS, CORRECT_BIAS, AMSGRAD, MAXIMIZE, DECOUPLED };

static void take_step(Job *job) {
    Tensor *t = job->t;
    double *d = job->d;
    long *is = job->i, step = t[STEP_IN].at ? *(int *)t[STEP_IN].at + 1 : is[STEP];
    bool skipped = t[FOUND_INF].at && *t[FOUND_INF].at;
    double scale = t[SCALE].at ? *(int32_t *)t[SCALE].at : 1;
    double early1 = is[CORRECT_BIAS] ? 1 - pow(d[BETA1], step) : 1;
    double early2 = is[CORRECT_BIAS] ? sqrt(1 - pow(d[BETA2], step)) : 1;
    FOR(i, count(t + PARAM)) {
        double param = get(t + PARAM, i), first = get(t + FIRST, i), second = get(t + SECOND, i);
        if (!skipped) {
            double grad = get(t + GRAD, i) / (is[MAXIMIZE] ? -scale : scale);
            if (is[DECOUPLED]) param *= 1 - d[LR] * d[DECAY];
            else if (!is[TRANSFORMERS]) grad += d[DECAY] * param;
            first += (grad - first) * (1 - d[BETA1]);
            second += (grad * grad - second) * (1 - d[BETA2]);
            double divisor = is[AMSGRAD] ? fmax(second, get(t + LARGEST, i)) : second;
            if (is[AMSGRAD]) put(t + LARGEST, i, divisor);
            if (is[TRANSFORMERS]) {
                double size = d[STEP_SIZE] < 0 ? d[LR] * early2 / early1 : d[STEP_SIZE];
                param = (param - size * first / (sqrt(divisor) + d[EPS])) * (1 - d[LR] * d[DECAY]);
            } else {
                param -= d[LR] / early1 * first / (sqrt(divisor) / early2 + d[EPS]);
            }
        }
        put(t + PARAM_OUT, i, param), put(t + FIRST_OUT, i, first), put(t + SECOND_OUT, i, second);
    }
    if (t[STEP_IN].at) *(int *)t[STEP_OUT].at = step - skipped;
}

static int submit_step(Handle *handle, Job *job) {
    Tensor *t = job->t;
    bool amp = t[SCALE].rank || t[FOUND_INF].rank;
    REQUIRE(t[PARAM].type != BFLOAT16 && t[GRAD].type != BFLOAT16, BAD_PARM);
    int used[] = {PARAM, FIRST, SECOND, GRAD, PARAM_OUT, FIRST_OUT, SECOND_OUT, LARGEST};
    FOR(i, 7 + job->i[AMSGRAD]) {
        Tensor *each = t + used[i];
        REQUIRE(each->rank && count(each) == count(t + PARAM), BAD_PARM);
        REQUIRE(each->type == t[PARAM].type || (amp && used[i] == GRAD), BAD_PARM);
        REQUIRE(row_major(each), NOT_IMPLEMENTED);
    }
    return submit(handle, job);
}

#define SETTINGS unsigned number, float lr, float beta1, float beta2, float decay, float eps

int miopenFusedAdam(Handle *handle, TENSOR(param), TENSOR(grad), TENSOR(first), TENSOR(second), TENSOR(largest),
                    TENSOR(step), SETTINGS, bool amsgrad, bool maximize, bool decoupled, TENSOR(scale), TENSOR(found_inf)) {
    return submit_step(handle, &(Job){take_step,
        {T(param), T(first), T(second), T(largest), T(grad), T(scale), T(found_inf), T(step), T(step), T(param), T(first), T(second)},
        {number, false, true, amsgrad, maximize, decoupled}, {lr, beta1, beta2, decay, eps}});
}

int miopenTransformersAdamWWithOutput(Handle *handle, TENSOR(param), TENSOR(param_out), TENSOR(halved), TENSOR(grad),
                                      TENSOR(first), TENSOR(first_out), TENSOR(second), TENSOR(second_out),
                                      TENSOR(step), TENSOR(step_out), SETTINGS, float step_size, bool correct_bias,
                                      TENSOR(scale), TENSOR(found_inf)) {
    REQUIRE(!halved, NOT_IMPLEMENTED); /* MIOpen would write a copy in f16 there. */
    return submit_step(handle, &(Job){take_step,
        {T(param), T(first), T(second), {0}, T(grad), T(scale), T(found_inf), T(step), T(step_out), T(param_out), T(first_out), T(second_out)},
        {number, true, correct_bias}, {lr, beta1, beta2, decay, eps, step_size}});
}
