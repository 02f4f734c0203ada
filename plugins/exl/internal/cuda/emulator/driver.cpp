// A stand-in for NVIDIA's libcuda, for tests. It has the calls that ../driver makes, and is stricter than the real one.
// The words that fault takes: backwards, capability, devices, lost, memory, memoryN, miscalculates, processors and version.
#include "context.h"

#include "../kernels/kernels.cu"

using namespace emulator;

#define API extern "C" [[gnu::visibility("default")]] Result

API cuGetErrorName(int result, const char** name) {
  *name = result == outOfMemory ? "CUDA_ERROR_OUT_OF_MEMORY" : result == illegalAddress ? "CUDA_ERROR_ILLEGAL_ADDRESS" : "CUDA_ERROR_OTHER";
  return success;
}
API cuGetErrorString(int, const char** text) { return *text = reason.c_str(), success; }
API cuDriverGetVersion(int* version) { return *version = fault("version", 12000), success; }

API cuInit(unsigned flags) {
  if (flags) return refuse(invalidValue, "flags must be 0");
  if (!fault("devices", 1)) return refuse(noDevice, "no CUDA-capable device is detected");
  return initialized = true, success;
}

static Result checkDevice(int device) {
  if (!initialized) return refuse(notInitialized, "cuInit was not called");
  return device >= 0 && device < std::min<int>(fault("devices", 1), mostDevices) ? success : refuse(invalidDevice, "invalid device ordinal");
}

API cuDeviceGetCount(int* count) { return *count = fault("devices", 1), checkDevice(0); }
API cuDeviceGet(int* device, int ordinal) { return *device = ordinal, checkDevice(ordinal); }
API cuDeviceGetName(char* name, int size, int device) { return snprintf(name, size, "Emulated GPU"), checkDevice(device); }

API cuDeviceGetAttribute(int* value, int attribute, int device) {
  switch (attribute) {
    case 16: *value = fault("processors", 2); break;
    case 75: *value = fault("capability", 80) / 10; break;
    case 76: *value = fault("capability", 80) % 10; break;
    default: return refuse(invalidValue, "the attribute is not emulated");
  }
  return checkDevice(device);
}

API cuDeviceTotalMem_v2(size_t* bytes, int device) { return *bytes = totalMemory(device), checkDevice(device); }

API cuDevicePrimaryCtxRetain(Context** result, int device) {
  std::lock_guard lock(mutex);
  if (Result r = checkDevice(device)) return r;
  return contexts[device].holders++, *result = contexts + device, success;
}

API cuDevicePrimaryCtxRelease_v2(int of) {
  std::lock_guard lock(mutex);
  Context& context = contexts[device = of];
  if (!context.holders) return refuse(invalidContext, "the context is not retained");
  if (--context.holders) return success;
  for (uint64_t i = 0; i < allocations.size(); i++) release(addressMark + (i << offsetBits) + firstOffset);
  return context = {}, success;
}

API cuCtxSetCurrent(Context* to) { return current = to, success; }

API cuMemGetInfo_v2(size_t* free, size_t* total) {
  return inContext([&] { return *free = freeMemory(), *total = totalMemory(device), success; });
}

API cuMemAlloc_v2(uint64_t* address, size_t size) {
  return outsideCapture([&] {
    if (!size) return refuse(invalidValue, "the size is 0");
    if (size > freeMemory()) return refuse(outOfMemory, "out of memory");
    return *address = allocate(size), success;
  });
}

API cuMemFree_v2(uint64_t address) {
  return outsideCapture([&] { return release(address) ? success : refuse(invalidValue, "that is not an allocation"); });
}

API cuMemAllocHost_v2(void** at, size_t size) {
  return outsideCapture([&] { return *at = memset(malloc(size), 0xff, size), pinned[(char*)*at] = size, success; });
}

API cuMemFreeHost(void* at) {
  return outsideCapture([&] { return pinned.erase((char*)at) ? (free(at), success) : refuse(invalidValue, "that is not pinned"); });
}

// Like the real calls, these two are asynchronous only for pinned memory.
API cuMemcpyHtoDAsync_v2(uint64_t to, const void* from, size_t size, Stream* stream) {
  return outsideCapture([&] {
    Result r = withRange(stream, to, size, [=](Allocation a) { memcpy(a.bytes, from, size), memset(a.written, 1, size); });
    return r || isPinned(from, size) ? r : drain(stream);
  });
}

API cuMemcpyDtoHAsync_v2(void* to, uint64_t from, size_t size, Stream* stream) {
  return outsideCapture([&] {
    Result r = withRange(stream, from, size, [=](Allocation a) {
      memchr(a.written, 0, size) ? lose("a copy to the host reads what nothing wrote") : (void)memcpy(to, a.bytes, size);
    });
    return r || isPinned(to, size) ? r : drain(stream);
  });
}

API cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t size, Stream* stream) {
  return inContext([&] {
    if (!find(from, size).size) return refuse(invalidValue, "the source is not inside an allocation");
    return withRange(stream, to, size, [=](Allocation a) {
      memcpy(a.bytes, find(from, size).bytes, size), memcpy(a.written, find(from, size).written, size);
    });
  });
}

API cuMemsetD8Async(uint64_t to, unsigned char value, size_t size, Stream* stream) {
  return inContext([&] { return withRange(stream, to, size, [=](Allocation a) { memset(a.bytes, value, size), memset(a.written, 1, size); }); });
}

