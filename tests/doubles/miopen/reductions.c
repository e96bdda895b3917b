/* The double of MIOpen: reductions. */
#include "operands.h"

enum { ADD, MUL, MIN, MAX, AMAX, AVG, NORM1, NORM2 };
typedef struct { int mode, computed_in, propagate_nan, indices; } Reduction;

OBJECT(ReduceTensorDescriptor, Reduction)

int miopenSetReduceTensorDescriptor(Reduction *it, int mode, int type, int nan, int indices, int index_type) {
    REQUIRE(!indices || index_type == 0, UNNAMED_FAILURE);
    return *it = (Reduction){mode, type, nan, indices && mode >= MIN && mode <= AMAX}, OK;
}

/* With the dimensions in the bits of `reduced` moved inside, so that each result has a row. */
static Tensor as_rows(Tensor x, unsigned reduced) {
    Tensor rows = x;
    int next = 0;
    FOR(inside, 2) FOR(d, x.rank)
        if ((reduced >> d & 1) == inside) rows.size[next] = x.size[d], rows.stride[next++] = x.stride[d];
    return rows;
}

static void reduce_rows(Job *job) {
    Tensor *x = job->t, *y = x + 1, *indices = x + 2;
    long mode = job->i[0], nan_as_zero = job->i[1], results = count(y->at ? y : indices), length = count(x) / results;
    double alpha = job->d[0], beta = job->d[1];
    use_up(x + 3);
    FOR(row, results) {
        double total = mode == MUL;
        long best = 0;
        FOR(k, length) {
            double value = get(x, row * length + k);
            if (nan_as_zero && isnan(value)) value = 0;
            if (mode == AMAX || mode == NORM1) value = fabs(value);
            if (mode == MUL) total *= value;
            else if (mode < MIN || mode > AMAX) total += mode == NORM2 ? value * value : value;
            else if (!k || (mode == MIN ? value < total : value > total)) total = value, best = k;
        }
        total = mode == AVG ? total / length : mode == NORM2 ? sqrt(total) : total;
        if (y->at) put(y, row, alpha * total + (beta ? beta * get(y, row) : 0));
        if (indices->at) put(indices, row, best);
    }
}

int miopenGetReductionWorkspaceSize(Handle *handle, const Reduction *it, const Tensor *x, const Tensor *y, size_t *bytes) {
    REQUIRE(x->rank == y->rank, UNNAMED_FAILURE);
    FOR(d, x->rank) REQUIRE(y->size[d] == 1 || y->size[d] == x->size[d], UNNAMED_FAILURE);
    return *bytes = 4096 + 132 * it->indices, OK;
}

int miopenReduceTensor(Handle *handle, const Reduction *it, void *indices, size_t index_bytes, void *workspace,
                       size_t bytes, const void *alpha, TENSOR(x), const void *beta, TENSOR(y)) {
    size_t needed;
    REQUIRE(!miopenGetReductionWorkspaceSize(handle, it, x_desc, y_desc, &needed), UNNAMED_FAILURE);
    REQUIRE(x_desc->rank <= 6 && bytes >= needed && x_desc->type != BFLOAT16, UNNAMED_FAILURE);
    REQUIRE(!it->indices || index_bytes >= 4 * count(y_desc), UNNAMED_FAILURE);
    bool wide = x_desc->type == DOUBLE;
    REQUIRE(count(x_desc) > count(y_desc) && it->computed_in == (wide ? DOUBLE : FLOAT), UNNAMED_FAILURE);
    unsigned reduced = 0;
    FOR(d, y_desc->rank) reduced |= (y_desc->size[d] == 1) << d;
    float a = wide ? *(double *)alpha : *(float *)alpha, b = wide ? *(double *)beta : *(float *)beta;
    Tensor places = flat_at(INT32, count(y_desc), it->indices ? indices : NULL);
    return JOB(reduce_rows, {as_rows(T(x), reduced), T(y), places, flat_at(INT8, needed, workspace)}, {it->mode}, {a, b});
}

static bool drops(const Tensor *x, int dim, const Tensor *y) {
    REQUIRE(dim >= 0 && dim < x->rank, false);
    FOR(d, x->rank - 1) REQUIRE(y->size[d] == x->size[d + (d >= dim)], false);
    return true;
}

