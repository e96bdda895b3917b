/* The double of the HIP runtime: two pretend devices, and code objects that run on the host. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "hip_state.h"
#include "kernel_launch.h"

#ifndef VERSION
#define VERSION 60300000
#endif

hipError_t last_error, sticky_error;
int current_device;

bool double_has(const char *word) {
    const char *words = getenv("DOUBLE");
    return words && strstr(words, word);
}

static int listed(const char *list, int index) {
    int found[2], count = sscanf(list ?: "0,1", "%d,%d", found, found + 1);
    return index >= 0 && index < count && (found[index] | 1) == 1 ? found[index] : -1;
}

/* HIP reads its lists when it starts. The other two are read each time, for tests to change. */
static const char *cuda_list(void) {
    static const char *list;
    return list ?: (list = strdup(getenv("CUDA_VISIBLE_DEVICES") ?: "0,1"));
}

/* The physical device behind an index, or -1. HIP chooses among those that ROCr shows it, by its own
 * list or else by CUDA's. */
static int physical(int index) {
    int chosen = listed(getenv("HIP_VISIBLE_DEVICES") ?: cuda_list(), index);
    return listed(getenv("ROCR_VISIBLE_DEVICES"), chosen);
}

hipError_t hipRuntimeGetVersion(int *version) {
    *version = double_has("hip5") ? 50731921 : VERSION;
    return hipSuccess;
}

hipError_t hipGetLastError(void) {
    hipError_t error = last_error;
    last_error = sticky_error;
    return error;
}

hipError_t hipGetDeviceCount(int *count) {
    for (*count = 0; physical(*count) >= 0;) ++*count;
    return *count ? hipSuccess : hipErrorNoDevice;
}

hipError_t hipSetDevice(int index) {
    REQUIRE(physical(index) >= 0, hipErrorInvalidDevice);
    current_device = index;
    return hipSuccess;
}

int double_physical_device(void) { return physical(current_device); }

hipError_t hipGetDeviceProperties(hipDeviceProp_t *p, int index) {
    REQUIRE(physical(index) >= 0, hipErrorInvalidDevice);
    memset(p, 0, sizeof *p);
    bool other = double_has("other_model") || (double_has("mixed_models") && physical(index));
    strcpy(p->name, other ? "Other Pretend GPU" : "Pretend GPU");
    sprintf(p->gcnArchName, "%.32s:sramecc+:xnack-", getenv("DOUBLE_CHIP") ?: "gfx90a");
    p->multiProcessorCount = atoi(getenv("DOUBLE_CUS") ?: "1");
    p->totalGlobalMem = MEMORY_BYTES, p->l2CacheSize = 4096;
    p->pciDomainID = 0xffff, p->pciBusID = 0xc1 + physical(index);
    return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int index) {
    REQUIRE(physical(index) >= 0, hipErrorInvalidDevice);
    REQUIRE(attribute == hipDeviceAttributeWallClockRate, hipErrorInvalidValue);
    *value = 1;
    return hipSuccess;
}

hipError_t hipDeviceGetPCIBusId(char *text, int size, int index) {
    REQUIRE(physical(index) >= 0, hipErrorInvalidDevice);
    REQUIRE(snprintf(text, size, "ffff:%02x:00.0", 0xc1 + physical(index)) < size,
            hipErrorInvalidValue);
    return hipSuccess;
}

hipError_t hipDeviceGetUuid(hipUUID *uuid, int index) {
    REQUIRE(physical(index) >= 0, hipErrorInvalidDevice);
    memcpy(uuid->bytes, physical(index) ? "00000000000000b1" : "00000000000000a0", 16);
    return hipSuccess;
}

/* A code object is a shared library from the double of hiprtc. */
hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
    ENTER();
    const Elf64_Ehdr *elf = image;
    REQUIRE(!memcmp(image, ELFMAG, SELFMAG) && elf->e_machine == EM_X86_64, hipErrorInvalidImage);
    int file = memfd_create("code object", MFD_CLOEXEC);
    char path[32];
    sprintf(path, "/proc/self/fd/%d", file);
    REQUIRE(write(file, image, elf->e_shoff + elf->e_shnum * elf->e_shentsize) > 0,
            hipErrorInvalidImage);
    *module = dlopen(path, RTLD_NOW);
    REQUIRE(*module, hipErrorInvalidImage);
    return hipSuccess;
}

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) {
    ENTER();
    char symbol[256];
    snprintf(symbol, sizeof symbol, "kernel_%s", name);
    *function = dlsym(module, symbol);
    REQUIRE(*function, hipErrorNotFound);
    return hipSuccess;
}

static void run_kernel(void *data) {
    KernelLaunch *launch = data;
    launch->kernel->run(launch);
    double_spend_us(1 + launch->grid[0] * launch->grid[1] * launch->grid[2]);
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y,
                                 unsigned grid_z, unsigned x, unsigned y, unsigned z,
                                 unsigned shared_bytes, hipStream_t stream, void **arguments,
                                 void **extra) {
    ENTER();
    REQUIRE(function && arguments && !extra && shared_bytes <= 65536, hipErrorInvalidValue);
    REQUIRE(grid_x && grid_y && grid_z && x * y * z - 1 < 1024, hipErrorInvalidConfiguration);
    KernelLaunch launch = {(const Kernel *)function, {grid_x, grid_y, grid_z}, {x, y, z}};
    launch.shared_bytes = shared_bytes, launch.trap = double_trap;
    launch.kernel->pack(arguments, launch.arguments);
    return double_enqueue(stream, run_kernel, &launch, sizeof launch);
}
