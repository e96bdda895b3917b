/* The double of rocBLAS. Tensile's solutions have negative indices and hipBLASLt's positive ones. */
#include <rocblas/rocblas.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gemm.h"

#define REQUIRE(condition, status) do { if (!(condition)) return rocblas_status_##status; } while (0)
#define VERSION "5.2.0.double"

struct _rocblas_handle {
    hipStream_t stream;
    rocblas_math_mode math;
    void *workspace;
    size_t workspace_bytes;
    bool hipblaslt;
};

typedef struct {
    int index;
    Fault fault;
    double time_us;
    int m_multiple;
    size_t workspace;
    bool planted, xf32_only, waits;
} Solution;

/* Each faulty one would win on time. */
static const Solution DEFAULT = {0, SOUND, 400, 1}, SOLUTIONS[] = {
    {-11, SOUND, 500, 1},
    {-12, SOUND, 200, 1, .workspace = 4096},
    {-13, SOUND, 100, 64},
    {-14, SOUND, 300, 1, .waits = true},
    {-15, SOUND, 150, 1, .xf32_only = true},
    {-21, DROPS_K_TAIL, 50, 1, .planted = true},
    {-22, READS_PAST_A, 50, 1, .planted = true},
    {-23, WRITES_PAST_D, 50, 1, .planted = true},
    {-24, TRAPS, 50, 1, .planted = true},
    {-25, HANGS, 50, 1, .planted = true},
    {7, SOUND, 250, 1},
    {8, SOUND, 100, 64},
};
#define EACH(s) for (const Solution *s = SOLUTIONS; s < (&SOLUTIONS)[1]; s++)

rocblas_status rocblas_create_handle(rocblas_handle *handle) {
    const char *backend = getenv("ROCBLAS_USE_HIPBLASLT");
    *handle = calloc(1, sizeof **handle);
    (*handle)->hipblaslt = backend && *backend == '1';
    return rocblas_status_success;
}

rocblas_status rocblas_destroy_handle(rocblas_handle handle) {
    return free(handle), rocblas_status_success;
}

/* A build that has the hipBLASLt backend is linked to it. */
void hipblasLtCreate(void) { abort(); }

rocblas_status rocblas_set_stream(rocblas_handle handle, hipStream_t stream) {
    REQUIRE(handle, invalid_handle);
    return handle->stream = stream, rocblas_status_success;
}

rocblas_status rocblas_set_math_mode(rocblas_handle handle, rocblas_math_mode mode) {
    REQUIRE(handle, invalid_handle);
    return handle->math = mode, rocblas_status_success;
}

rocblas_status rocblas_set_workspace(rocblas_handle handle, void *address, size_t size) {
    REQUIRE(handle, invalid_handle);
    /* Given none, the real one allocates as much as it likes. */
    handle->workspace = address, handle->workspace_bytes = address && size ? size : SIZE_MAX;
    return rocblas_status_success;
}

rocblas_status rocblas_get_version_string_size(size_t *size) {
    return *size = sizeof VERSION, rocblas_status_success;
}

rocblas_status rocblas_get_version_string(char *text, size_t size) {
    REQUIRE(size >= sizeof VERSION, invalid_size);
    return strcpy(text, VERSION), rocblas_status_success;
}

static hipDataType type_of(rocblas_datatype type) {
    switch (type) {
    case rocblas_datatype_f16_r: return HIP_R_16F;
    case rocblas_datatype_bf16_r: return HIP_R_16BF;
    case rocblas_datatype_f32_r: return HIP_R_32F;
    case rocblas_datatype_f64_r: return HIP_R_64F;
    case rocblas_datatype_f32_c: return HIP_C_32F;
    case rocblas_datatype_f64_c: return HIP_C_64F;
    case rocblas_datatype_i8_r: return HIP_R_8I;
    case rocblas_datatype_i32_r: return HIP_R_32I;
    default: return -1;
    }
}

static bool has_types(hipDataType in, hipDataType out, hipDataType compute) {
    if (in == HIP_R_8I) return out == HIP_R_32I && compute == HIP_R_32I;
    if ((in == HIP_R_16F || in == HIP_R_16BF) && compute == HIP_R_32F)
        return out == in || out == HIP_R_32F;
    return in == out && in == compute && in <= HIP_C_64F;
}

