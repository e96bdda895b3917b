/* The double of MIOpen: joining, picking and gating. */
#include "operands.h"

static void join(Job *job) {
    Tensor *y = job->t, *inputs = y + 1;
    long dim = job->i[0];
    char *next = y->at;
    FOR(outer, extent(y, 0, dim)) FOR(i, job->i[1]) {
        long bytes = extent(inputs + i, dim, y->rank) * element_bytes(y->type);
        memcpy(next, inputs[i].at + outer * bytes, bytes), next += bytes;
    }
}

int miopenCatForward(Handle *handle, int inputs, const Tensor **described, void **memory, TENSOR(y), int dim) {
    REQUIRE(dim >= 0 && dim < y_desc->rank, BAD_PARM);
    REQUIRE(inputs <= 8 && row_major(y_desc), NOT_IMPLEMENTED);
    Job job = {join, {T(y)}, {dim, inputs}};
    long total = 0;
    FOR(i, inputs) {
        Tensor like = *y_desc, *x = job.t + 1 + i;
        *x = at(described[i], memory[i]);
        total += like.size[dim] = x->size[dim];
        REQUIRE(x->type == like.type && equal_sizes(x, &like), BAD_PARM);
        REQUIRE(row_major(x), NOT_IMPLEMENTED);
    }
    REQUIRE(total == y_desc->size[dim], BAD_PARM);
    REQUIRE(count(y_desc) >= 1000000, NOT_IMPLEMENTED);
    return submit(handle, &job);
}

enum { VIEW = 5, DY = 0, DX, ERROR, WORKSPACE, INDICES };

/* As MIOpen's kernels see a tensor. */
static Tensor in_view(Tensor t) {
    for (; t.rank < VIEW; t.rank++) t.size[t.rank] = t.stride[t.rank] = 1;
    return t.rank = VIEW, t;
}

/* Each sum is rounded to the tensor's type, as an atomic add is. */
static void scatter(Job *job) {
    Tensor *dy = job->t + DY, *dx = job->t + DX;
    long lists = job->i[0], offset = job->i[1], *dims = job->i + 2, *limits = dims + VIEW;
    use_up(job->t + WORKSPACE);
    FOR(i, count(dy)) {
        long from[VIEW], to[VIEW], place = 0;
        FOR(d, VIEW) to[d] = from[d] = i / extent(dy, d + 1, VIEW) % dy->size[d];
        FOR(j, lists) {
            long index = get(job->t + INDICES + j, from[dims[0]]);
            if (index < -limits[j] || index >= limits[j]) return put(job->t + ERROR, j, -1);
            to[dims[j]] = index < 0 ? index + limits[j] : index;
        }
        for (long d = dims[lists - 1] + 1, source = dims[0] + 1; d < VIEW; d++) to[d] = from[source++];
        to[0] += offset;
        FOR(d, VIEW) place += to[d] * dx->stride[d];
        Tensor sum = flat_at(dx->type, 1, dx->at + place * element_bytes(dx->type));
        Tensor shifted = at(dy, dy->at + offset * dy->stride[0] * element_bytes(dy->type));
        put(&sum, 0, get(&sum, 0) + get(&shifted, i));
    }
}

int miopenGetGetitemWorkspaceSize(Handle *handle, unsigned lists, const Tensor **described, size_t *bytes) {
    FOR(j, lists) REQUIRE(equal_sizes(described[0], described[j]), BAD_PARM);
    return *bytes = lists ? lists * (count(*described) + 1) * element_bytes((*described)->type) : 0, OK;
}

int miopenGetitemBackward(Handle *handle, void *workspace, size_t bytes, TENSOR(dy), unsigned lists, const Tensor **described,
                          void **memory, TENSOR(dx), TENSOR(error), unsigned dim_count, const int *dims,
                          unsigned slice_count, const int (*slices)[4], unsigned offset) {
    size_t needed;
    REQUIRE(!miopenGetGetitemWorkspaceSize(handle, lists, described, &needed), BAD_PARM);
    REQUIRE(dims && (slices || !slice_count) && error_desc, BAD_PARM);
    REQUIRE(lists && lists <= VIEW && dim_count == lists && count(error_desc) >= lists, INTERNAL_ERROR);
    REQUIRE(dy_desc->type == dx_desc->type, NOT_IMPLEMENTED);
    Job job = {scatter, {in_view(T(dy)), in_view(T(dx)), T(error), flat_at(INT8, needed, workspace)}, {lists, offset}};
    FOR(j, lists) {
        /* MIOpen looks up each of `dims` in dy too, without asking whether dy has so many. */
        REQUIRE(dims[j] < dy_desc->rank && dims[j] < dx_desc->rank, UNNAMED_FAILURE);
        REQUIRE(dy_desc->size[dims[j]] / dx_desc->size[dims[j]] <= 400, NOT_IMPLEMENTED);
        job.t[INDICES + j] = at(described[j], memory[j]);
        job.i[2 + j] = dims[j], job.i[2 + VIEW + j] = dx_desc->size[dims[j]];
    }
    REQUIRE(up_to_f32(dy_desc) && bytes >= needed, UNNAMED_FAILURE);
    /* Of a slice's dimension, start, end and step, the start moves nothing: dx must point there. */
    FOR(i, slice_count) job.t[DX].stride[slices[i][0]] *= slices[i][3];
    return submit(handle, &job);
}

static int vet_halves(const Tensor *whole, const Tensor *half, unsigned dim) {
    REQUIRE(dim < whole->rank && whole->type == half->type, BAD_PARM);
    Tensor doubled = *half;
    doubled.size[dim] *= 2;
    REQUIRE(equal_sizes(whole, &doubled), BAD_PARM);
    return dim == 0 && row_major(whole) && row_major(half) && up_to_f32(whole) ? OK : NOT_IMPLEMENTED;
}

static void gate(Job *job) {
    Tensor *x = job->t, *y = x + 1, *dx = x + 2;
    long half = count(y);
    FOR(i, half) {
        double open = 1 / (1 + exp(-get(x, half + i)));
        if (dx->at) put(dx, i, get(y, i) * open), put(dx, half + i, get(y, i) * get(x, i) * open * (1 - open));
        else put(y, i, get(x, i) * open);
    }
}

int miopenGLUForward(Handle *handle, TENSOR(x), TENSOR(y), unsigned dim) {
    return vet_halves(x_desc, y_desc, dim) ?: JOB(gate, {T(x), T(y)});
}

int miopenGLUBackward(Handle *handle, TENSOR(x), TENSOR(dy), TENSOR(dx), unsigned dim) {
    return vet_halves(x_desc, dy_desc, dim) ?: vet_halves(dx_desc, dy_desc, dim) ?: JOB(gate, {T(x), T(dy), T(dx)});
}
