/* Shared by the files of the double of the HIP runtime. */
#pragma once
#include "double.h"

#define MEMORY_BYTES (4ul << 30)
#define REQUIRE(condition, error) do { if (!(condition)) return last_error = (error); } while (0)
#define ENTER() REQUIRE(!sticky_error, sticky_error)

extern hipError_t last_error, sticky_error;
extern int current_device;
void run_queued_work(void);