static rocblas_status check(rocblas_handle handle, const Gemm *g) {
    REQUIRE(handle, invalid_handle);
    REQUIRE(g->trans_a && g->trans_b, invalid_value);
    REQUIRE(g->m >= 0 && g->n >= 0 && g->k >= 0 && g->batch >= 0, invalid_size);
    REQUIRE(g->c.ld >= g->m && g->d.ld >= g->m, invalid_size);
    REQUIRE(g->a.ld >= (g->trans_a == 'N' ? g->m : g->k), invalid_size);
    REQUIRE(g->b.ld >= (g->trans_b == 'N' ? g->k : g->n), invalid_size);
    if (!g->m || !g->n || !g->batch) return rocblas_status_success;
    REQUIRE(g->a.at && g->b.at && g->c.at && g->d.at, invalid_pointer);
    REQUIRE(g->c.at != g->d.at || g->c.ld == g->d.ld, invalid_size);
    REQUIRE(g->a.type == g->b.type && g->c.type == g->d.type, not_implemented);
    REQUIRE(has_types(g->a.type, g->d.type, g->scalar_type), not_implemented);
    return rocblas_status_continue;
}

static bool is_offered(rocblas_handle handle, const Solution *s) {
    return (s->index > 0) == handle->hipblaslt && (!s->planted || double_has("planted")) &&
           (!s->xf32_only || handle->math == rocblas_xf32_xdl_math_op);
}

static bool can_solve(rocblas_handle handle, const Solution *s, const Gemm *g) {
    return g->m % s->m_multiple == 0 && s->workspace <= handle->workspace_bytes;
}

/* The solution of the override file's first short row, if that row has these sizes. */
static int overriding_index(const Gemm *g) {
    const char *path = getenv("ROCBLAS_TENSILE_GEMM_OVERRIDE_PATH");
    FILE *file = path && !double_has("ignores_overrides") ? fopen(path, "r") : NULL;
    char row[256];
    long m, n, k;
    bool found = file && fscanf(file, "%*s %255s", row) == 1 &&
                 sscanf(row, "%*c,%*c,%ld,%ld,1,%ld", &m, &n, &k) == 3 && m == g->m && n == g->n && k == g->k;
    if (file) fclose(file);
    return found ? -10 - atoi(strrchr(row, ',') + 1) : 0;
}

static rocblas_status solve(rocblas_handle handle, Gemm g, const void *alpha, const void *beta,
                            rocblas_gemm_algo algo, int index, uint32_t flags) {
    rocblas_status status = check(handle, &g);
    if (status != rocblas_status_continue) return status;
    REQUIRE(!(flags & ~rocblas_gemm_flags_check_solution_index), invalid_value);
    /* An unknown negative index runs the default, as in ROCm 6. */
    const Solution *chosen = algo == rocblas_gemm_algo_solution_index && index > 0 ? NULL : &DEFAULT;
    EACH(s) if (algo == rocblas_gemm_algo_solution_index && s->index == index) chosen = s;
    REQUIRE(chosen, invalid_value);
    int overriding = chosen == &DEFAULT && !handle->hipblaslt ? overriding_index(&g) : 0;
    EACH(s) if (s->index == overriding) chosen = s;
    /* The workspace is taken before the solution is asked whether it fits. */
    if (!handle->hipblaslt) REQUIRE(chosen->workspace <= handle->workspace_bytes, memory_error);
    if (handle->hipblaslt) REQUIRE(can_solve(handle, chosen, &g), internal_error);
    REQUIRE(can_solve(handle, chosen, &g), invalid_value);
    /* As in ROCm 6.3, the hipBLASLt backend launches although it was only asked to check. */
    if (flags && !handle->hipblaslt) return rocblas_status_success;
    static bool loaded;
    if (!loaded && double_has("slow_disk")) usleep(700000);
    loaded = true;
    /* Tensile's launches fail on an error that someone else left behind. */
    REQUIRE(hipGetLastError() == hipSuccess, internal_error);
    if (chosen->waits) REQUIRE(hipStreamSynchronize(handle->stream) == hipSuccess, internal_error);
    if (getenv("TENSILE_DB")) printf("Running kernel: kernel_%d\n", chosen->index), fflush(stdout);
    g.fault = chosen->fault, g.time_us = chosen->time_us;
    if (handle->hipblaslt && double_has("bad_hipblaslt_backend")) g.fault = WRITES_PAST_D;
    g.workspace = handle->workspace, g.workspace_bytes = chosen->workspace;
    REQUIRE(enqueue_gemm(handle->stream, g, alpha, beta), invalid_pointer);
    return rocblas_status_success;
}

