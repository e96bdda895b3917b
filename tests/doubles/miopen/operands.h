/* What the double's reductions, optimisers, losses, indexing and networks ask of their operands. */
#pragma once
#include "state.h"

/* What MIOpen answers if it throws without naming a status, or a kernel does not compile. */
enum { UNNAMED_FAILURE = 7 };
#define NO_KERNEL ((size_t)-1)

static inline long element_bytes(int type) {
    return type == INT8 ? 1 : type == HALF || type == BFLOAT16 ? 2 : type == DOUBLE || type == INT64 ? 8 : 4;
}

static inline bool up_to_f32(const Tensor *t) { return t->type == FLOAT || t->type == HALF || t->type == BFLOAT16; }

static inline bool equal_sizes(const Tensor *a, const Tensor *b) {
    return a->rank == b->rank && !memcmp(a->size, b->size, a->rank * sizeof *a->size);
}

static inline bool row_major(const Tensor *t) {
    FOR(d, t->rank) REQUIRE(t->size[d] == 1 || t->stride[d] == extent(t, d + 1, t->rank), false);
    return true;
}

static inline Tensor flat_at(int type, long elements, const void *memory) {
    return (Tensor){.type = type, .rank = 1, .lanes = 1, .size = {elements}, .stride = {1}, .at = (char *)memory};
}

/* Uses all of a workspace, so that one which is too small or holds something else is found out. */
static inline void use_up(const Tensor *workspace) {
    if (workspace->size[0]) memset(workspace->at, 0x7B, workspace->size[0] * element_bytes(workspace->type));
}
