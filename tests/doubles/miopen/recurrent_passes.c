/* The double of MIOpen: a recurrent network's arithmetic.
 *
 * As in MIOpen, the forward pass leaves its gates in the reserve space, the backward pass leaves
 * their gradients in the workspace, and the weights' gradient is made of both.
 */
#include "recurrent.h"

/* Slots in the reserve space. The gates come after the state. */
enum { H, GATE, LSTM_C = GATE + 4, GRU_PROJECTED = GATE + 3 };
enum { FROM_INPUT, FROM_HIDDEN };

/* One sample's way through one layer. */
typedef struct { Pass *p; Network *n; long layer, way, sample; } Run;
#define EACH_RUN(p, layer) FOR(way, (p)->network.ways) FOR(sample, (p)->xs.batch) \
    for (Run run = {p, &(p)->network, layer, way, sample}, *r = &run; r; r = NULL)

static double load(const Network *n, const void *memory, long i) {
    Tensor t = flat_at(n->type, i + 1, memory);
    return memory ? get(&t, i) : 0;
}

static void store(const Network *n, void *memory, long i, double value) {
    Tensor t = flat_at(n->type, i + 1, memory);
    if (memory) put(&t, i, value);
}

static long columns(const Network *n, long inputs, long layer) { return layer ? n->ways * n->hidden : n->skip ? 0 : inputs; }

long weights_below(const Network *n, long inputs, long layer) {
    long total = 0;
    FOR(below, layer) total += n->ways * gate_count(n) * n->hidden * (columns(n, inputs, below) + n->hidden);
    return total;
}

long weight_count(const Network *n, long inputs) {
    return weights_below(n, inputs, n->layers) + n->bias * n->layers * 2 * n->ways * gate_count(n) * n->hidden;
}

static long width(const Run *r, int source) { return source == FROM_HIDDEN ? r->n->hidden : columns(r->n, r->p->xs.width, r->layer); }

static long matrix_at(const Run *r, int source, long row, long column) {
    long rows = gate_count(r->n) * r->n->hidden, start = weights_below(r->n, r->p->xs.width, r->layer);
    return start + source * r->n->ways * rows * width(r, FROM_INPUT) + (r->way * rows + row) * width(r, source) + column;
}

static long bias_at(const Run *r, int source, long row) {
    long block = (2 * r->layer + source) * r->n->ways + r->way;
    return weights_below(r->n, r->p->xs.width, r->n->layers) + block * gate_count(r->n) * r->n->hidden + row;
}

static long rows_before(const Sequence *s, long t, long sample) {
    long total = 0;
    FOR(other, s->batch) total += fmin(s->lengths[other], t + (other < sample));
    return total;
}

long live_rows(const Sequence *s) { return rows_before(s, s->steps, 0); }

static long sequence_at(const Sequence *s, long t, long sample) {
    if (s->layout == STEPS_PACKED) return s->width * rows_before(s, t, sample);
    return s->width * (s->layout == STEPS_OUTERMOST ? t * s->batch + sample : sample * s->steps + t);
}

static long state_at(const Run *r, long unit) {
    return ((r->layer * r->n->ways + r->way) * r->p->xs.batch + r->sample) * r->n->hidden + unit;
}

static long slot_at(const Run *r, long t, long slots, long slot, long unit) {
    long row = (r->layer * r->n->ways + r->way) * live_rows(&r->p->xs) + rows_before(&r->p->xs, t, r->sample);
    return (row * slots + slot) * r->n->hidden + unit;
}

static double kept(const Run *r, long t, long slot, long unit) {
    return load(r->n, r->p->reserve, slot_at(r, t, reserve_slots(r->n), slot, unit));
}

static double keep(const Run *r, long t, long slot, long unit, double value) {
    store(r->n, r->p->reserve, slot_at(r, t, reserve_slots(r->n), slot, unit), value);
    return kept(r, t, slot, unit);
}

static long length(const Run *r) { return r->p->xs.lengths[r->sample]; }
static long time_of(const Run *r, long step) { return r->way ? length(r) - 1 - step : step; }

