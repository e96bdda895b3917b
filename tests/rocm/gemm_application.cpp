// An application that knows nothing of kernelsweep: it makes one default call for each line of
//   CALL TRANS M N K BATCH IN OUT COMPUTE BETA LDA LDB LDC STRIDE_A STRIDE_B STRIDE_C C_IS_D
// It is built against the real headers, with one of -DROCBLAS and -DHIPBLASLT.
#include <hip/hip_runtime_api.h>

#include <complex>
#include <cstring>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#define CHECK(call) \
    if (int status = (int)(call)) std::cerr << #call << ": " << status << "\n", exit(1)

const size_t BYTES = 32 << 20;
std::string call, trans, in, out, compute;
int m, n, k, batch, lda, ldb, ldc, c_is_d;
long stride_a, stride_b, stride_c;
double beta_value;
void *a, *b, *c, *other_d, *workspace;

struct Scalar {
    char bytes[16] = {};
    explicit Scalar(double value) {
        if (compute == "f16") put<_Float16>(value);
        else if (compute == "i32") put<int>(value);
        else if (compute == "f64" || compute == "c128") put<double>(value);
        else put<float>(value);
    }
    template <class T> void put(T value) { memcpy(bytes, &value, sizeof value); }
};

#ifdef ROCBLAS
#include <rocblas/rocblas.h>

void multiply(const void *alpha, const void *beta, void *d) {
    static std::map<std::string, rocblas_datatype> types = {
        {"f16", rocblas_datatype_f16_r}, {"bf16", rocblas_datatype_bf16_r},
        {"f32", rocblas_datatype_f32_r}, {"tf32", rocblas_datatype_f32_r},
        {"f64", rocblas_datatype_f64_r}, {"c64", rocblas_datatype_f32_c},
        {"c128", rocblas_datatype_f64_c}, {"i8", rocblas_datatype_i8_r},
        {"i32", rocblas_datatype_i32_r}};
    static rocblas_handle handle;
    if (!handle) CHECK(rocblas_create_handle(&handle));
    CHECK(rocblas_set_math_mode(handle, in == "tf32" ? rocblas_xf32_xdl_math_op : rocblas_default_math));
    auto op = [](char x) { return rocblas_operation(rocblas_operation_none + std::string("NTC").find(x)); };
    auto x = op(trans[0]), y = op(trans[1]);
    auto i = types.at(in), o = types.at(out), e = types.at(compute);
    if (call == "sgemm") {
        CHECK(rocblas_sgemm(handle, x, y, m, n, k, (const float *)alpha, (float *)a, lda, (float *)b, ldb,
                            (const float *)beta, (float *)c, ldc));
    } else if (batch == 1) {
        CHECK(rocblas_gemm_ex(handle, x, y, m, n, k, alpha, a, i, lda, b, i, ldb, beta, c, o, ldc, d, o, ldc,
                              e, rocblas_gemm_algo_standard, 0, 0));
    } else {
        CHECK(rocblas_gemm_strided_batched_ex(handle, x, y, m, n, k, alpha, a, i, lda, stride_a, b, i, ldb,
                                              stride_b, beta, c, o, ldc, stride_c, d, o, ldc, stride_c,
                                              batch, e, rocblas_gemm_algo_standard, 0, 0));
    }
}
#else
#include <hipblaslt/hipblaslt-ext.hpp>

hipblasLtMatrixLayout_t layout(hipDataType type, int rows, int columns, bool turned, int ld, long stride) {
    hipblasLtMatrixLayout_t made;
    CHECK(hipblasLtMatrixLayoutCreate(&made, type, turned ? columns : rows, turned ? rows : columns, ld));
    CHECK(hipblasLtMatrixLayoutSetAttribute(made, HIPBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch, sizeof batch));
    CHECK(hipblasLtMatrixLayoutSetAttribute(made, HIPBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride, sizeof stride));
    return made;
}

