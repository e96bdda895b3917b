/* The double of MIOpen: the two sets of calls for recurrent networks. */
#include "recurrent.h"

enum { TRAINING, INFERENCE };

OBJECT(RNNDescriptor, Network)
OBJECT(SeqTensorDescriptor, Sequence)

int miopenSetRNNDescriptor(Network *n, int hidden, int layers, int skip, int both_ways, int cell, int bias, int algorithm, int type) {
    REQUIRE(hidden >= 0 && layers >= 0 && cell <= CELL_GRU && both_ways <= 1 && bias <= 1, BAD_PARM);
    REQUIRE(type == FLOAT || type == HALF, BAD_PARM);
    return *n = (Network){hidden, layers, skip, 1 + both_ways, cell, bias, type}, OK;
}

int miopenSetRNNPaddingMode(Network *n, int padded) { return n->padded = padded, OK; }

int miopenGetRNNParamsDescriptor(Handle *handle, const Network *n, const Tensor *x, Tensor *w, int type) {
    REQUIRE(type == n->type, BAD_PARM);
    long columns = n->ways * gate_count(n) * n->hidden;
    return *w = (Tensor){type, 2, 1, {weight_count(n, x->size[1]) / columns, columns}, {columns, 1}}, OK;
}

static size_t bytes_of(const Network *n, long rows, long slots) {
    return rows * slots * n->layers * n->ways * n->hidden * element_bytes(n->type);
}

/* Inference works in the workspace, in place of the reserve space. */
static size_t workspace_bytes(const Network *n, long rows) { return bytes_of(n, rows, reserve_slots(n)) + 64; }
static size_t reserve_bytes(const Network *n, long rows) { return bytes_of(n, rows, reserve_slots(n)); }

static bool fits(const Network *n, const Sequence *xs, const Sequence *ys, const Tensor *state) {
    REQUIRE(xs->batch && xs->type == n->type && ys->type == n->type && state->type == n->type, false);
    REQUIRE(xs->layout == ys->layout && xs->steps == ys->steps && xs->batch == ys->batch, false);
    REQUIRE(!memcmp(xs->lengths, ys->lengths, sizeof xs->lengths), false);
    REQUIRE(ys->width == n->ways * n->hidden && (!n->skip || xs->width == n->hidden), false);
    FOR(i, xs->layout == STEPS_PACKED ? xs->batch - 1 : 0) REQUIRE(xs->lengths[i] >= xs->lengths[i + 1], false);
    return equal_sizes(state, &(Tensor){.rank = 3, .size = {n->layers * n->ways, xs->batch, n->hidden}});
}

#define SPACES void *workspace, size_t workspace_size, void *reserve, size_t reserve_size

/* `rows`: the steps of all samples, as this set of calls counts them for its sizes. */
static int queue(Handle *handle, void (*run)(void *), Pass *p, const Tensor *h, const Tensor *c, long rows, SPACES) {
    REQUIRE(p->x && p->y && p->w && h && c && h->rank == c->rank && fits(&p->network, &p->xs, &p->ys, h), BAD_PARM);
    p->workspace = workspace, p->workspace_bytes = workspace_bytes(&p->network, rows), p->reserve = reserve;
    REQUIRE(workspace_size >= p->workspace_bytes && reserve_size >= reserve_bytes(&p->network, rows), UNNAMED_FAILURE);
    void *needed[] = {p->x, p->y, p->w, workspace, reserve};
    FOR(i, 5) REQUIRE(double_is_device_memory(needed[i]), BAD_PARM);
    return double_enqueue(handle->stream, run, p, sizeof *p) ? INTERNAL_ERROR : OK;
}

/* With a descriptor for each step. Empty if the batch grows. */

static Sequence from_steps(const Network *n, int steps, const Tensor **each) {
    Sequence s = {(*each)->type, n->padded ? STEPS_OUTERMOST : STEPS_PACKED, steps, (*each)->size[0], (*each)->size[1]};
    REQUIRE(s.batch <= LONGEST_BATCH, (Sequence){0});
    FOR(t, steps) {
        REQUIRE(each[t]->rank == 2 && (!t || each[t]->size[0] <= each[t - 1]->size[0]), (Sequence){0});
        FOR(sample, each[t]->size[0]) s.lengths[sample]++;
    }
    return s;
}

static long rows_of(const Network *n, int steps, const Tensor **each) {
    Sequence s = from_steps(n, steps, each);
    return live_rows(&s);
}

int miopenGetRNNWorkspaceSize(Handle *handle, const Network *n, int steps, const Tensor **xs, size_t *bytes) {
    REQUIRE((*xs)->type == n->type, BAD_PARM);
    return *bytes = workspace_bytes(n, rows_of(n, steps, xs)), OK;
}

int miopenGetRNNTrainingReserveSize(Handle *handle, const Network *n, int steps, const Tensor **xs, size_t *bytes) {
    REQUIRE((*xs)->type == n->type, BAD_PARM);
    return *bytes = reserve_bytes(n, rows_of(n, steps, xs)), OK;
}

#define STEPS(name) const Tensor **name##s, void *name
#define BY_STEPS(xs, ys) *n, from_steps(n, steps, xs), from_steps(n, steps, ys)
#define GIVEN_SPACES workspace, workspace_size, reserve, reserve_size

