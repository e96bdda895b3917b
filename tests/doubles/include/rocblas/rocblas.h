/* The declarations that the double of rocBLAS implements. */
#pragma once
#include <hip/hip_runtime_api.h>

typedef struct _rocblas_handle *rocblas_handle;
typedef int32_t rocblas_int;
typedef int64_t rocblas_stride;
typedef enum {
    rocblas_operation_none = 111, rocblas_operation_transpose, rocblas_operation_conjugate_transpose,
} rocblas_operation;
typedef enum {
    rocblas_datatype_f16_r = 150, rocblas_datatype_f32_r, rocblas_datatype_f64_r,
    rocblas_datatype_f32_c = 154, rocblas_datatype_f64_c, rocblas_datatype_i8_r = 160,
    rocblas_datatype_i32_r = 162, rocblas_datatype_bf16_r = 168,
} rocblas_datatype;
typedef enum {
    rocblas_status_success, rocblas_status_invalid_handle, rocblas_status_not_implemented,
    rocblas_status_invalid_pointer, rocblas_status_invalid_size, rocblas_status_memory_error,
    rocblas_status_internal_error, rocblas_status_perf_degraded, rocblas_status_invalid_value = 11,
    rocblas_status_continue, rocblas_status_check_numerics_fail, rocblas_status_excluded_from_build,
    rocblas_status_arch_mismatch,
} rocblas_status;
typedef enum { rocblas_gemm_algo_standard, rocblas_gemm_algo_solution_index } rocblas_gemm_algo;
typedef enum {
    rocblas_gemm_flags_none, rocblas_gemm_flags_check_solution_index = 8,
} rocblas_gemm_flags;
typedef enum { rocblas_default_math, rocblas_xf32_xdl_math_op } rocblas_math_mode;

#define DOUBLE_MATRIX rocblas_datatype, rocblas_int
#define DOUBLE_PROBLEM(LAYOUT)                                                                   \
    rocblas_handle, rocblas_operation, rocblas_operation, rocblas_int, rocblas_int, rocblas_int, \
        const void *, const void *, LAYOUT, const void *, LAYOUT, const void *, const void *,    \
        LAYOUT, void *, LAYOUT
#define DOUBLE_MATRICES DOUBLE_MATRIX, rocblas_stride

#ifdef __cplusplus
extern "C" {
#endif
rocblas_status rocblas_create_handle(rocblas_handle *);
rocblas_status rocblas_destroy_handle(rocblas_handle);
rocblas_status rocblas_set_stream(rocblas_handle, hipStream_t);
rocblas_status rocblas_set_math_mode(rocblas_handle, rocblas_math_mode);
rocblas_status rocblas_set_workspace(rocblas_handle, void *, size_t);
rocblas_status rocblas_get_version_string_size(size_t *);
rocblas_status rocblas_get_version_string(char *, size_t);
rocblas_status rocblas_gemm_ex(DOUBLE_PROBLEM(DOUBLE_MATRIX), rocblas_datatype, rocblas_gemm_algo,
                               int32_t, uint32_t);
rocblas_status rocblas_gemm_strided_batched_ex(DOUBLE_PROBLEM(DOUBLE_MATRICES), rocblas_int,
                                               rocblas_datatype, rocblas_gemm_algo, int32_t,
                                               uint32_t);
rocblas_status rocblas_gemm_ex_get_solutions(DOUBLE_PROBLEM(DOUBLE_MATRIX), rocblas_datatype,
                                             rocblas_gemm_algo, uint32_t, rocblas_int *,
                                             rocblas_int *);
rocblas_status rocblas_gemm_strided_batched_ex_get_solutions(DOUBLE_PROBLEM(DOUBLE_MATRICES),
                                                             rocblas_int, rocblas_datatype,
                                                             rocblas_gemm_algo, uint32_t,
                                                             rocblas_int *, rocblas_int *);
rocblas_status rocblas_gemm_ex_get_solutions_by_type(rocblas_handle, rocblas_datatype,
                                                     rocblas_datatype, rocblas_datatype, uint32_t,
                                                     rocblas_int *, rocblas_int *);
#ifdef __cplusplus
}
#endif
