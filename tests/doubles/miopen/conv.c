/* The double of MIOpen: convolution and its solvers. */
#include <stdio.h>

#include "state.h"

typedef enum { SOUND, DROPS_LAST_CHANNEL, WRITES_PAST_WORKSPACE } Fault;
typedef struct { float time; size_t workspace; uint64_t id; int algorithm; } Listed;
typedef struct {
    uint64_t id[3];
    const char *name[3];
    int algorithm;
    double time_us;
    size_t workspace;
    bool dynamic, only_1x1;
    Fault fault;
} Solver;

/* Without a find-db, immediate mode knows only the dynamic ones. Each faulty one would win. */
#define BY_DIRECTION(before, after) {before "Fwd" after, before "Bwd" after, before "Wrw" after}
#define ALWAYS(x) {x, x, x}
static const Solver SOLVERS[] = {
    {{91, 97, 102}, {"GemmFwdRest", "GemmBwdRest", "GemmWrwUniversal"}, 0, 400, 4096, true},
    {{85, 86, 87}, BY_DIRECTION("ConvDirectNaiveConv", ""), 1, 900, .dynamic = true},
    {{2, 2, 17}, {"ConvAsm1x1U", "ConvAsm1x1U", "ConvAsmBwdWrW1x1"}, 1, 100, .only_1x1 = true},
    {{107, 108, 110}, BY_DIRECTION("ConvAsmImplicitGemmGTCDynamic", "XdlopsNHWC"), 5, 200, 512},
    {ALWAYS(900), ALWAYS("ConvOfALaterRelease"), 5, 300},
    {ALWAYS(84), ALWAYS("ConvBinWinogradRxSf2x3g1"), 3, 50, .fault = DROPS_LAST_CHANNEL},
    {ALWAYS(34), ALWAYS("fft"), 2, 50, 256, .fault = WRITES_PAST_WORKSPACE},
};
#define EACH(s) for (const Solver *s = SOLVERS; s < (&SOLVERS)[1]; s++)

OBJECT(ConvolutionDescriptor, Conv)

int miopenInitConvolutionNdDescriptor(Conv *conv, int rank, const int *pad, const int *stride,
                                      const int *dilation, int mode) {
    REQUIRE((rank == 2 || rank == 3) && mode <= 1, BAD_PARM);
    *conv = (Conv){rank, .transposed = mode, .groups = 1};
    conv->tf32 = double_has("miopen3.6") && getenv("MIOPEN_TF32_OVERRIDE");
    FOR(i, rank) conv->pad[i] = pad[i], conv->stride[i] = stride[i], conv->dilation[i] = dilation[i];
    return OK;
}

int miopenSetConvolutionGroupCount(Conv *conv, int groups) { return conv->groups = groups, OK; }

/* Only the math type, which came after ROCm 7.2. 0 allows TF32. */
int miopenSetConvolutionAttribute(Conv *conv, int attribute, int value) {
    REQUIRE(attribute == 3 && double_has("miopen3.6") && (value | 1) == 1, BAD_PARM);
    return conv->tf32 = !value, OK;
}

int miopenSetTransposeConvNdOutputPadding(Conv *conv, int rank, const int *more) {
    REQUIRE(rank == conv->rank, BAD_PARM);
    return memcpy(conv->more, more, rank * sizeof *more), OK;
}

bool conv_fits(const Conv *c, const Tensor *x, const Tensor *w, const Tensor *y) {
    const Tensor *image = c->transposed ? y : x, *places = c->transposed ? x : y;
    bool fits = x->rank == c->rank + 2 && w->rank == x->rank && y->rank == x->rank &&
                x->size[0] == y->size[0] && places->size[1] == w->size[0] &&
                image->size[1] == w->size[1] * c->groups && x->type == w->type;
    FOR(i, c->rank) {
        long free = image->size[i + 2] + 2 * c->pad[i] - (w->size[i + 2] - 1) * c->dilation[i] - 1;
        long steps = places->size[i + 2] - 1;
        fits &= c->transposed ? free == steps * c->stride[i] + c->more[i] : free / c->stride[i] == steps;
    }
    return fits;
}

