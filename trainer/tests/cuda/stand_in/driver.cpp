// A stand-in for libcuda: the calls that the trainer makes, as NVIDIA's driver API reference describes them.
//
// It runs the kernels' sources, never their PTX, of which it reads only the declarations. Work on the stream is put
// off until something waits for it, so a host that forgets to wait gets wrong answers. The machine is described by:
//
//   STAND_IN_GPUS            compute capabilities, such as 90,60; empty for none
//   STAND_IN_DRIVER          as cuDriverGetVersion gives it
//   STAND_IN_FREE_BYTES      of each GPU's memory
//   STAND_IN_INIT_ERROR      what cuInit returns
//   STAND_IN_FAILING_LAUNCH  the number of the launch that meets a memory fault, counted from 1
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "grid.h"

namespace {

enum Status {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_CONTEXT = 201,
    ECC_UNCORRECTABLE = 214,
    INVALID_PTX = 218,
    UNSUPPORTED_PTX_VERSION = 222,
    INVALID_HANDLE = 400,
    NOT_FOUND = 500,
    NOT_READY = 600,
    SYSTEM_DRIVER_MISMATCH = 803,
};

constexpr size_t DEFAULT_SHARED_BYTES = 48 << 10, PAGE_BYTES = 2 << 20;
// Few, so that small tables already give a block several passes.
constexpr int MULTIPROCESSORS = 2;

struct Card {
    int index, capability;

    // From the programming guide's table of compute capabilities.
    size_t most_shared_bytes() const {
        const std::map<int, size_t> kibibytes = {{70, 96}, {75, 64}, {80, 163}, {86, 99}, {89, 99}, {90, 227}};
        return kibibytes.count(capability) ? kibibytes.at(capability) << 10 : DEFAULT_SHARED_BYTES;
    }
};

struct Function {
    const KernelSource* source;
    unsigned most_threads;
    size_t most_dynamic_shared_bytes;
};

struct Event {
    bool has_happened;
};

// Each allocation's start and size.
struct Allocations : std::map<char*, size_t> {
    bool hold(const void* start, size_t bytes) const {
        auto found = upper_bound((char*)start);
        return found != begin() && (--found, (char*)start + bytes <= found->first + found->second);
    }
};

bool is_initialised;
std::vector<Card> visible;
thread_local Card* current;
Allocations device_memory, pinned_memory;
std::map<std::string, Function> functions;
std::vector<std::function<void()>> stream;
long launches;
// Once a kernel has failed, so does every later call.
Status sticky_error;

long setting(const char* name, long otherwise) { return getenv(name) ? atol(getenv(name)) : otherwise; }
long driver_version() { return setting("STAND_IN_DRIVER", 12000); }

std::vector<std::string> split(const char* list) {
    std::vector<std::string> entries;
    std::istringstream text(list);
    for (std::string entry; getline(text, entry, ',');) entries.push_back(entry);
    return entries;
}

// Large allocations take whole pages, and small ones share them.
size_t footprint(size_t bytes) {
    const size_t unit = bytes > PAGE_BYTES / 2 ? PAGE_BYTES : 512;
    return (bytes + unit - 1) / unit * unit;
}

size_t free_bytes() {
    size_t left = setting("STAND_IN_FREE_BYTES", 16l << 30);
    for (const auto& [start, bytes] : device_memory) left -= footprint(bytes);
    return left;
}

Status context_status() { return !is_initialised ? NOT_INITIALIZED : !current ? INVALID_CONTEXT : sticky_error; }

Status drain() {
    for (const auto& work : stream) {
        if (!sticky_error) work();
    }
    stream.clear();
    return sticky_error;
}

Status enqueue(std::function<void()> work) {
    stream.push_back(std::move(work));
    return SUCCESS;
}

Status release(Allocations& allocations, char* start) {
    if (!allocations.erase(start)) return INVALID_VALUE;
    // The reference does not promise that freeing waits, so queued work is left to meet the freed memory.
    free(start);
    return SUCCESS;
}

// The number after the first `marker` at or after `text`.
long number_after(const char* text, const char* marker) {
    const char* const found = strstr(text, marker);
    return found ? atol(found + strlen(marker)) : -1;
}

}  // namespace