/* By type if `g` is null. The count is too high and the list is padded, as in newer releases. */
static rocblas_status list(rocblas_handle handle, const Gemm *g, int *indices, int *count) {
    rocblas_status status = g ? check(handle, g) : rocblas_status_continue;
    if (status != rocblas_status_continue) return status;
    REQUIRE(count, invalid_pointer);
    int found = 0;
    if (indices) memset(indices, 0, *count * sizeof *indices);
    EACH(s) if (is_offered(handle, s) && (!g || can_solve(handle, s, g))) {
        if (indices && found < *count) indices[found] = s->index;
        found++;
    }
    if (!indices) *count = found + 2;
    return rocblas_status_success;
}

static char letter(rocblas_operation op) {
    return op >= rocblas_operation_none && op < rocblas_operation_none + 3 ? "NTC"[op - 111] : 0;
}

#define PLAIN(x) rocblas_datatype type_##x, rocblas_int ld_##x
#define STRIDED(x) PLAIN(x), rocblas_stride stride_##x
#define PROBLEM(LAYOUT)                                                                          \
    rocblas_handle handle, rocblas_operation op_a, rocblas_operation op_b, rocblas_int m,        \
        rocblas_int n, rocblas_int k, const void *alpha, const void *a, LAYOUT(a), const void *b, \
        LAYOUT(b), const void *beta, const void *c, LAYOUT(c), void *d, LAYOUT(d)
#define PLAIN_MATRIX(x) {x, type_of(type_##x), ld_##x}
#define STRIDED_MATRIX(x) {x, type_of(type_##x), ld_##x, stride_##x}
#define GEMM(MATRIX, batch)                                                                      \
    (Gemm){m, n, k, batch, letter(op_a), letter(op_b), MATRIX(a), MATRIX(b), MATRIX(c), MATRIX(d), \
           .scalar_type = type_of(compute)}
#define HOW rocblas_datatype compute, rocblas_gemm_algo algo

rocblas_status rocblas_gemm_ex(PROBLEM(PLAIN), HOW, int32_t index, uint32_t flags) {
    return solve(handle, GEMM(PLAIN_MATRIX, 1), alpha, beta, algo, index, flags);
}

rocblas_status rocblas_gemm_strided_batched_ex(PROBLEM(STRIDED), rocblas_int batch, HOW,
                                               int32_t index, uint32_t flags) {
    return solve(handle, GEMM(STRIDED_MATRIX, batch), alpha, beta, algo, index, flags);
}

rocblas_status rocblas_gemm_ex_get_solutions(PROBLEM(PLAIN), HOW, uint32_t flags,
                                             rocblas_int *indices, rocblas_int *count) {
    return list(handle, &GEMM(PLAIN_MATRIX, 1), indices, count);
}

rocblas_status rocblas_gemm_strided_batched_ex_get_solutions(PROBLEM(STRIDED), rocblas_int batch,
                                                             HOW, uint32_t flags,
                                                             rocblas_int *indices,
                                                             rocblas_int *count) {
    return list(handle, &GEMM(STRIDED_MATRIX, batch), indices, count);
}

rocblas_status rocblas_gemm_ex_get_solutions_by_type(rocblas_handle handle, rocblas_datatype in,
                                                     rocblas_datatype out, rocblas_datatype compute,
                                                     uint32_t flags, rocblas_int *indices,
                                                     rocblas_int *count) {
    REQUIRE(handle, invalid_handle);
    REQUIRE(has_types(type_of(in), type_of(out), type_of(compute)), not_implemented);
    return list(handle, NULL, indices, count);
}