/* One walk over all products serves each direction: `t` is x, w and y, and `result` one of them. */
static double *products(const Conv *c, const Tensor *t[3], int result, Fault fault) {
    int image_at = c->transposed ? 2 : 0, places_at = 2 - image_at;
    const Tensor *image = t[image_at], *w = t[1], *places = t[places_at];
    double *sums = calloc(count(t[result]), sizeof *sums);
    long taps = extent(w, 2, w->rank), plane = extent(places, 2, w->rank), channels = w->size[1];
    FOR(p, count(places)) FOR(channel, channels - (fault == DROPS_LAST_CHANNEL)) FOR(tap, taps) {
        long k = p / plane % w->size[0], group = k / (w->size[0] / c->groups), where[3];
        long position = p / plane / w->size[0] * image->size[1] + group * channels + channel;
        bool inside = true;
        for (int i = 2; i < w->rank; i++) {
            long index = p / extent(places, i + 1, w->rank) % places->size[i] * c->stride[i - 2] +
                         tap / extent(w, i + 1, w->rank) % w->size[i] * c->dilation[i - 2] -
                         c->pad[i - 2];
            inside &= index >= 0 && index < image->size[i];
            position = position * image->size[i] + index;
        }
        where[image_at] = position, where[1] = (k * channels + channel) * taps + tap;
        where[places_at] = p;
        int a = (result + 1) % 3, b = (result + 2) % 3;
        if (inside) sums[where[result]] += get(t[a], where[a]) * get(t[b], where[b]);
    }
    return sums;
}

double *convolve(const Conv *c, const Tensor *x, const Tensor *w, const Tensor *y) {
    return products(c, (const Tensor *[]){x, w, y}, 2, SOUND);
}

static void run_solver(Job *job) {
    const Tensor *t[] = {job->t, job->t + 1, job->t + 2};
    int result = (job->i[0] + 2) % 3;
    double *sums = products(&job->conv, t, result, job->i[1]);
    FOR(p, count(t[result])) put(t[result], p, sums[p]);
    free(sums);
    if (job->i[2]) memset(job->t[3].at, 0, job->i[2] + (job->i[1] == WRITES_PAST_WORKSPACE));
}

static bool applies(const Solver *s, const Problem *p) {
    return (!s->fault || double_has("planted")) && (p->x.type != DOUBLE || s == SOLVERS) &&
           (!s->only_1x1 || extent(&p->w, 2, p->w.rank) == 1);
}

static bool compiles(const Solver *s) {
    return !(double_has("no_assembly") && strstr(s->name[FORWARD], "Asm"));
}

static int by_time(const void *a, const void *b) {
    return ((const Listed *)a)->time > ((const Listed *)b)->time ? 1 : -1;
}

static int list(const Problem *p, size_t most, size_t *got, Listed *out) {
    REQUIRE(conv_fits(&p->conv, &p->x, &p->w, &p->y), BAD_PARM);
    Listed all[sizeof SOLVERS / sizeof *SOLVERS];
    size_t n = 0;
    char record[RECORD_BYTES];
    bool known = read_record(p, record);
    EACH(s) {
        int way = plain_direction(p);
        double time = known ? recorded_time(record, s->name[way]) : s->dynamic * s->time_us / 1000;
        if (applies(s, p) && time) all[n++] = (Listed){time, s->workspace, s->id[way], s->algorithm};
    }
    REQUIRE(n, NOT_IMPLEMENTED);
    qsort(all, n, sizeof *all, by_time);
    *got = n < most ? n : most;
    if (out) memcpy(out, all, *got * sizeof *all);
    return OK;
}

/* MIOpen does not ask if the solver applies; here that is an error, so that it shows. */
static const Solver *solver(const Problem *p, uint64_t id) {
    EACH(s) if (s->id[plain_direction(p)] == id && applies(s, p)) return s;
    return NULL;
}

static int immediate(Handle *handle, const Problem *p, void *workspace, size_t bytes, uint64_t id) {
    const Solver *s = solver(p, id);
    REQUIRE(s && !workspace == !bytes && bytes >= s->workspace, INTERNAL_ERROR);
    REQUIRE(p->x.type != DOUBLE, UNKNOWN_ERROR); /* Its GEMM solvers are listed, and then fail. */
    REQUIRE(p->x.at && p->w.at && p->y.at && conv_fits(&p->conv, &p->x, &p->w, &p->y), BAD_PARM);
    return JOB(run_solver, {p->x, p->w, p->y, at(NULL, workspace)},
               {p->direction, s->fault, s->workspace}, .time_us = s->time_us, .conv = p->conv);
}

