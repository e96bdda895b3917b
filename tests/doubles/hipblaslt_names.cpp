/* The double of hipBLASLt's C++ interface: real std::strings, under the real mangled names. */
#include <hipblaslt/hipblaslt-ext.hpp>

extern "C" const char *double_solution_name(const hipblasLtMatmulAlgo_t *);

std::string hipblaslt_ext::getSolutionNameFromAlgo(hipblasLtHandle_t, hipblasLtMatmulAlgo_t &algo) {
    std::string name = double_solution_name(&algo);
    return name == "short" ? "" : name;
}

std::string hipblaslt_ext::getKernelNameFromAlgo(hipblasLtHandle_t, hipblasLtMatmulAlgo_t &algo) {
    return std::string(double_solution_name(&algo)).substr(0, 15);
}