API cuStreamCreate(Stream** stream, unsigned) {
  return inContext([&] { return current->streams.insert(*stream = new Stream), success; });
}

API cuStreamDestroy_v2(Stream* stream) {
  return outsideCapture([&] { return current->streams.erase(stream) ? (delete stream, success) : invalidHandle; });
}

API cuStreamSynchronize(Stream* stream) {
  return outsideCapture([&] { return drain(stream); });
}

API cuModuleLoadData(void** module, const void* image) {
  return outsideCapture([&] {
    std::string ptx = (const char*)image;
    for (auto& [name, kernel] : kernels) {
      if (Result r = checkEntry(ptx, name, kernel)) return r;
    }
    current->awaits = ptx.find("\n griddepcontrol.wait;") != ptx.npos;
    bool hopper = ptx.find("\n.target sm_90\n") != ptx.npos;
    if (hopper ? fault("capability", 80) < 90 : current->awaits) return refuse(invalidPTX, "the PTX is for a newer card");
    return current->module.insert(kernels.begin(), kernels.end()), *module = &current->module, success;
  });
}

API cuModuleUnload(void* module) {
  return outsideCapture([&] { return module == &current->module ? success : invalidHandle; });
}

using Function = std::pair<const std::string, Kernel>;

API cuModuleGetFunction(Function** function, void* module, const char* name) {
  return inContext([&] {
    if (module != &current->module || !kernels.count(name)) return refuse(notFound, std::string("there is no kernel ") + name);
    return *function = &*current->module.find(name), success;
  });
}

struct LaunchConfig {
  unsigned x, y, z, threads, blockY, blockZ, sharedBytes;
  Stream* stream;
  struct { int id, padding, value; }* attributes;
  unsigned attributeCount;
};

API cuLaunchKernelEx(const LaunchConfig* config, Function* function, void** parameters, void** extra) {
  return inContext([&] {
    auto [x, y, z, threads, blockY, blockZ, sharedBytes, stream, attributes, attributeCount] = *config;
    if (attributeCount) {
      if (attributeCount > 1 || attributes->id != 6 || attributes->value != 1) return refuse(invalidValue, "that attribute is not emulated");
      if (!current->awaits) return refuse(invalidValue, "the launch overlaps another, and does not wait for it");
      if (current->capture.stream && fault("version", 12000) < 12030) return refuse(captureUnsupported, "this driver's graphs cannot overlap launches");
    }
    if (!function) return refuse(invalidHandle, "there is no such kernel");
    const auto& [name, kernel] = *function;
    if (!current->module.count(name) || function != &*current->module.find(name)) return refuse(invalidHandle, name + " is another context's");
    if (!x || !y || !z || x >> 31 || y > 65535 || z > 65535) return refuse(invalidValue, name + ": the grid is out of range");
    if (!threads || threads > kernel.threads) return refuse(invalidValue, name + ": the block is out of range");
    if (threads % 32 || blockY != 1 || blockZ != 1 || sharedBytes || extra) return refuse(invalidValue, name + ": that launch is not emulated");
    std::vector<char> copy((char*)parameters[0], (char*)parameters[0] + kernel.parameterBytes);
    return enqueue(stream, [=, grid = dim3{x, y, z}, threads = threads] {
      if (!run(function->second.body, copy.data(), grid, threads)) lose(function->first + ": " + failure);
    });
  });
}

API cuStreamBeginCapture_v2(Stream* stream, int) {
  return outsideCapture([&] {
    if (!current->streams.count(stream)) return refuse(captureUnsupported, "only a stream that was created can be captured");
    return current->capture = {stream, std::this_thread::get_id(), false, {}}, success;
  });
}

API cuStreamEndCapture(Stream* stream, Work** graph) {
  return inContext([&] {
    if (stream != current->capture.stream) return refuse(illegalState, "the stream is not being captured");
    if (current->capture.thread != std::this_thread::get_id()) return refuse(captureWrongThread, "another thread began the capture");
    Capture capture = std::exchange(current->capture, {});
    if (capture.invalidated) return *graph = nullptr, refuse(captureInvalidated, "a call invalidated the capture");
    return current->graphs.insert(*graph = new Work(capture.work)), success;
  });
}

API cuGraphInstantiateWithFlags(Work** executable, Work* graph, unsigned long long) {
  return outsideCapture([&] {
    if (!current->graphs.count(graph)) return refuse(invalidValue, "there is no such graph");
    if (!freeMemory()) return refuse(outOfMemory, "out of memory");
    return current->executables.insert(*executable = new Work(*graph)), success;
  });
}

API cuGraphLaunch(Work* executable, Stream* stream) {
  return outsideCapture([&] {
    if (!current->executables.count(executable)) return refuse(invalidValue, "there is no such executable graph");
    for (auto& work : *executable) {
      if (Result r = enqueue(stream, work)) return r;
    }
    return success;
  });
}

API cuGraphDestroy(Work* graph) {
  return inContext([&] { return current->graphs.erase(graph) ? (delete graph, success) : invalidValue; });
}

API cuGraphExecDestroy(Work* executable) {
  return inContext([&] { return current->executables.erase(executable) ? (delete executable, success) : invalidValue; });
}