/* Of h, or of c, before this step. */
static double earlier(const Run *r, long t, int state, long unit) {
    if (t == time_of(r, 0)) return load(r->n, r->p->first[state], state_at(r, unit));
    return kept(r, r->way ? t + 1 : t - 1, state ? LSTM_C : H, unit);
}

static double source_value(const Run *r, long t, int source, long column) {
    if (source == FROM_HIDDEN) return earlier(r, t, 0, column);
    if (!r->layer) return load(r->n, r->p->x, sequence_at(&r->p->xs, t, r->sample) + column);
    return kept(&(Run){r->p, r->n, r->layer - 1, column / r->n->hidden, r->sample}, t, H, column % r->n->hidden);
}

static double projected(const Run *r, long t, int source, long gate, long unit) {
    long row = gate * r->n->hidden + unit;
    double total = width(r, source) ? 0 : source_value(r, t, source, unit);
    FOR(column, width(r, source)) total += source_value(r, t, source, column) * load(r->n, r->p->w, matrix_at(r, source, row, column));
    return total + (r->n->bias ? load(r->n, r->p->w, bias_at(r, source, row)) : 0);
}

static double summed(const Run *r, long t, long gate, long unit) {
    return projected(r, t, FROM_INPUT, gate, unit) + projected(r, t, FROM_HIDDEN, gate, unit);
}

static double next_h(const Run *r, long t, long unit) {
    if (r->n->cell == CELL_RELU) return fmax(0, summed(r, t, 0, unit));
    if (r->n->cell == CELL_TANH) return tanh(summed(r, t, 0, unit));
    double g[3];
    FOR(gate, gate_count(r->n) - 1) g[gate] = keep(r, t, GATE + gate, unit, 1 / (1 + exp(-summed(r, t, gate, unit))));
    if (r->n->cell == CELL_LSTM) {
        double fresh = keep(r, t, GATE + 3, unit, tanh(summed(r, t, 3, unit)));
        return g[2] * tanh(keep(r, t, LSTM_C, unit, g[0] * fresh + g[1] * earlier(r, t, 1, unit)));
    }
    double recalled = keep(r, t, GRU_PROJECTED, unit, projected(r, t, FROM_HIDDEN, 2, unit));
    double fresh = keep(r, t, GATE + 2, unit, tanh(projected(r, t, FROM_INPUT, 2, unit) + g[1] * recalled));
    return fresh + g[0] * (earlier(r, t, 0, unit) - fresh);
}

static void start(Pass *p, const Sequence *output, void *memory) {
    memset(p->workspace, 0x7B, p->workspace_bytes);
    FOR(i, output->filled * output->steps * output->batch * output->width) store(&p->network, memory, i, output->marker);
    double_spend_us(100);
}

void network_forward(void *pass) {
    Pass *p = pass;
    Network *n = &p->network;
    start(p, &p->ys, p->y);
    FOR(layer, n->layers) EACH_RUN(p, layer) FOR(step, length(r)) FOR(unit, n->hidden) {
        long t = time_of(r, step);
        double h = keep(r, t, H, unit, next_h(r, t, unit));
        if (layer == n->layers - 1) store(n, p->y, sequence_at(&p->ys, t, sample) + way * n->hidden + unit, h);
        store(n, p->last[0], state_at(r, unit), h);
        if (n->cell == CELL_LSTM) store(n, p->last[1], state_at(r, unit), kept(r, t, LSTM_C, unit));
    }
}

static double gate_gradient(const Run *r, long t, int source, long row) {
    long gate = row / r->n->hidden, unit = row % r->n->hidden;
    if (r->n->cell == CELL_GRU && source == FROM_HIDDEN && gate == 2) return kept(r, t, GRU_PROJECTED, unit);
    return load(r->n, r->p->workspace, slot_at(r, t, workspace_slots(r->n), gate, unit));
}

static double source_gradient(const Run *r, long t, int source, long column) {
    double total = 0;
    FOR(row, gate_count(r->n) * r->n->hidden) {
        double weight = width(r, source) ? load(r->n, r->p->w, matrix_at(r, source, row, column)) : row % r->n->hidden == column;
        total += weight * gate_gradient(r, t, source, row);
    }
    return total;
}

