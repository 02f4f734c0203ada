// What the ggml engine asks of libcuda.so.1. TEST_DRIVER is the version, or a negated error.
#include <stdlib.h>
#include <string.h>

static int setting(void) { return getenv("TEST_DRIVER") ? atoi(getenv("TEST_DRIVER")) : 13040; }

int cuInit(unsigned flags) { return setting() < 0 ? -setting() : 0; }

int cuDriverGetVersion(int *version) {
    *version = setting();
    return 0;
}

int cuGetErrorString(int status, const char **text) {
    *text = status == 100 ? "no CUDA-capable device is detected" : NULL;
    return *text == NULL;
}

int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGet(int *device, int index) { return *device = index, 0; }
int cuDeviceGetName(char *name, int size, int device) { return strncpy(name, "test device", size), 0; }

// The compute capability is a T4's, 7.5.
int cuDeviceGetAttribute(int *value, int attribute, int device) { return *value = attribute == 75 ? 7 : 5, 0; }
