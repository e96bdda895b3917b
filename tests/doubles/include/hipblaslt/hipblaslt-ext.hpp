#pragma once
#include <hipblaslt/hipblaslt.h>

#include <string>

namespace hipblaslt_ext {
std::string getSolutionNameFromAlgo(hipblasLtHandle_t, hipblasLtMatmulAlgo_t &);
std::string getKernelNameFromAlgo(hipblasLtHandle_t, hipblasLtMatmulAlgo_t &);
}
