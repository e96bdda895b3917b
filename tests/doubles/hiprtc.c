/* The double of hiprtc: compile_kernel.sh builds the source for the host. HERE is its folder. */
#define _GNU_SOURCE
#include <hip/hiprtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct _hiprtcProgram {
    char folder[4096], *entries[8], *code, *log;
    size_t code_size, log_size;
} Program;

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

hiprtcResult hiprtcCreateProgram(Program **created, const char *source, const char *name,
                                 int header_count, const char **headers, const char **header_names) {
    Program *program = *created = calloc(1, sizeof *program);
    snprintf(program->folder, sizeof program->folder, "%s/hiprtc-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    if (!mkdtemp(program->folder) || script(program, "create")) return HIPRTC_ERROR_COMPILATION;
    add(program, "source", source);
    for (int i = 0; i < header_count; i++) add(program, header_names[i], headers[i]);
    return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcAddNameExpression(Program *program, const char *entry) {
    char **free_place = program->entries;
    while (*free_place) free_place++;
    *free_place = strdup(entry);
    add(program, "entries", entry);
    return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcCompileProgram(Program *program, int count, const char **options) {
    if (!count || strncmp(options[0], "--offload-arch=gfx", 18)) return HIPRTC_ERROR_INVALID_OPTION;
    for (int i = 1; i < count; i++) add(program, "options", options[i]);
    int failed = script(program, "compile");
    program->log_size = take(program, "log", &program->log);
    program->code_size = take(program, "code", &program->code);
    script(program, "remove");
    return failed ? HIPRTC_ERROR_COMPILATION : HIPRTC_SUCCESS;
}

hiprtcResult hiprtcGetLoweredName(Program *program, const char *entry, const char **lowered) {
    for (int i = 0; program->entries[i]; i++)
        if (!strcmp(program->entries[i], entry)) return asprintf((char **)lowered, "lowered_%d", i + 1) < 0;
    return HIPRTC_ERROR_NAME_EXPRESSION_NOT_VALID;
}

hiprtcResult hiprtcGetCodeSize(Program *p, size_t *size) { return *size = p->code_size, 0; }
hiprtcResult hiprtcGetCode(Program *p, char *to) { return memcpy(to, p->code, p->code_size), 0; }
hiprtcResult hiprtcGetProgramLogSize(Program *p, size_t *size) { return *size = p->log_size, 0; }
hiprtcResult hiprtcGetProgramLog(Program *p, char *to) { return memcpy(to, p->log, p->log_size), 0; }
