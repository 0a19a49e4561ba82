// Runs a kernel's grid on the host. grid.cpp says how.
#pragma once
#include <cstddef>
#include <cstdint>

struct Dimension {
    unsigned x;
};
extern Dimension threadIdx, blockIdx;

struct KernelSource {
    const char* name;
    size_t argument_bytes;
    void (*run)(const void* argument);
};
// Ends with a null name.
extern const KernelSource KERNEL_SOURCES[];

struct Grid {
    const KernelSource* kernel;
    unsigned blocks, threads;
    size_t dynamic_shared_bytes;
};
void run_grid(const Grid& grid, const void* argument);

// What a running thread may call. All threads that meet must come from the same `line`.
void meet_block(int line);
// Returns each lane's value. As on a GPU, it orders no memory accesses.
const uint64_t* meet_warp(unsigned mask, uint64_t value, int line);
void* block_static_memory(size_t bytes);
void* block_dynamic_memory();

// Memory that holds rubbish, so that a kernel which reads before it writes gives a wrong answer.
void* allocate_uninitialised(size_t bytes);
[[noreturn]] void die(const char* reason);
