// The entry points of the CUDA driver that the host code calls.
// Work runs at once on the calling thread, unless its stream is being captured into a graph.
#include "runtime.h"
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <utility>

namespace simt {
namespace {
using Work = std::function<Status()>;
using Graph = std::vector<Work>;
struct Stream {
  Graph *capture = nullptr;
};
// A kernel, compiled without and with checks.
struct Function {
  const Kernel *builds[2];
};
struct Counters {
  uint64_t launches, allocations, waits;
};

// CUstreamCaptureMode.
enum CaptureMode { GLOBAL, THREAD_LOCAL, RELAXED };

struct HostThread {
  uint64_t seed = 0;
  bool checked = false;
  void *context = nullptr;
  unsigned captures = 0;
  bool captures_invalidated = false;
  CaptureMode capture_mode = GLOBAL;
  Counters counters{};
  std::string cause;
};
thread_local HostThread host;
char primary_context;

std::vector<Function> &functions() {
  static std::vector<Function> enrolled;
  return enrolled;
}

Function *find_function(const char *name) {
  for (Function &function : functions())
    if (!strcmp(function.builds[function.builds[0] ? 0 : 1]->name, name))
      return &function;
  return nullptr;
}

Status submit(Stream *stream, Work work) {
  if (!host.context)
    return refuse(INVALID_CONTEXT, "no context is current on this thread");
  if (!stream || !stream->capture)
    return work();
  stream->capture->push_back(std::move(work));
  return SUCCESS;
}

// As in a driver, a call that is refused also spoils the capture.
Status invalidate_captures(const char *action) {
  host.captures_invalidated = true;
  return refuse(CAPTURE_UNSUPPORTED, format("%s while a stream is being captured", action));
}

// For what a graph cannot hold, which NVIDIA calls "potentially unsafe".
Status outside_capture(const char *action) {
  if (!host.context)
    return refuse(INVALID_CONTEXT, "no context is current on this thread");
  return host.captures && host.capture_mode != RELAXED ? invalidate_captures(action) : SUCCESS;
}

Status in_bounds(uintptr_t address, size_t bytes) {
  if (!bytes || nearest_allocation(address, false).holds(address, bytes))
    return SUCCESS;
  return refuse(INVALID_VALUE, format("a copy or fill of %zu bytes leaves its buffer", bytes));
}

Status copy(uintptr_t device, void *to, const void *from, size_t bytes) {
  if (Status status = in_bounds(device, bytes))
    return status;
  memmove(to, from, bytes);
  return SUCCESS;
}

// So that a test can count the launches of other processes.
void log_launch(const Kernel &kernel) {
  static const char *path = getenv("LOGITMUS_EMULATOR_LAUNCH_LOG");
  if (FILE *log = path ? fopen(path, "a") : nullptr) {
    fprintf(log, "%s\n", kernel.name);
    fclose(log);
  }
}

template <class T> Status give(T *out, typename Same<T>::Type value) {
  *out = value;
  return SUCCESS;
}

template <class T> Status destroy(T *object) {
  delete object;
  return SUCCESS;
}
} // namespace

bool enrol(const Kernel &kernel) {
  Function *function = find_function(kernel.name);
  if (!function)
    function = &functions().emplace_back();
  function->builds[kernel.checked] = new Kernel(kernel);
  return true;
}

Status refuse(Status status, const std::string &cause) {
  host.cause = cause;
  return status;
}

std::string format(const char *pattern, ...) {
  char text[1024];
  va_list values;
  va_start(values, pattern);
  vsnprintf(text, sizeof text, pattern, values);
  va_end(values);
  return text;
}

#define API extern "C" __attribute__((visibility("default"))) int

API emulatorConfigure(uint64_t seed, bool checked) {
  host.seed = seed;
  host.checked = checked;
  return SUCCESS;
}
API emulatorCounters(Counters *counters) { return give(counters, host.counters); }
// Address 0 stands for all buffers, as this thread's launches used them.
API emulatorTakeTraffic(uintptr_t address, Traffic *traffic) {
  if (!address)
    return give(traffic, std::exchange(thread_traffic(), {}));
  const Allocation buffer = nearest_allocation(address, false);
  return buffer.holds(address, 1) ? give(traffic, std::exchange(*buffer.traffic, {})) : INVALID_VALUE;
}

API cuInit(unsigned) { return SUCCESS; }
API cuGetErrorString(int, const char **text) { return give(text, host.cause.c_str()); }
// The second shares all with the first. It is there to be told apart.
API cuDeviceGet(int *device, int ordinal) {
  return unsigned(ordinal) < 2 ? give(device, ordinal)
                               : refuse(INVALID_DEVICE, "the emulator has two devices");
}
API cuDeviceGetName(char *name, int capacity, int) {
  snprintf(name, capacity, "%s", "logitmus CPU emulator");
  return SUCCESS;
}
API cuDevicePrimaryCtxRetain(void **context, int) { return give(context, &primary_context); }
API cuDevicePrimaryCtxRelease_v2(int) { return SUCCESS; }
API cuCtxSetCurrent(void *context) { return give(&host.context, context); }

API cuMemAlloc_v2(uintptr_t *address, size_t bytes) {
  if (Status status = outside_capture("allocating"))
    return status;
  host.counters.allocations++;
  return allocate(bytes, address);
}
API cuMemFree_v2(uintptr_t address) {
  Status status = outside_capture("freeing");
  return status ? status : release(address);
}
API cuMemcpyHtoDAsync_v2(uintptr_t to, const void *from, size_t bytes, Stream *stream) {
  return submit(stream, [=] { return copy(to, reinterpret_cast<void *>(to), from, bytes); });
}
API cuMemcpyDtoHAsync_v2(void *to, uintptr_t from, size_t bytes, Stream *stream) {
  return submit(stream, [=] { return copy(from, to, reinterpret_cast<void *>(from), bytes); });
}
API cuMemcpyDtoDAsync_v2(uintptr_t to, uintptr_t from, size_t bytes, Stream *stream) {
  return submit(stream, [=] {
    Status status = in_bounds(from, bytes);
    return status ? status : copy(to, reinterpret_cast<void *>(to), reinterpret_cast<void *>(from), bytes);
  });
}
API cuMemsetD8Async(uintptr_t to, unsigned char value, size_t bytes, Stream *stream) {
  return submit(stream, [=] {
    Status status = in_bounds(to, bytes);
    if (!status)
      memset(reinterpret_cast<void *>(to), value, bytes);
    return status;
  });
}

API cuModuleLoadData(std::string **module, const char *ptx) { return give(module, new std::string(ptx)); }
API cuModuleUnload(std::string *module) {
  Status status = outside_capture("unloading a module");
  return status ? status : destroy(module);
}
API cuModuleGetFunction(Function **function, std::string *module, const char *name) {
  if (module->find(format(".entry %s(", name)) == std::string::npos)
    return refuse(NOT_FOUND, format("the PTX has no kernel %s: run scripts/build-ptx", name));
  *function = find_function(name);
  return *function ? SUCCESS : refuse(NOT_FOUND, format("no kernel %s was compiled into the emulator", name));
}

// The argument must come in `extra`, as {BUFFER_POINTER, bytes, BUFFER_SIZE, &size, END}: only that form
// states a size, which can then be checked against the kernel's.
API cuLaunchKernel(Function *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned threads,
                   unsigned block_y, unsigned block_z, unsigned dynamic_shared, Stream *stream, void **,
                   void **extra) {
  const Kernel *kernel = function->builds[host.checked];
  if (!grid_x || grid_x >> 31 || !grid_y || grid_y >> 16 || !threads || threads > kernel->max_threads)
    return refuse(INVALID_VALUE, format("kernel %s cannot run as (%u, %u) blocks of %u threads", kernel->name,
                                        grid_x, grid_y, threads));
  const bool sized = extra && uintptr_t(extra[0]) == 1 && uintptr_t(extra[2]) == 2;
  if (!sized || threads % WARP || grid_z != 1 || block_y != 1 || block_z != 1 || dynamic_shared ||
      uint64_t(grid_x) * grid_y >> 31)
    return refuse(NOT_SUPPORTED,
                  format("kernel %s: only flat blocks of whole warps, with static shared memory "
                         "and one sized argument, are emulated",
                         kernel->name));
  const char *argument = static_cast<const char *>(extra[1]);
  const size_t bytes = *static_cast<const size_t *>(extra[3]);
  if (bytes != kernel->argument_bytes)
    return refuse(INVALID_VALUE, format("kernel %s takes an argument of %zu bytes, and was given %zu",
                                        kernel->name, kernel->argument_bytes, bytes));
  Launch launch{kernel, {grid_x, grid_y}, threads, {argument, argument + bytes}, host.seed};
  return submit(stream, [launch = std::move(launch)] {
    host.counters.launches++;
    log_launch(*launch.kernel);
    return execute(launch);
  });
}

API cuStreamCreate(Stream **stream, unsigned) { return give(stream, new Stream); }
API cuStreamDestroy_v2(Stream *stream) { return destroy(stream); }
API cuStreamSynchronize(Stream *stream) {
  if (Status status = stream && stream->capture ? invalidate_captures("waiting") : outside_capture("waiting"))
    return status;
  host.counters.waits++;
  return SUCCESS;
}

// The emulator keeps no time. Its clock counts launches, so that a test can see what lies between two events.
API cuEventCreate(uint64_t **event, unsigned) { return give(event, new uint64_t(0)); }
API cuEventDestroy_v2(uint64_t *event) { return destroy(event); }
API cuEventRecord(uint64_t *event, Stream *stream) {
  return submit(stream, [=] { return give(event, host.counters.launches); });
}
API cuEventElapsedTime(float *elapsed, uint64_t *start, uint64_t *end) {
  return give(elapsed, *end - *start);
}

API cuThreadExchangeStreamCaptureMode(CaptureMode *mode) {
  return give(mode, std::exchange(host.capture_mode, *mode));
}
// Every capture is taken to be THREAD_LOCAL.
API cuStreamBeginCapture_v2(Stream *stream, CaptureMode) {
  if (!stream || stream->capture)
    return refuse(CAPTURE_UNSUPPORTED,
                  "the default stream, or one already being captured, cannot be captured");
  if (!host.captures++)
    host.captures_invalidated = false;
  return give(&stream->capture, new Graph);
}
API cuStreamEndCapture(Stream *stream, Graph **graph) {
  if (!stream || !stream->capture)
    return refuse(INVALID_VALUE, "the stream is not being captured");
  host.captures--;
  *graph = std::exchange(stream->capture, nullptr);
  if (!host.captures_invalidated)
    return SUCCESS;
  delete std::exchange(*graph, nullptr);
  return refuse(CAPTURE_INVALIDATED, "a call that was refused during the capture has invalidated it");
}
API cuGraphInstantiateWithFlags(Graph **executable, Graph *graph, unsigned long long) {
  return give(executable, new Graph(*graph));
}
API cuGraphLaunch(Graph *executable, Stream *stream) {
  for (const Work &work : *executable)
    if (Status status = submit(stream, work))
      return status;
  return SUCCESS;
}
API cuGraphDestroy(Graph *graph) { return destroy(graph); }
API cuGraphExecDestroy(Graph *executable) {
  Status status = outside_capture("destroying a graph");
  return status ? status : destroy(executable);
}
} // namespace simt
