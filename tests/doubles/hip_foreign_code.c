/* The double of the HIP runtime: what the real rocBLAS, hipBLASLt and MIOpen need of it besides.
 * It is compiled against the real header. Their kernels are written to DOUBLE_LAUNCHES, and not run.
 * The other files are compiled with the four functions that are wrapped here renamed to host_NAME. */
#define _GNU_SOURCE
#include <elf.h>
#include <hip/hip_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hip_state.h"

hipError_t host_hipModuleLoadData(hipModule_t *, const void *);
hipError_t host_hipModuleGetFunction(hipFunction_t *, hipModule_t, const char *);
hipError_t host_hipGetDevicePropertiesR0600(hipDeviceProp_t *, int);
hipError_t host_hipDeviceGetAttribute(int *, hipDeviceAttribute_t, int);

enum { LDS_BYTES = 65536, MOST_THREADS = 1024 };
static char foreign_module;

hipError_t hipGetDeviceProperties(hipDeviceProp_t *p, int index) {
    hipError_t error = host_hipGetDevicePropertiesR0600(p, index);
    REQUIRE(!error, error);
    p->major = 9, p->warpSize = 64, p->clockRate = 1700000;
    p->sharedMemPerBlock = p->maxSharedMemoryPerMultiProcessor = LDS_BYTES;
    p->maxThreadsPerBlock = MOST_THREADS, p->maxThreadsPerMultiProcessor = 2 * MOST_THREADS;
    for (int axis = 0; axis < 3; axis++)
        p->maxThreadsDim[axis] = MOST_THREADS, p->maxGridSize[axis] = axis ? 65536 : 0x7fffffff;
    return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int index) {
    hipDeviceProp_t p;
    REQUIRE(!hipGetDeviceProperties(&p, index), hipErrorInvalidDevice);
    switch (attribute) {
    case hipDeviceAttributeMultiprocessorCount:
    case hipDeviceAttributePhysicalMultiProcessorCount: *value = p.multiProcessorCount; break;
    case hipDeviceAttributeMaxSharedMemoryPerBlock: *value = LDS_BYTES; break;
    case hipDeviceAttributeMaxGridDimX: *value = p.maxGridSize[0]; break;
    case hipDeviceAttributeWarpSize: *value = p.warpSize; break;
    case hipDeviceAttributeMemoryPoolsSupported:
    case hipDeviceAttributeCooperativeLaunch: *value = 0; break;
    default: return host_hipDeviceGetAttribute(value, attribute, index);
    }
    return hipSuccess;
}

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
    if (!memcmp(image, ELFMAG, SELFMAG) && ((const Elf64_Ehdr *)image)->e_machine == EM_X86_64)
        return host_hipModuleLoadData(module, image);
    return *module = (hipModule_t)&foreign_module, hipSuccess;
}

hipError_t hipModuleLoad(hipModule_t *module, const char *path) {
    REQUIRE(!access(path, R_OK), hipErrorFileNotFound);
    return *module = (hipModule_t)&foreign_module, hipSuccess;
}

/* A foreign function is its name. */
hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) {
    if (module != (hipModule_t)&foreign_module)
        return host_hipModuleGetFunction(function, module, name);
    return *function = (hipFunction_t)strdup(name), hipSuccess;
}

static void spend(void *time_us) { double_spend_us(*(double *)time_us); }

/* A line of JSON, with the device addresses among its arguments. Its time follows from its name. */
static hipError_t launch(const char *name, const size_t threads[3], dim3 block, const char *arguments,
                         size_t size, hipStream_t stream) {
    REQUIRE(threads[0] && threads[1] && threads[2] && block.x * block.y * block.z - 1 < MOST_THREADS,
            hipErrorInvalidConfiguration);
    dim3 grid = {(threads[0] + block.x - 1) / block.x, (threads[1] + block.y - 1) / block.y,
                 (threads[2] + block.z - 1) / block.z};
    const char *path = getenv("DOUBLE_LAUNCHES");
    if (path) {
        FILE *file = fopen(path, "ae");
        setvbuf(file, NULL, _IOFBF, 1 << 16);
        fprintf(file, "{\"kernel\": \"%s\", \"grid\": [%u, %u, %u], ", name, grid.x, grid.y, grid.z);
        fprintf(file, "\"block\": [%u, %u, %u], ", block.x, block.y, block.z);
        fprintf(file, "\"threads\": [%zu, %zu, %zu], \"buffers\": [", threads[0], threads[1], threads[2]);
        const char *comma = "";
        for (size_t at = 0; at + sizeof(void *) <= size; at += 4) {
            void *word;
            memcpy(&word, arguments + at, sizeof word);
            if (double_is_device_memory(word)) fprintf(file, "%s%zu", comma, (size_t)word), comma = ", ";
        }
        fprintf(file, "]}\n");
        fclose(file);
    }
    unsigned hash = 0;
    for (; *name; name++) hash = hash * 31 + *name;
    double time_us = 100 + hash % 400;
    return double_enqueue(stream, spend, &time_us, sizeof time_us);
}