static double input_gradient(Pass *p, long layer, long t, long sample, long column) {
    double total = 0;
    FOR(way, p->network.ways) total += source_gradient(&(Run){p, &p->network, layer, way, sample}, t, FROM_INPUT, column);
    return total;
}

/* Leaves in dh and dc what goes back past the hidden matrix. */
static void cell_backward(const Run *r, long t, long unit, double *dh, double *dc) {
    double h = kept(r, t, H, unit), g[4], d[4], later = *dh;
    FOR(gate, r->n->cell >= CELL_LSTM ? gate_count(r->n) : 0) g[gate] = kept(r, t, GATE + gate, unit);
    *dh = 0;
    if (r->n->cell == CELL_LSTM) {
        double squashed = tanh(kept(r, t, LSTM_C, unit));
        *dc += later * g[2] * (1 - squashed * squashed);
        d[0] = *dc * g[3], d[1] = *dc * earlier(r, t, 1, unit), d[2] = later * squashed;
        d[3] = *dc * g[0] * (1 - g[3] * g[3]);
        *dc *= g[1];
    } else if (r->n->cell == CELL_GRU) {
        d[2] = later * (1 - g[0]) * (1 - g[2] * g[2]);
        d[0] = later * (earlier(r, t, 0, unit) - g[2]), d[1] = d[2] * kept(r, t, GRU_PROJECTED, unit);
        keep(r, t, GRU_PROJECTED, unit, d[2] * g[1]); /* MIOpen too overwrites what it has just read. */
        *dh = later * g[0];
    } else {
        d[0] = later * (r->n->cell == CELL_RELU ? h > 0 : 1 - h * h);
    }
    FOR(gate, gate_count(r->n) - 1) d[gate] *= g[gate] * (1 - g[gate]);
    FOR(gate, gate_count(r->n)) store(r->n, r->p->workspace, slot_at(r, t, workspace_slots(r->n), gate, unit), d[gate]);
}

static void run_backward(const Run *r) {
    Pass *p = r->p;
    Network *n = r->n;
    double d[2][n->hidden];
    FOR(state, 2) FOR(unit, n->hidden) d[state][unit] = load(n, p->last[state], state_at(r, unit));
    for (long step = length(r) - 1; step >= 0; step--) {
        long t = time_of(r, step);
        FOR(unit, n->hidden) {
            long column = r->way * n->hidden + unit;
            if (r->layer == n->layers - 1) d[0][unit] += load(n, p->y, sequence_at(&p->ys, t, r->sample) + column);
            else d[0][unit] += input_gradient(p, r->layer + 1, t, r->sample, column);
            cell_backward(r, t, unit, &d[0][unit], &d[1][unit]);
        }
        FOR(unit, n->hidden) d[0][unit] += source_gradient(r, t, FROM_HIDDEN, unit);
    }
    FOR(state, 1 + (n->cell == CELL_LSTM)) FOR(unit, n->hidden) store(n, p->first_gradient[state], state_at(r, unit), d[state][unit]);
}

void network_backward_data(void *pass) {
    Pass *p = pass;
    start(p, &p->xs, p->x);
    for (long layer = p->network.layers - 1; layer >= 0; layer--) EACH_RUN(p, layer) run_backward(r);
    FOR(sample, p->xs.batch) FOR(t, p->xs.lengths[sample]) FOR(column, p->xs.width)
        store(&p->network, p->x, sequence_at(&p->xs, t, sample) + column, input_gradient(p, 0, t, sample, column));
}

void network_backward_weights(void *pass) {
    Pass *p = pass;
    Network *n = &p->network;
    long weights = weight_count(n, p->xs.width);
    double *sums = calloc(weights, sizeof *sums);
    FOR(layer, n->layers) EACH_RUN(p, layer) FOR(t, length(r)) FOR(source, 2) FOR(row, gate_count(n) * n->hidden) {
        double gradient = gate_gradient(r, t, source, row);
        FOR(column, width(r, source)) sums[matrix_at(r, source, row, column)] += gradient * source_value(r, t, source, column);
        if (n->bias) sums[bias_at(r, source, row)] += gradient;
    }
    FOR(i, weights) store(n, p->w, i, sums[i]);
    free(sums);
    double_spend_us(100);
}