/* Each direction takes x, w and y in an order of its own. */
#define DESCRIBED(a, b, c) Handle *handle, const Tensor *a, const Tensor *b, const Conv *conv, const Tensor *c
#define DIRECTION(Name, direction, a, b, c)                                                        \
    int miopenConvolution##Name##GetSolutionCount(DESCRIBED(a, b, c), size_t *got) {               \
        return list(&(Problem){*conv, direction, *x, *w, *y}, SIZE_MAX, got, NULL);                \
    }                                                                                              \
    int miopenConvolution##Name##GetSolution(DESCRIBED(a, b, c), size_t most, size_t *got,         \
                                             Listed *out) {                                        \
        return list(&(Problem){*conv, direction, *x, *w, *y}, most, got, out);                     \
    }                                                                                              \
    int miopenConvolution##Name##GetSolutionWorkspaceSize(DESCRIBED(a, b, c), uint64_t id,         \
                                                          size_t *bytes) {                         \
        const Solver *s = solver(&(Problem){*conv, direction, *x, *w, *y}, id);                    \
        return s ? *bytes = s->workspace, OK : INTERNAL_ERROR;                                     \
    }                                                                                              \
    int miopenConvolution##Name##CompileSolution(DESCRIBED(a, b, c), uint64_t id) {                \
        const Solver *s = solver(&(Problem){*conv, direction, *x, *w, *y}, id);                    \
        return !s ? INTERNAL_ERROR : compiles(s) ? OK : UNKNOWN_ERROR;                             \
    }                                                                                              \
    int miopenConvolution##Name##Immediate(Handle *handle, TENSOR(a), TENSOR(b), const Conv *conv, \
                                           TENSOR(c), void *workspace, size_t bytes, uint64_t id) { \
        return immediate(handle, &(Problem){*conv, direction, T(x), T(w), T(y)}, workspace, bytes, id); \
    }
DIRECTION(Forward, FORWARD, w, x, y)
DIRECTION(BackwardData, BACKWARD_DATA, y, w, x)
DIRECTION(BackwardWeights, BACKWARD_WEIGHTS, y, x, w)

int miopenCreateConvProblem(Problem **p, const Conv *conv, int direction) {
    *p = malloc(sizeof **p);
    return **p = (Problem){*conv, direction}, OK;
}

int miopenDestroyProblem(Problem *p) { return free(p), OK; }

int miopenSetProblemTensorDescriptor(Problem *p, int id, const Tensor *t) {
    REQUIRE(id >= 1 && id <= 3, BAD_PARM);
    return *(id == 1 ? &p->x : id == 2 ? &p->w : &p->y) = *t, OK;
}

/* It returns the best of each algorithm. Only the normal mode leaves a full record. */
int miopenFindSolutions(Handle *handle, const Problem *p, void *options, uint64_t **found,
                        size_t *got, size_t most) {
    const char *mode = getenv("MIOPEN_FIND_MODE");
    char record[RECORD_BYTES] = "";
    /* It compiles all before it runs any. */
    EACH(s) REQUIRE(!applies(s, p) || compiles(s), UNKNOWN_ERROR);
    EACH(s) if (applies(s, p))
        sprintf(record + strlen(record), ";%s:%g,%zu,algorithm", s->name[plain_direction(p)],
                s->time_us / 1000, s->workspace);
    if (*record && mode && !strcmp(mode, "NORMAL")) REQUIRE(write_record(p, record + 1), INTERNAL_ERROR);
    Listed all[sizeof SOLVERS / sizeof *SOLVERS];
    size_t n;
    int status = list(p, SIZE_MAX, &n, all), seen = 0;
    REQUIRE(!status, status);
    *got = 0;
    FOR(i, n) if (*got < most && !(seen >> all[i].algorithm & 1)) {
        seen |= 1 << all[i].algorithm;
        *(found[(*got)++] = malloc(sizeof **found)) = all[i].id;
    }
    return OK;
}

int miopenGetSolutionSolverId(const uint64_t *found, uint64_t *id) { return *id = *found, OK; }
int miopenDestroySolution(uint64_t *found) { return free(found), OK; }

static void add_bias(Job *job) {
    Tensor *bias = job->t, *y = bias + 1;
    FOR(p, count(y)) put(y, p, get(y, p) + get(bias, broadcast(bias, y, p)));
}

int miopenConvolutionForwardBias(Handle *handle, void *alpha, TENSOR(bias), void *beta, TENSOR(y)) {
    REQUIRE(plain(alpha, beta) && bias_desc->type == y_desc->type, BAD_PARM);
    return JOB(add_bias, {T(bias), T(y)});
}

static void bias_gradient(Job *job) {
    Tensor *dy = job->t, *db = dy + 1;
    FOR(k, count(db)) {
        double sum = 0;
        FOR(p, count(dy)) if (broadcast(db, dy, p) == k) sum += get(dy, p);
        put(db, k, sum);
    }
}

int miopenConvolutionBackwardBias(Handle *handle, void *alpha, TENSOR(dy), void *beta, TENSOR(db)) {
    REQUIRE(!double_has("miopen3.6"), NOT_IMPLEMENTED);
    REQUIRE(plain(alpha, beta) && dy_desc->size[1] == db_desc->size[1], BAD_PARM);
    return JOB(bias_gradient, {T(dy), T(db)});
}