/* Its first sizes are in threads, not in blocks, so the last block can be a partial one. */
hipError_t hipExtModuleLaunchKernel(hipFunction_t function, unsigned all_x, unsigned all_y,
                                    unsigned all_z, unsigned x, unsigned y, unsigned z,
                                    size_t shared_bytes, hipStream_t stream, void **arguments,
                                    void **extra, hipEvent_t start, hipEvent_t stop, unsigned flags) {
    REQUIRE(x && y && z && extra && extra[0] == HIP_LAUNCH_PARAM_BUFFER_POINTER, hipErrorInvalidValue);
    size_t threads[] = {all_x, all_y, all_z};
    if (start) hipEventRecord(start, stream);
    hipError_t error = launch((char *)function, threads, (dim3){x, y, z}, extra[1], *(size_t *)extra[3], stream);
    if (stop) hipEventRecord(stop, stream);
    return error;
}

/* The kernels that are linked into a library. Their arguments' sizes are not told. */
static struct { const void *host; const char *name; } *linked;
static size_t linked_count;
static __thread struct { dim3 grid, block; size_t shared_bytes; hipStream_t stream; } pushed;

void **__hipRegisterFatBinary(const void *data) { return (void **)&foreign_module; }
void __hipUnregisterFatBinary(void **module) {}

void __hipRegisterFunction(void **module, const void *host, char *device, const char *name) {
    if (linked_count % 4096 == 0) linked = realloc(linked, (linked_count + 4096) * sizeof *linked);
    linked[linked_count].host = host, linked[linked_count++].name = name;
}

hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, hipStream_t stream) {
    pushed = (typeof(pushed)){grid, block, shared_bytes, stream};
    return hipSuccess;
}

hipError_t __hipPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes, hipStream_t *stream) {
    *grid = pushed.grid, *block = pushed.block;
    *shared_bytes = pushed.shared_bytes, *stream = pushed.stream;
    return hipSuccess;
}

hipError_t hipLaunchKernel(const void *host, dim3 grid, dim3 block, void **arguments,
                           size_t shared_bytes, hipStream_t stream) {
    size_t threads[] = {(size_t)grid.x * block.x, (size_t)grid.y * block.y, (size_t)grid.z * block.z};
    for (size_t i = 0; i < linked_count; i++)
        if (linked[i].host == host) return launch(linked[i].name, threads, block, NULL, 0, stream);
    return last_error = hipErrorInvalidDeviceFunction;
}

hipError_t hipMemcpy(void *to, const void *from, size_t size, hipMemcpyKind kind) {
    return run_queued_work(), memcpy(to, from, size), hipSuccess;
}

hipError_t hipMemcpyWithStream(void *to, const void *from, size_t size, hipMemcpyKind kind,
                               hipStream_t stream) {
    return hipMemcpy(to, from, size, kind);
}

hipError_t hipMemset(void *to, int byte, size_t size) {
    return run_queued_work(), memset(to, byte, size), hipSuccess;
}

hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus *status) {
    return *status = (hipStreamCaptureStatus)double_is_capturing(stream), hipSuccess;
}

const char *hipGetErrorName(hipError_t error) {
    static __thread char name[32];
    return snprintf(name, sizeof name, "hipError%d", error), name;
}

const char *hipGetErrorString(hipError_t error) { return hipGetErrorName(error); }
hipError_t hipExtGetLastError(void) { return hipGetLastError(); }
hipError_t hipPeekAtLastError(void) { return last_error; }
hipError_t hipInit(unsigned flags) { return hipSuccess; }
hipError_t hipGetDevice(int *index) { return *index = current_device, hipSuccess; }
hipError_t hipDeviceTotalMem(size_t *size, hipDevice_t device) { return *size = MEMORY_BYTES, hipSuccess; }
hipError_t hipMemGetInfo(size_t *idle, size_t *all) { return *idle = *all = MEMORY_BYTES, hipSuccess; }
hipError_t hipMemPtrGetInfo(void *pointer, size_t *size) { return *size = 0, hipSuccess; }
hipError_t hipHostMalloc(void **pointer, size_t size, unsigned flags) { return *pointer = malloc(size), hipSuccess; }
hipError_t hipMallocAsync(void **pointer, size_t size, hipStream_t stream) { return hipMalloc(pointer, size); }
hipError_t hipFreeAsync(void *pointer, hipStream_t stream) { return hipFree(pointer); }
hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned flags) { return hipEventCreate(event); }
hipError_t hipEventDestroy(hipEvent_t event) { return hipSuccess; }
hipError_t hipStreamDestroy(hipStream_t stream) { return hipSuccess; }
hipError_t hipStreamQuery(hipStream_t stream) { return hipStreamSynchronize(stream); }
/* All streams share one queue, so each has waited for every event. */
hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) { return hipSuccess; }
hipError_t hipModuleUnload(hipModule_t module) { return hipSuccess; }

hipError_t hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, hipFunction_t function,
                                                              int threads, size_t shared_bytes) {
    return *blocks = 1, hipSuccess;
}
