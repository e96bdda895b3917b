/* The double of the HIP runtime: memory. It refuses what the real one refuses or gets wrong. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "hip_state.h"

enum { PAGE = 4096, MOST_REGIONS = 4096, NEIGHBOUR = 1 << 16 };

struct ihipMemGenericAllocationHandle { size_t size; int mappings; };

/* An allocation, or a reservation with at most one mapping. */
static struct Region {
    char *start, *mapped;
    size_t size, mapped_size;
    hipMemGenericAllocationHandle_t memory;
    bool reserved;
} regions[MOST_REGIONS];
static int region_count;

static struct Region *region_of(const void *pointer) {
    for (struct Region *r = regions; r < regions + region_count; r++)
        if ((size_t)((const char *)pointer - r->start) < r->size) return r;
    return NULL;
}

static bool holds(const void *pointer, size_t size) {
    struct Region *r = region_of(pointer);
    size_t offset = r ? (const char *)pointer - r->mapped : 0;
    return r && r->mapped && offset <= r->mapped_size && size <= r->mapped_size - offset;
}

bool double_is_device_memory(const void *pointer) {
    /* An empty tensor may lie at the very end of its buffer. */
    return holds(pointer, 0) || holds((const char *)pointer - 1, 1);
}

static char *map(size_t size, int access) {
    if (region_count == MOST_REGIONS) return NULL;
    char *start = mmap(NULL, size, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

hipError_t hipMalloc(void **pointer, size_t size) {
    ENTER();
    /* Its neighbours are mapped, as in a real allocator's pool. */
    char *start = size <= MEMORY_BYTES ? map(size + 2 * NEIGHBOUR, PROT_READ | PROT_WRITE) : NULL;
    REQUIRE(start, hipErrorOutOfMemory);
    *pointer = start + NEIGHBOUR;
    regions[region_count++] = (struct Region){*pointer, *pointer, size, size};
    return hipSuccess;
}

hipError_t hipFree(void *pointer) {
    ENTER();
    struct Region *r = region_of(pointer);
    REQUIRE(r && r->start == pointer && !r->reserved, hipErrorInvalidValue);
    run_queued_work();
    munmap(r->start - NEIGHBOUR, r->size + 2 * NEIGHBOUR);
    *r = regions[--region_count];
    return hipSuccess;
}

static bool is_here(hipMemLocation location) {
    return location.type == hipMemLocationTypeDevice && location.id == current_device;
}

static bool is_valid(const hipMemAllocationProp *p) {
    return p && p->type == hipMemAllocationTypePinned && is_here(p->location);
}

hipError_t hipMemGetAllocationGranularity(size_t *granularity, const hipMemAllocationProp *p,
                                          hipMemAllocationGranularity_flags option) {
    ENTER();
    REQUIRE(is_valid(p) && option == hipMemAllocationGranularityMinimum, hipErrorInvalidValue);
    *granularity = PAGE;
    return hipSuccess;
}

hipError_t hipMemAddressReserve(void **pointer, size_t size, size_t alignment, void *wanted,
                                unsigned long long flags) {
    ENTER();
    REQUIRE(!double_has("no_vmm"), hipErrorNotSupported);
    REQUIRE(size && size % PAGE == 0 && !alignment && !wanted && !flags, hipErrorInvalidValue);
    *pointer = map(size, double_has("leaky_vmm") ? PROT_READ : PROT_NONE);
    REQUIRE(*pointer, hipErrorOutOfMemory);
    regions[region_count++] = (struct Region){.start = *pointer, .size = size, .reserved = true};
    return hipSuccess;
}

hipError_t hipMemAddressFree(void *pointer, size_t size) {
    ENTER();
    struct Region *r = region_of(pointer);
    REQUIRE(r && r->start == pointer && r->size == size && !r->mapped, hipErrorInvalidValue);
    munmap(pointer, size);
    *r = regions[--region_count];
    return hipSuccess;
}

hipError_t hipMemCreate(hipMemGenericAllocationHandle_t *memory, size_t size,
                        const hipMemAllocationProp *p, unsigned long long flags) {
    ENTER();
    REQUIRE(is_valid(p) && size && size % PAGE == 0 && !flags, hipErrorInvalidValue);
    REQUIRE(size <= MEMORY_BYTES, hipErrorOutOfMemory);
    *memory = calloc(1, sizeof **memory);
    (*memory)->size = size;
    return hipSuccess;
}

hipError_t hipMemRelease(hipMemGenericAllocationHandle_t memory) {
    ENTER();
    REQUIRE(memory && !memory->mappings, hipErrorInvalidValue);
    free(memory);
    return hipSuccess;
}

hipError_t hipMemMap(void *pointer, size_t size, size_t offset,
                     hipMemGenericAllocationHandle_t memory, unsigned long long flags) {
    ENTER();
    struct Region *r = region_of(pointer);
    REQUIRE(r && r->reserved && !r->mapped && (char *)pointer + size <= r->start + r->size,
            hipErrorInvalidValue);
    REQUIRE(memory && memory->size == size && (size_t)pointer % PAGE == 0 && !offset && !flags,
            hipErrorInvalidValue);
    r->mapped = pointer, r->mapped_size = size, r->memory = memory, memory->mappings++;
    return hipSuccess;
}

static struct Region *whole_mapping(void *pointer, size_t size) {
    struct Region *r = region_of(pointer);
    return r && r->reserved && r->mapped == pointer && r->mapped_size == size ? r : NULL;
}

hipError_t hipMemSetAccess(void *pointer, size_t size, const hipMemAccessDesc *access,
                           size_t count) {
    ENTER();
    REQUIRE(whole_mapping(pointer, size) && access && count == 1, hipErrorInvalidValue);
    REQUIRE(is_here(access->location) && access->flags == hipMemAccessFlagsProtReadWrite,
            hipErrorInvalidValue);
    mprotect(pointer, size, PROT_READ | PROT_WRITE);
    return hipSuccess;
}

/* It does not wait for queued work, which then faults. */
hipError_t hipMemUnmap(void *pointer, size_t size) {
    ENTER();
    struct Region *r = whole_mapping(pointer, size);
    REQUIRE(r, hipErrorInvalidValue);
    mmap(pointer, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    r->mapped = NULL, r->memory->mappings--;
    return hipSuccess;
}

typedef struct { void *to; const void *from; size_t size; int byte; } Transfer;

static void transfer(void *data) {
    Transfer *t = data;
    if (t->from) memcpy(t->to, t->from, t->size);
    else memset(t->to, t->byte, t->size);
}

hipError_t hipMemcpyAsync(void *to, const void *from, size_t size, hipMemcpyKind kind,
                          hipStream_t stream) {
    ENTER();
    REQUIRE(to && from && kind >= hipMemcpyHostToDevice, hipErrorInvalidValue);
    REQUIRE(holds(to, size) == (kind != hipMemcpyDeviceToHost), hipErrorInvalidValue);
    REQUIRE(holds(from, size) == (kind != hipMemcpyHostToDevice), hipErrorInvalidValue);
    return double_enqueue(stream, transfer, &(Transfer){to, from, size}, sizeof(Transfer));
}

hipError_t hipMemsetAsync(void *to, int byte, size_t size, hipStream_t stream) {
    ENTER();
    REQUIRE(holds(to, size), hipErrorInvalidValue);
    return double_enqueue(stream, transfer, &(Transfer){to, NULL, size, byte}, sizeof(Transfer));
}
