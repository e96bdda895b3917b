/* The double of hiprtc: compile_kernel.sh builds the source for the host. HERE is its folder. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SUCCESS, INVALID_OPTION = 5, COMPILATION = 6, NAME_NOT_VALID = 10 };
typedef struct { char folder[4096], *entries[8], *code, *log; size_t code_size, log_size; } Program;

static FILE *open_in(Program *program, const char *name, const char *mode) {
    char path[8192];
    snprintf(path, sizeof path, "%s/%s", program->folder, name);
    return fopen(path, mode);
}

static void add(Program *program, const char *name, const char *text) {
    FILE *file = open_in(program, name, "a");
    fprintf(file, "%s\n", text);
    fclose(file);
}

static size_t take(Program *program, const char *name, char **content) {
    FILE *file = open_in(program, name, "r");
    if (!file) return 0;
    size_t size = fread(*content = malloc(1 << 24), 1, 1 << 24, file);
    fclose(file);
    return size;
}

static int script(Program *program, const char *step) {
    setenv("PROGRAM", program->folder, 1), setenv("HERE", HERE, 1), setenv("STEP", step, 1);
    return system("bash \"$HERE/compile_kernel.sh\"");
}

int hiprtcCreateProgram(Program **created, const char *source, const char *name, int header_count,
                        const char **headers, const char **header_names) {
    Program *program = *created = calloc(1, sizeof *program);
    snprintf(program->folder, sizeof program->folder, "%s/hiprtc-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    if (!mkdtemp(program->folder) || script(program, "create")) return COMPILATION;
    add(program, "source", source);
    for (int i = 0; i < header_count; i++) add(program, header_names[i], headers[i]);
    return SUCCESS;
}

int hiprtcAddNameExpression(Program *program, const char *entry) {
    char **free_place = program->entries;
    while (*free_place) free_place++;
    *free_place = strdup(entry);
    add(program, "entries", entry);
    return SUCCESS;
}

int hiprtcCompileProgram(Program *program, int count, const char **options) {
    if (!count || strcmp(options[0], "--offload-arch=gfx90a:sramecc+:xnack-")) return INVALID_OPTION;
    for (int i = 1; i < count; i++) add(program, "options", options[i]);
    int failed = script(program, "compile");
    program->log_size = take(program, "log", &program->log);
    program->code_size = take(program, "code", &program->code);
    script(program, "remove");
    return failed ? COMPILATION : SUCCESS;
}

int hiprtcGetLoweredName(Program *program, const char *entry, char **lowered) {
    for (int i = 0; program->entries[i]; i++)
        if (!strcmp(program->entries[i], entry)) return asprintf(lowered, "lowered_%d", i + 1) < 0;
    return NAME_NOT_VALID;
}

int hiprtcGetCodeSize(Program *p, size_t *size) { return *size = p->code_size, SUCCESS; }
int hiprtcGetCode(Program *p, char *to) { return memcpy(to, p->code, p->code_size), SUCCESS; }
int hiprtcGetProgramLogSize(Program *p, size_t *size) { return *size = p->log_size, SUCCESS; }
int hiprtcGetProgramLog(Program *p, char *to) { return memcpy(to, p->log, p->log_size), SUCCESS; }
