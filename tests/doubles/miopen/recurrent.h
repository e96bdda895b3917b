/* Between the double's calls for recurrent networks and their arithmetic. */
#pragma once
#include "operands.h"

enum { CELL_RELU, CELL_TANH, CELL_LSTM, CELL_GRU };
enum { STEPS_PACKED = 1, STEPS_OUTERMOST, BATCH_OUTERMOST };
enum { LONGEST_BATCH = 256 };

typedef struct { int hidden, layers, skip, ways, cell, bias, type, padded; } Network;
/* `filled`: the padding of an output is set to `marker`. */
typedef struct { int type, layout, steps, batch, width, lengths[LONGEST_BATCH]; bool filled; double marker; } Sequence;

/* `x` and `y` are the sequences at the two ends, or their gradients; a state is h and then c. */
typedef struct {
    Network network;
    Sequence xs, ys;
    void *x, *y, *w, *first[2], *last[2], *first_gradient[2], *workspace, *reserve;
    size_t workspace_bytes;
} Pass;

static inline long gate_count(const Network *n) { return n->cell == CELL_LSTM ? 4 : n->cell == CELL_GRU ? 3 : 1; }
/* How many numbers each unit has at each step. */
static inline long workspace_slots(const Network *n) { return n->cell == CELL_LSTM ? 6 : n->cell == CELL_GRU ? 4 : 1; }
static inline long reserve_slots(const Network *n) { return n->cell == CELL_LSTM ? 7 : 2 * workspace_slots(n); }

/* Of the matrices of the layers below this one. */
long weights_below(const Network *, long inputs, long layer);
long weight_count(const Network *, long inputs);
long live_rows(const Sequence *);
void network_forward(void *pass);
void network_backward_data(void *pass);
void network_backward_weights(void *pass);
