// What an engine has already: memory and a stream on its device. The driver is found at run time, so that the
// example builds with no CUDA toolkit.
#pragma once
#include <cstring>
#include <dlfcn.h>
#include <stdexcept>
#include <string>
#include <vector>

class Device {
public:
  const std::string name;
  void *stream = nullptr;

  // logitmus must have opened the device on this thread, which loads the driver and selects its context.
  explicit Device(std::string device) : name(std::move(device)) {
    if (name == "cpu")
      return;
    driver = dlopen(name == "emulator" ? "libcuda.so" : "libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    if (!driver)
      throw std::runtime_error("the CUDA driver is not loaded");
    call("cuStreamCreate", &stream, 0u);
  }
  Device(const Device &) = delete;

  ~Device() {
    for (void *memory : allocations)
      driver ? void(find<void *>("cuMemFree_v2")(memory)) : operator delete(memory);
    if (driver)
      find<void *>("cuStreamDestroy_v2")(stream);
  }

  // The copy lives as long as this object.
  template <class T> T *upload(const std::vector<T> &values) {
    const size_t bytes = values.size() * sizeof(T);
    void *memory = nullptr;
    driver ? call("cuMemAlloc_v2", &memory, bytes) : void(memory = operator new(bytes));
    allocations.push_back(memory);
    copy("cuMemcpyHtoDAsync_v2", memory, values.data(), bytes);
    return static_cast<T *>(memory);
  }

  template <class T> std::vector<T> download(const T *from, size_t count) {
    std::vector<T> values(count);
    copy("cuMemcpyDtoHAsync_v2", values.data(), from, count * sizeof(T));
    return values;
  }

private:
  void *driver = nullptr;
  std::vector<void *> allocations;

  template <class... Arguments> using Call = int (*)(Arguments...);

  template <class... Arguments> Call<Arguments...> find(const char *function) {
    return reinterpret_cast<Call<Arguments...>>(dlsym(driver, function));
  }

  template <class... Arguments> void call(const char *function, Arguments... arguments) {
    if (find<Arguments...>(function)(arguments...))
      throw std::runtime_error(std::string(function) + " failed");
  }

  void copy(const char *function, void *to, const void *from, size_t bytes) {
    if (!driver)
      return void(std::memcpy(to, from, bytes));
    call(function, to, from, bytes, stream);
    call("cuStreamSynchronize", stream);
  }
};
