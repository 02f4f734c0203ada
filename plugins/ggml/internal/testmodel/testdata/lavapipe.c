// A Vulkan driver that is lavapipe, except that it never destroys a buffer's handle. The buffer's memory is still freed.
//
// ggml leaves old buffers in the bindings that a shader does not use, as Vulkan allows. The lavapipe of Mesa 22.3
// (Debian 12) counts references to those too, and so writes to freed memory. That of Mesa 25.0 does not, but takes
// five times as long to compile the shaders.
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

typedef void *lookup(void *owner, const char *name);

static lookup *of_device;

static void *lavapipe(const char *name) { return dlsym(dlopen("libvulkan_lvp.so", RTLD_NOW), name); }

static void keep(void *device, uint64_t buffer, const void *allocator) {}

static void *device_function(void *device, const char *name) {
    return strcmp(name, "vkDestroyBuffer") ? of_device(device, name) : keep;
}

void *vk_icdGetInstanceProcAddr(void *instance, const char *name) {
    void *function = ((lookup *)lavapipe(__func__))(instance, name);
    if (!function || strcmp(name, "vkGetDeviceProcAddr")) return function;
    of_device = function;
    return device_function;
}

void *vk_icdGetPhysicalDeviceProcAddr(void *instance, const char *name) { return ((lookup *)lavapipe(__func__))(instance, name); }

int vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version) { return ((int (*)(uint32_t *))lavapipe(__func__))(version); }