#define REQUIRE(condition, otherwise) \
    if (!(condition)) return otherwise
#define REQUIRE_CONTEXT() REQUIRE(context_status() == SUCCESS, context_status())
#define REQUIRE_DEVICE(device)                \
    REQUIRE(is_initialised, NOT_INITIALIZED); \
    REQUIRE(size_t(device) < visible.size(), INVALID_DEVICE)
// No other stream can be created here.
#define REQUIRE_STREAM(handle) \
    REQUIRE_CONTEXT();         \
    REQUIRE(!handle, INVALID_HANDLE)

extern "C" {

Status cuGetErrorString(Status status, const char** text) {
    static const std::map<Status, const char*> texts = {
        {INVALID_VALUE, "invalid argument"},
        {OUT_OF_MEMORY, "out of memory"},
        {ECC_UNCORRECTABLE, "uncorrectable ECC error encountered"},
        {SYSTEM_DRIVER_MISMATCH, "system has unsupported display driver / cuda driver combination"},
    };
    *text = texts.count(status) ? texts.at(status) : nullptr;
    return *text ? SUCCESS : INVALID_VALUE;
}

Status cuDriverGetVersion(int* version) { return *version = driver_version(), SUCCESS; }

Status cuInit(unsigned flags) {
    REQUIRE(flags == 0, INVALID_VALUE);
    if (const long error = setting("STAND_IN_INIT_ERROR", 0)) return Status(error);
    REQUIRE(!is_initialised, SUCCESS);
    std::vector<Card> cards;
    for (const auto& entry : split(getenv("STAND_IN_GPUS") ?: "90")) cards.push_back({int(cards.size()), stoi(entry)});
    if (const char* const assigned = getenv("CUDA_VISIBLE_DEVICES")) {
        // Indices or UUIDs, up to the first that is invalid.
        for (const auto& entry : split(assigned)) {
            const size_t before = visible.size();
            for (const Card& card : cards) {
                const std::string index = std::to_string(card.index);
                if (entry == index || entry == "GPU-0000000" + index) visible.push_back(card);
            }
            if (visible.size() == before) break;
        }
    } else {
        visible = cards;
    }
    is_initialised = !visible.empty();
    return is_initialised ? SUCCESS : NO_DEVICE;
}

Status cuDeviceGetCount(int* count) {
    REQUIRE(is_initialised, NOT_INITIALIZED);
    return *count = visible.size(), SUCCESS;
}

Status cuDeviceGet(int* device, int ordinal) {
    REQUIRE_DEVICE(ordinal);
    return *device = ordinal, SUCCESS;
}

Status cuDeviceGetName(char* name, int size, int device) {
    REQUIRE_DEVICE(device);
    snprintf(name, size, "Emulated GPU %d", visible[device].index);
    return SUCCESS;
}

Status cuDeviceGetAttribute(int* value, int attribute, int device) {
    REQUIRE_DEVICE(device);
    enum { SHARED = 8, MULTIPROCESSOR_COUNT = 16, MAJOR = 75, MINOR = 76, SHARED_OPT_IN = 97 };
    const Card card = visible[device];
    switch (attribute) {
    case SHARED: return *value = DEFAULT_SHARED_BYTES, SUCCESS;
    case MULTIPROCESSOR_COUNT: return *value = MULTIPROCESSORS, SUCCESS;
    case MAJOR: return *value = card.capability / 10, SUCCESS;
    case MINOR: return *value = card.capability % 10, SUCCESS;
    case SHARED_OPT_IN: return *value = card.most_shared_bytes(), SUCCESS;
    }
    die("that device attribute is not modelled");
}

Status cuDevicePrimaryCtxRetain(Card** context, int device) {
    REQUIRE_DEVICE(device);
    return *context = &visible[device], SUCCESS;
}

Status cuDevicePrimaryCtxRelease_v2(int device) {
    REQUIRE_DEVICE(device);
    if (!sticky_error && !(device_memory.empty() && pinned_memory.empty())) die("memory outlives its context");
    return current = nullptr, SUCCESS;
}

Status cuCtxSetCurrent(Card* context) {
    REQUIRE(is_initialised, NOT_INITIALIZED);
    return current = context, SUCCESS;
}

Status cuModuleLoadDataEx(void** module, const char* ptx, unsigned count, const int* options, void** values) {
    REQUIRE_CONTEXT();
    enum { ERROR_LOG_BUFFER = 5, ERROR_LOG_BUFFER_SIZE_BYTES = 6 };
    char* log = nullptr;
    size_t log_bytes = 0;
    for (unsigned index = 0; index < count; index++) {
        switch (options[index]) {
        case ERROR_LOG_BUFFER: log = static_cast<char*>(values[index]); break;
        case ERROR_LOG_BUFFER_SIZE_BYTES: log_bytes = uintptr_t(values[index]); break;
        default: die("that option of the compiler is not modelled");
        }
    }
    // PTX 8 came with CUDA 12, and so on.
    REQUIRE(number_after(ptx, "\n.version ") + 4 <= driver_version() / 1000, UNSUPPORTED_PTX_VERSION);
    const long target = number_after(ptx, "\n.target sm_");
    if (target <= 0 || target > current->capability) {
        snprintf(log, log_bytes, "cannot compile sm_%ld for sm_%d", target, current->capability);
        return INVALID_PTX;
    }
    for (const KernelSource* source = KERNEL_SOURCES; source->name; source++) {
        const char* const entry = strstr(ptx, (".entry " + std::string(source->name) + "(").c_str());
        if (!entry) continue;
        if (number_after(entry, "_param_0[") != long(source->argument_bytes)) die("the PTX has other arguments");
        functions[source->name] = {source, unsigned(number_after(entry, ".maxntid ")), DEFAULT_SHARED_BYTES};
    }
    return *module = &functions, SUCCESS;
}

Status cuModuleUnload(void* module) {
    REQUIRE_CONTEXT();
    REQUIRE(module == &functions, INVALID_HANDLE);
    return functions.clear(), SUCCESS;
}

Status cuModuleGetFunction(Function** function, void* module, const char* name) {
    REQUIRE_CONTEXT();
    REQUIRE(module == &functions, INVALID_HANDLE);
    REQUIRE(functions.count(name), NOT_FOUND);
    return *function = &functions[name], SUCCESS;
}

Status cuFuncSetAttribute(Function* function, int attribute, int value) {
    REQUIRE_CONTEXT();
    enum { MAX_DYNAMIC_SHARED_SIZE_BYTES = 8 };
    if (attribute != MAX_DYNAMIC_SHARED_SIZE_BYTES) die("that function attribute is not modelled");
    REQUIRE(size_t(value) <= current->most_shared_bytes(), INVALID_VALUE);
    return function->most_dynamic_shared_bytes = value, SUCCESS;
}

Status cuMemGetInfo_v2(size_t* free, size_t* total) {
    REQUIRE_CONTEXT();
    return *free = free_bytes(), *total = 80l << 30, SUCCESS;
}

Status cuMemAlloc_v2(char** start, size_t bytes) {
    REQUIRE_CONTEXT();
    REQUIRE(bytes > 0, INVALID_VALUE);
    REQUIRE(footprint(bytes) <= free_bytes(), OUT_OF_MEMORY);
    return device_memory[*start = (char*)allocate_uninitialised(bytes)] = bytes, SUCCESS;
}

Status cuMemHostAlloc(char** start, size_t bytes, unsigned) {
    REQUIRE_CONTEXT();
    return pinned_memory[*start = (char*)allocate_uninitialised(bytes)] = bytes, SUCCESS;
}

Status cuMemFree_v2(char* start) {
    REQUIRE_CONTEXT();
    return release(device_memory, start);
}

Status cuMemFreeHost(char* start) {
    REQUIRE_CONTEXT();
    return release(pinned_memory, start);
}

Status cuMemsetD32_v2(uint32_t* start, uint32_t value, size_t count) {
    REQUIRE_CONTEXT();
    REQUIRE(device_memory.hold(start, 4 * count) && uintptr_t(start) % 4 == 0, INVALID_VALUE);
    return enqueue([=] { std::fill_n(start, count, value); });
}

Status cuMemcpyHtoDAsync_v2(char* to, const char* from, size_t bytes, void* handle) {
    REQUIRE_STREAM(handle);
    REQUIRE(device_memory.hold(to, bytes), INVALID_VALUE);
    if (pinned_memory.hold(from, bytes)) return enqueue([=] { memcpy(to, from, bytes); });
    // Pageable memory is staged before the call returns.
    return enqueue([=, staged = std::string(from, bytes)] { memcpy(to, staged.data(), bytes); });
}

Status cuMemcpyDtoHAsync_v2(char* to, const char* from, size_t bytes, void* handle) {
    REQUIRE_STREAM(handle);
    REQUIRE(device_memory.hold(from, bytes), INVALID_VALUE);
    return enqueue([=] { memcpy(to, from, bytes); });
}

Status cuMemcpyHtoD_v2(char* to, const char* from, size_t bytes) {
    return cuMemcpyHtoDAsync_v2(to, from, bytes, nullptr) ?: drain();
}

Status cuMemcpyDtoH_v2(char* to, const char* from, size_t bytes) {
    return cuMemcpyDtoHAsync_v2(to, from, bytes, nullptr) ?: drain();
}

Status cuMemcpyDtoD_v2(char* to, const char* from, size_t bytes) {
    REQUIRE_CONTEXT();
    REQUIRE(device_memory.hold(to, bytes) && device_memory.hold(from, bytes), INVALID_VALUE);
    return enqueue([=] { memcpy(to, from, bytes); });
}

Status cuStreamSynchronize(void* handle) {
    REQUIRE_STREAM(handle);
    return drain();
}

Status cuLaunchKernel(Function* function, unsigned blocks, unsigned blocks_y, unsigned blocks_z, unsigned threads,
                      unsigned threads_y, unsigned threads_z, unsigned shared_bytes, void* handle, char** arguments,
                      void** extra) {
    REQUIRE_STREAM(handle);
    if (blocks_y != 1 || blocks_z != 1 || threads_y != 1 || threads_z != 1 || extra) die("that launch is not modelled");
    REQUIRE(blocks > 0 && blocks < 1u << 31, INVALID_VALUE);
    REQUIRE(threads > 0 && threads <= 1024 && threads <= function->most_threads, INVALID_VALUE);
    REQUIRE(shared_bytes <= function->most_dynamic_shared_bytes, INVALID_VALUE);
    if (++launches == setting("STAND_IN_FAILING_LAUNCH", 0)) return enqueue([] { sticky_error = ECC_UNCORRECTABLE; });
    const Grid grid = {function->source, blocks, threads, shared_bytes};
    const std::vector<char> argument(arguments[0], arguments[0] + grid.kernel->argument_bytes);
    return enqueue([=] { run_grid(grid, argument.data()); });
}

Status cuEventCreate(Event** event, unsigned) {
    REQUIRE_CONTEXT();
    return *event = new Event(), SUCCESS;
}

Status cuEventDestroy_v2(Event* event) {
    REQUIRE_CONTEXT();
    return delete event, SUCCESS;
}

Status cuEventRecord(Event* event, void* handle) {
    REQUIRE_STREAM(handle);
    event->has_happened = false;
    return enqueue([=] { event->has_happened = true; });
}

Status cuEventSynchronize(Event*) { return cuStreamSynchronize(nullptr); }

// Always zero: a time taken here says nothing about a GPU.
Status cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
    REQUIRE_CONTEXT();
    REQUIRE(start->has_happened && end->has_happened, NOT_READY);
    return *milliseconds = 0, SUCCESS;
}
}