void multiply(const void *alpha, const void *beta, void *d) {
    static std::map<std::string, hipDataType> types = {
        {"f16", HIP_R_16F}, {"bf16", HIP_R_16BF}, {"f32", HIP_R_32F}, {"tf32", HIP_R_32F},
        {"f64", HIP_R_64F}, {"i8", HIP_R_8I}, {"i32", HIP_R_32I},
        {"f8_e4m3", HIP_R_8F_E4M3}, {"f8_e5m2", HIP_R_8F_E5M2}};
    static hipblasLtHandle_t handle;
    if (!handle) CHECK(hipblasLtCreate(&handle));
    auto i = types.at(in), o = types.at(out);
    auto e = in == "tf32" ? HIPBLAS_COMPUTE_32F_FAST_TF32
             : in == "f64" ? HIPBLAS_COMPUTE_64F : in == "i8" ? HIPBLAS_COMPUTE_32I : HIPBLAS_COMPUTE_32F;
    auto op = [](char x) { return x == 'N' ? HIPBLAS_OP_N : HIPBLAS_OP_T; };
    auto x = op(trans[0]), y = op(trans[1]);
    if (call == "ext") {
        hipblaslt_ext::Gemm gemm(handle, x, y, i, i, o, o, e);
        hipblaslt_ext::GemmEpilogue epilogue;
        hipblaslt_ext::GemmInputs inputs;
        inputs.setA(a), inputs.setB(b), inputs.setC(c), inputs.setD(d);
        inputs.setAlpha(alpha), inputs.setBeta(beta);
        CHECK(gemm.setProblem(m, n, k, batch, epilogue, inputs));
        hipblaslt_ext::GemmPreference preference;
        preference.setMaxWorkspaceBytes(BYTES);
        std::vector<hipblasLtMatmulHeuristicResult_t> results;
        CHECK(gemm.algoGetHeuristic(1, preference, results));
        gemm.setMaxWorkspaceBytes(BYTES);
        CHECK(gemm.initialize(results.at(0).algo, workspace, false));
        CHECK(gemm.run(nullptr));
        return;
    }
    hipblasLtMatmulDesc_t description;
    CHECK(hipblasLtMatmulDescCreate(&description, e, types.at(compute)));
    CHECK(hipblasLtMatmulDescSetAttribute(description, HIPBLASLT_MATMUL_DESC_TRANSA, &x, sizeof x));
    CHECK(hipblasLtMatmulDescSetAttribute(description, HIPBLASLT_MATMUL_DESC_TRANSB, &y, sizeof y));
    auto of_a = layout(i, m, k, trans[0] != 'N', lda, stride_a), of_c = layout(o, m, n, false, ldc, stride_c);
    auto of_b = layout(i, k, n, trans[1] != 'N', ldb, stride_b);
    hipblasLtMatmulPreference_t preference;
    CHECK(hipblasLtMatmulPreferenceCreate(&preference));
    CHECK(hipblasLtMatmulPreferenceSetAttribute(preference, HIPBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &BYTES, sizeof BYTES));
    hipblasLtMatmulHeuristicResult_t result;
    int found = 0;
    CHECK(hipblasLtMatmulAlgoGetHeuristic(handle, description, of_a, of_b, of_c, of_c, preference, 1, &result, &found));
    CHECK(hipblasLtMatmul(handle, description, alpha, a, of_a, b, of_b, beta, c, of_c, d, of_c, &result.algo,
                          workspace, BYTES, nullptr));
}
#endif

int main() {
    for (void **buffer : {&a, &b, &c, &other_d, &workspace}) CHECK(hipMalloc(buffer, BYTES));
    while (std::cin >> call >> trans >> m >> n >> k >> batch >> in >> out >> compute >> beta_value >> lda >>
           ldb >> ldc >> stride_a >> stride_b >> stride_c >> c_is_d)
        multiply(Scalar(1).bytes, Scalar(beta_value).bytes, c_is_d ? c : other_d);
}
