/* Between the double of the runtime and the code objects that the double of hiprtc makes. */
#pragma once

typedef struct KernelLaunch KernelLaunch;

typedef struct {
    /* Copies as many bytes of each argument as its parameter has, as a runtime does. */
    void (*pack)(void **arguments, char *packed);
    void (*run)(KernelLaunch *);
} Kernel;

struct KernelLaunch {
    const Kernel *kernel;
    unsigned grid[3], block[3], shared_bytes;
    void (*trap)(void);
    char arguments[1024];
};
