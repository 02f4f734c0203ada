// The state of the test driver, and the rules that every call is held to.
#pragma once
#include <fstream>
#include <functional>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include "device.h"

namespace emulator {

enum Result {
  success = 0, invalidValue = 1, outOfMemory = 2, notInitialized = 3, noDevice = 100, invalidDevice = 101,
  invalidContext = 201, invalidPTX = 218, invalidHandle = 400, illegalState = 401, notFound = 500, illegalAddress = 700,
  captureUnsupported = 900, captureInvalidated = 901, captureWrongThread = 908,
};

// fault returns the number after a word in the file that $EMULATED_GPU_FAULTS names, such as "lost 1".
// The file is read every time, so that a test can break a running engine's device.
inline int64_t fault(const char* word, int64_t otherwise = 0) {
  const char* path = getenv("EMULATED_GPU_FAULTS");
  std::ifstream file(path ? path : "");
  std::string name;
  for (int64_t value; file >> name >> value;) {
    if (name == word) return value;
  }
  return otherwise;
}

using Work = std::vector<std::function<void()>>;

// Nothing runs until the host waits for it, so a host that forgets to wait reads stale results.
struct Stream {
  Work queued;
};

struct Capture {
  Stream* stream;
  std::thread::id thread;
  bool invalidated;
  Work work;
};

// Module is a context's copy of the kernels.
using Module = std::map<std::string, Kernel>;

inline struct Context {
  int holders;
  // lost stays until the context is destroyed.
  bool lost;
  std::set<Stream*> streams;
  std::set<Work*> graphs, executables;
  Module module;
  // awaits says that the module's kernels wait for earlier launches.
  bool awaits;
  Capture capture;
} contexts[mostDevices];

inline std::mutex mutex;
inline bool initialized;
inline thread_local Context* current;
// With unified addresses, every context can use what one has pinned.
inline std::map<char*, size_t> pinned;
// reason goes with the last error.
inline std::string reason;

inline Result refuse(Result result, const std::string& why) { return reason = why, result; }

inline void lose(const std::string& why) {
  if (!current->lost) current->lost = true, reason = why;
}

inline Result inContext(const std::function<Result()>& call) {
  std::lock_guard lock(mutex);
  if (!current || !current->holders) return refuse(invalidContext, "no context is current on this thread");
  device = current - contexts;
  return current->lost ? illegalAddress : call();
}

// outsideCapture is for the calls that a capture forbids.
inline Result outsideCapture(const std::function<Result()>& call) {
  return inContext([&] {
    if (!current->capture.stream) return call();
    current->capture.invalidated = true;
    return refuse(captureUnsupported, "the call is not allowed during a capture");
  });
}

inline Result enqueue(Stream* stream, std::function<void()> work) {
  if (!current->streams.count(stream)) return refuse(invalidHandle, "there is no such stream");
  (stream == current->capture.stream ? current->capture.work : stream->queued).push_back(std::move(work));
  return success;
}

inline Result drain(Stream* stream) {
  if (!current->streams.count(stream)) return refuse(invalidHandle, "there is no such stream");
  if (fault("lost")) lose("the device was lost on purpose");
  backwards = fault("backwards"), misreading = fault("miscalculates");
  for (auto& work : stream->queued) {
    if (!current->lost) work();
  }
  stream->queued.clear();
  return current->lost ? illegalAddress : success;
}

inline bool isPinned(const void* at, size_t size) {
  auto after = pinned.upper_bound((char*)at);
  return after != pinned.begin() && (char*)at + size <= std::prev(after)->first + std::prev(after)->second;
}

// withRange runs work on device memory, which may have been freed since the work was queued.
inline Result withRange(Stream* stream, uint64_t address, size_t size, std::function<void(Allocation)> work) {
  if (!find(address, size).size) return refuse(invalidValue, "the range is not inside an allocation");
  return enqueue(stream, [=] { find(address, size).size ? work(find(address, size)) : lose("memory was freed while in use"); });
}

// The word "memory1" is for device 1 alone.
inline int64_t totalMemory(int of) { return fault(("memory" + std::to_string(of)).c_str(), fault("memory", 4ll << 30)); }
inline uint64_t freeMemory() { return std::max<int64_t>(totalMemory(device) - allocated[device], 0); }

// checkEntry holds the PTX to the source that was compiled here.
inline Result checkEntry(const std::string& ptx, const std::string& name, const Kernel& kernel) {
  std::string entry = ".entry " + name + "(\n.param .align 8 .b8 " + name + "_param_0[" + std::to_string(kernel.parameterBytes) +
                      "]\n)\n.maxntid " + std::to_string(kernel.threads) + ", 1, 1\n";
  return ptx.find(entry) != ptx.npos ? success : refuse(invalidPTX, "the PTX lacks " + entry);
}

}  // namespace emulator
