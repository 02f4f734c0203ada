// Device memory. Its addresses mean nothing to the host, so an access that goes around the checks crashes.
#pragma once
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <vector>

namespace emulator {

struct Allocation {
  // written has a 1 for each byte that has a value. The size is 0 once it is freed.
  char *bytes, *written;
  uint64_t size;
  int device;
};

inline std::vector<Allocation> allocations;
constexpr int mostDevices = 8;
inline uint64_t allocated[mostDevices];
// device is that of the call in progress. No other's memory can be reached.
inline int device;

// An address is a mark, the allocation's index and an offset. Like a real one, it is aligned to 256 bytes and no more.
constexpr uint64_t addressMark = 1ull << 62, firstOffset = 256;
constexpr int offsetBits = 38;

inline uint64_t allocate(uint64_t size) {
  allocations.push_back({(char*)malloc(size), (char*)calloc(size, 1), size, device});
  allocated[device] += size;
  return addressMark + ((allocations.size() - 1) << offsetBits) + firstOffset;
}

// find returns the part of an allocation that a range is, or one of size 0 if it is not inside any.
inline Allocation find(uint64_t address, uint64_t size) {
  uint64_t index = (address - addressMark) >> offsetBits, offset = address % (1ull << offsetBits);
  if (index >= allocations.size() || offset < firstOffset || offset - firstOffset + size > allocations[index].size) return {};
  if (allocations[index].device != device) return {};
  return {allocations[index].bytes + offset - firstOffset, allocations[index].written + offset - firstOffset, size, device};
}

inline bool release(uint64_t address) {
  if (!find(address, 1).size || address % (1ull << offsetBits) != firstOffset) return false;
  Allocation& a = allocations[(address - addressMark) >> offsetBits];
  free(a.bytes), free(a.written);
  allocated[device] -= a.size, a = {};
  return true;
}

}  // namespace emulator