int miopenReduceExtremeForward(Handle *handle, TENSOR(x), int dim, int mode, TENSOR(y), TENSOR(indices)) {
    REQUIRE(mode >= 1 && mode <= 4, UNSUPPORTED_OP);
    bool values = mode > 2;
    REQUIRE(drops(x_desc, dim, indices_desc) && (!values || (y_desc && drops(x_desc, dim, y_desc))), BAD_PARM);
    REQUIRE(row_major(x_desc) && dim < x_desc->rank - 1 && (!values || x_desc->size[dim] <= 64), NOT_IMPLEMENTED);
    REQUIRE(up_to_f32(x_desc) && indices_desc->type == INT32, UNNAMED_FAILURE);
    return JOB(reduce_rows, {as_rows(T(x), 1 << dim), values ? T(y) : (Tensor){0}, T(indices)}, {mode % 2 ? MIN : MAX}, {1});
}

int miopenGetReduceCalculationWorkspaceSize(Handle *handle, const Tensor *x, int dim, int mode, const Tensor *y, size_t *bytes) {
    enum { THREADS = 1024 }; /* What MIOpen wants for one compute unit. */
    REQUIRE(drops(x, dim, y), BAD_PARM);
    bool split = count(y) <= THREADS && count(x) > THREADS;
    bool slow = split && count(x) < 64 * THREADS && x->size[dim] > 64;
    bool taken = (mode == 1 || mode == 2) && x->type == y->type && row_major(x) && dim < x->rank - 1 && !slow;
    long parts = 1;
    while (parts * count(y) < THREADS && parts * parts < x->size[dim]) parts *= 2;
    return *bytes = taken ? split * parts * count(y) * element_bytes(x->type) : NO_KERNEL, OK;
}

int miopenReduceCalculationForward(Handle *handle, int nan_as_zero, void *workspace, size_t bytes, TENSOR(x),
                                   int dim, int mode, TENSOR(y)) {
    size_t needed;
    REQUIRE(!miopenGetReduceCalculationWorkspaceSize(handle, x_desc, dim, mode, y_desc, &needed), BAD_PARM);
    REQUIRE(needed != NO_KERNEL, NOT_IMPLEMENTED);
    REQUIRE(up_to_f32(x_desc) && bytes >= needed, UNNAMED_FAILURE);
    Tensor rows = as_rows(T(x), 1 << dim);
    return JOB(reduce_rows, {rows, T(y), {0}, flat_at(INT8, needed, workspace)}, {mode == 1 ? MUL : ADD, nan_as_zero}, {1});
}

typedef struct { double value; long place; } Entry;

static int by_value(const void *a, const void *b) {
    double left = ((Entry *)a)->value, right = ((Entry *)b)->value;
    return (left > right) - (left < right);
}

static void kth_of_rows(Job *job) {
    Tensor *x = job->t, *y = x + 1, *indices = x + 2;
    long length = count(x) / count(y);
    Entry *entries = malloc(length * sizeof *entries), *kth = entries + job->i[0] - 1;
    FOR(row, count(y)) {
        FOR(k, length) entries[k] = (Entry){get(x, row * length + k), k};
        qsort(entries, length, sizeof *entries, by_value);
        put(y, row, kth->value), put(indices, row, kth->place);
    }
    free(entries);
}

int miopenKthvalueForward(Handle *handle, TENSOR(x), TENSOR(y), TENSOR(indices), size_t k, int dim, bool keep_dim) {
    int rank = x_desc->rank;
    dim += dim < 0 ? rank : 0;
    REQUIRE(dim >= 0 && dim < rank && k >= 1 && k <= x_desc->size[dim] && x_desc->type == y_desc->type, BAD_PARM);
    Tensor kept = *x_desc;
    kept.size[dim] = 1;
    REQUIRE(rank == 1 || (keep_dim ? equal_sizes(&kept, y_desc) : y_desc->rank == rank - 1 && drops(x_desc, dim, y_desc)), BAD_PARM);
    REQUIRE(equal_sizes(y_desc, indices_desc), BAD_PARM);
    REQUIRE(rank >= 2 && rank <= 5 && x_desc->stride[dim] == 1 && x_desc->size[dim] >= 300, NOT_IMPLEMENTED);
    REQUIRE(up_to_f32(x_desc), UNNAMED_FAILURE);
    Tensor places = T(indices);
    places.type = INT64; /* Whatever the descriptor says. */
    return JOB(kth_of_rows, {as_rows(T(x), 1 << dim), T(y), places}, {k});
}
