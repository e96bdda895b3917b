/* The declarations that the double of hiprtc implements. */
#pragma once
#include <stddef.h>

typedef enum {
    HIPRTC_SUCCESS, HIPRTC_ERROR_INVALID_OPTION = 5, HIPRTC_ERROR_COMPILATION,
    HIPRTC_ERROR_NAME_EXPRESSION_NOT_VALID = 10,
} hiprtcResult;
typedef struct _hiprtcProgram *hiprtcProgram;

#ifdef __cplusplus
extern "C" {
#endif
hiprtcResult hiprtcCreateProgram(hiprtcProgram *, const char *, const char *, int, const char **,
                                 const char **);
hiprtcResult hiprtcAddNameExpression(hiprtcProgram, const char *);
hiprtcResult hiprtcCompileProgram(hiprtcProgram, int, const char **);
hiprtcResult hiprtcGetLoweredName(hiprtcProgram, const char *, const char **);
hiprtcResult hiprtcGetCodeSize(hiprtcProgram, size_t *);
hiprtcResult hiprtcGetCode(hiprtcProgram, char *);
hiprtcResult hiprtcGetProgramLogSize(hiprtcProgram, size_t *);
hiprtcResult hiprtcGetProgramLog(hiprtcProgram, char *);
#ifdef __cplusplus
}
#endif
