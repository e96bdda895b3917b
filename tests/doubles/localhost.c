/* Preloaded into Slurm, which listens on the address of whatever the machine is called. */
#include <stdio.h>

int gethostname(char *name, size_t size) { return snprintf(name, size, "localhost") < 0; }
