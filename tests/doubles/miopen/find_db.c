/* The double of MIOpen: the user's and the system's find-db, with MIOpen's keys. */
#include <stdio.h>

#include "state.h"

#define USER "MIOPEN_USER_DB_PATH", "HIP.3_4_0_double.ufdb.txt"
#define SYSTEM "MIOPEN_SYSTEM_DB_PATH", "HIP.fdb.txt"
#define ADD(...) (key += sprintf(key, __VA_ARGS__))
#define JOINED(between, value) FOR(i, c->rank) ADD("%ld%c", (long)(value), i + 1 < c->rank ? between : '-')

int plain_direction(const Problem *p) {
    return p->conv.transposed && p->direction != BACKWARD_WEIGHTS ? 1 - p->direction : p->direction;
}

static const char *layout(const Tensor *t) {
    return t->rank == 4 ? t->channels_last ? "NHWC" : "NCHW" : t->channels_last ? "NDHWC" : "NCDHW";
}

/* Mixed layouts become one, if that describes the same bytes. */
static Problem unmixed(Problem p) {
    Tensor *all[] = {&p.x, &p.w, &p.y};
    int fixed = 0;
    FOR(i, 3) if (all[i]->size[1] > 1 && extent(all[i], 2, all[i]->rank) > 1) fixed |= 1 << all[i]->channels_last;
    if (fixed == 1 || fixed == 2) FOR(i, 3) all[i]->channels_last = fixed == 2;
    return p;
}

static void key_of(const Problem *given, char *key) {
    const Problem problem = unmixed(*given), *p = &problem;
    static const char *TYPES[] = {"FP16", "FP32", "INT32", "INT8", "", "BF16", "FP64"};
    const Conv *c = &p->conv;
    const Tensor *x = c->transposed ? &p->y : &p->x, *y = c->transposed ? &p->x : &p->y, *w = &p->w;
    const Tensor *in = plain_direction(p) == FORWARD ? x : y, *out = in == x ? y : x;
    ADD("%ld-", in->size[1]);
    JOINED('-', in->size[i + 2]);
    JOINED('x', w->size[i + 2]);
    ADD("%ld-", out->size[1]);
    JOINED('-', out->size[i + 2]);
    ADD("%ld-", in->size[0]);
    JOINED('x', c->pad[i]);
    JOINED('x', c->stride[i]);
    JOINED('x', c->dilation[i]);
    ADD("0-%s-", layout(in));
    if (in->channels_last || w->channels_last || out->channels_last) ADD("%s-%s-", layout(w), layout(out));
    ADD("%s", TYPES[in->type]);
    if (in->type != out->type) ADD("%s%s", TYPES[w->type], TYPES[out->type]);
    ADD("-%c", "FBW"[plain_direction(p)]);
    if (c->groups > 1) ADD("_g%d", c->groups);
    if (c->tf32 && in->type == FLOAT) ADD("_cxTF32");
    ADD("=");
}

static FILE *open_db(const char *variable, const char *name, const char *mode) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s_1.%s", getenv(variable), getenv("DOUBLE_CHIP") ?: "gfx90a", name);
    return getenv(variable) ? fopen(path, mode) : NULL;
}

static bool search(FILE *file, const char *key, char *entries) {
    char line[RECORD_BYTES];
    bool found = false;
    while (file && fgets(line, sizeof line, file))
        if (!strncmp(line, key, strlen(key))) found = sprintf(entries, ";%s", line + strlen(key));
    if (file) fclose(file);
    return found;
}

bool read_record(const Problem *p, char *entries) {
    char key[256];
    key_of(p, key);
    return search(open_db(USER, "r"), key, entries) || search(open_db(SYSTEM, "r"), key, entries);
}

bool write_record(const Problem *p, const char *entries) {
    char key[256];
    key_of(p, key);
    FILE *file = open_db(USER, "a");
    return file && fprintf(file, "%s%s\n", key, entries) > 0 && !fclose(file);
}

double recorded_time(const char *entries, const char *solver) {
    char start[128];
    int length = sprintf(start, ";%s:", solver);
    const char *found = strstr(entries, start);
    return found ? atof(found + length) : 0;
}
