// A CUDA driver with the defect that its macros give it. The emulator, which it is linked to, does the rest.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

#ifndef VERSION
#define VERSION 12000
#endif
#ifndef INIT_STATUS
#define INIT_STATUS 0
#endif
#ifndef DEVICES
#define DEVICES 1
#endif
#ifndef MAJOR
#define MAJOR 9
#endif

int cuInit(unsigned flags) { return INIT_STATUS; }
int cuDeviceGet(int *device, int ordinal) { return *device = 0; }
int cuDeviceGetCount(int *count) { return *count = DEVICES, 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) {
  return *value = attribute == 75 ? MAJOR : 0, 0;
}
#if VERSION
int cuDriverGetVersion(int *version) { return *version = VERSION, 0; }
#endif

#ifdef CONTEXT_STATUS
int cuDevicePrimaryCtxRetain(void **context, int device) { return CONTEXT_STATUS; }
#endif
#ifdef MODULE_STATUS
int cuModuleLoadData(void **module, const char *ptx) { return MODULE_STATUS; }
#endif

#ifdef FAILING_ALLOCATION
int cuMemAlloc_v2(void **address, size_t bytes) {
  static int calls;
  int (*allocate)(void **, size_t) = dlsym(RTLD_NEXT, "cuMemAlloc_v2");
  return ++calls == FAILING_ALLOCATION ? 2 : allocate(address, bytes);
}
#endif