int miopenRNNForwardTraining(Handle *handle, const Network *n, int steps, STEPS(x), TENSOR(hx), TENSOR(cx), TENSOR(w),
                             STEPS(y), TENSOR(hy), TENSOR(cy), SPACES) {
    REQUIRE(hx_desc && cx_desc && w_desc && w_desc->type == n->type, BAD_PARM);
    Pass pass = {BY_STEPS(xs, ys), x, y, w, {hx, cx}, {hy, cy}};
    return queue(handle, network_forward, &pass, hy_desc, cy_desc, live_rows(&pass.xs), GIVEN_SPACES);
}

int miopenRNNForwardInference(Handle *handle, const Network *n, int steps, STEPS(x), TENSOR(hx), TENSOR(cx), TENSOR(w),
                              STEPS(y), TENSOR(hy), TENSOR(cy), void *workspace, size_t size) {
    return miopenRNNForwardTraining(handle, n, steps, xs, x, hx_desc, hx, cx_desc, cx, w_desc, w, ys, y, hy_desc, hy,
                                    cy_desc, cy, workspace, size, workspace, size);
}

int miopenRNNBackwardData(Handle *handle, const Network *n, int steps, STEPS(y), STEPS(dy), TENSOR(dhy), TENSOR(dcy),
                          TENSOR(w), TENSOR(hx), TENSOR(cx), STEPS(dx), TENSOR(dhx), TENSOR(dcx), SPACES) {
    REQUIRE(dhy_desc && dcy_desc && w_desc && hx_desc && cx_desc, BAD_PARM);
    Pass pass = {BY_STEPS(dxs, dys), dx, dy, w, {hx, cx}, {dhy, dcy}, {dhx, dcx}};
    return queue(handle, network_backward_data, &pass, dhx_desc, dcx_desc, live_rows(&pass.xs), GIVEN_SPACES);
}

int miopenRNNBackwardWeights(Handle *handle, const Network *n, int steps, STEPS(x), TENSOR(hx), STEPS(y), TENSOR(dw), SPACES) {
    REQUIRE(dw_desc, BAD_PARM);
    Pass pass = {BY_STEPS(xs, ys), x, y, dw, {hx}};
    return queue(handle, network_backward_weights, &pass, hx_desc, hx_desc, live_rows(&pass.xs), GIVEN_SPACES);
}

/* With one descriptor for all steps. Their sizes allow for every sample to be of full length. */

int miopenSetRNNDataSeqTensorDescriptor(Sequence *s, int type, int layout, int steps, int batch, int width,
                                        const int *lengths, void *marker) {
    REQUIRE(layout >= STEPS_PACKED && layout <= BATCH_OUTERMOST && steps > 0 && batch > 0 && width > 0, BAD_PARM);
    REQUIRE(batch <= LONGEST_BATCH, NOT_IMPLEMENTED);
    Tensor given = flat_at(type, 1, marker);
    *s = (Sequence){type, layout, steps, batch, width, {0}, marker && layout != STEPS_PACKED, marker ? get(&given, 0) : 0};
    FOR(i, batch) REQUIRE((s->lengths[i] = lengths[i]) >= 0 && lengths[i] <= steps, BAD_PARM);
    return OK;
}

int miopenGetRNNTempSpaceSizes(Handle *handle, const Network *n, const Sequence *xs, int mode, size_t *workspace, size_t *reserve) {
    REQUIRE(xs->type == n->type, BAD_PARM);
    if (mode == TRAINING) *reserve = reserve_bytes(n, xs->steps * xs->batch);
    return *workspace = workspace_bytes(n, xs->steps * xs->batch), OK;
}

#define SEQUENCE(name) const Sequence *name##s, void *name
#define REQUIRE_WEIGHTS() REQUIRE(w_size >= weight_count(n, xs->width) * element_bytes(n->type), UNNAMED_FAILURE)

int miopenRNNForward(Handle *handle, const Network *n, int mode, SEQUENCE(x), TENSOR(hx), void *hy, TENSOR(cx), void *cy,
                     SEQUENCE(y), void *w, size_t w_size, SPACES) {
    REQUIRE_WEIGHTS();
    Pass pass = {*n, *xs, *ys, x, y, w, {hx, cx}, {hy, cy}};
    if (mode == INFERENCE) reserve = workspace; /* Its size is still checked. */
    return queue(handle, network_forward, &pass, hx_desc, cx_desc, xs->steps * xs->batch, GIVEN_SPACES);
}

int miopenRNNBackwardSeqData(Handle *handle, const Network *n, SEQUENCE(y), void *dy, TENSOR(hx), void *dhy, void *dhx,
                             TENSOR(cx), void *dcy, void *dcx, const Sequence *xs, void *dx, void *w, size_t w_size, SPACES) {
    REQUIRE_WEIGHTS();
    Pass pass = {*n, *xs, *ys, dx, dy, w, {hx, cx}, {dhy, dcy}, {dhx, dcx}};
    return queue(handle, network_backward_data, &pass, hx_desc, cx_desc, xs->steps * xs->batch, GIVEN_SPACES);
}

int miopenRNNBackwardWeightsSeqTensor(Handle *handle, const Network *n, SEQUENCE(x), TENSOR(hx), SEQUENCE(y), void *dw,
                                      size_t w_size, SPACES) {
    REQUIRE_WEIGHTS();
    Pass pass = {*n, *xs, *ys, x, y, dw, {hx}};
    return queue(handle, network_backward_weights, &pass, hx_desc, hx_desc, xs->steps * xs->batch, GIVEN_SPACES);
}
