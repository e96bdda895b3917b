/* What the doubles of the libraries use of the double of the runtime. */
#pragma once
#include <hip/hip_runtime_api.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif
/* Queues `run` with a copy of `data`. As on a GPU, nothing has run until the host waits. */
hipError_t double_enqueue(hipStream_t, void (*run)(void *), const void *data, size_t size);
/* The device's clock moves only by this, so times are planted and tests need no stopwatch. */
void double_spend_us(double);
bool double_is_device_memory(const void *);
bool double_is_capturing(hipStream_t);
/* Whether the environment variable DOUBLE holds this word. */
bool double_has(const char *word);
/* A kernel's trap. */
void double_trap(void);
#ifdef __cplusplus
}
#endif
