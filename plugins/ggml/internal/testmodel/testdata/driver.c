// What the ggml engine asks of libcuda.so.1. TEST_DRIVER is the version, or a negated error.
#include <stdlib.h>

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
