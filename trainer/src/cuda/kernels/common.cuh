// The types, and the operations on warps and blocks, that all stages share.
#pragma once
#include "tuning.cuh"

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using i64 = long long;

// Takes the threads in a block, and optionally how many blocks a multiprocessor must have registers for.
#define KERNEL(...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__)

constexpr u32 WARP = 32;
constexpr u32 ALL_LANES = 0xffffffff;
constexpr u32 STREAM_TILE = STREAM_THREADS * STREAM_ROWS;
constexpr u32 STREAM_WARPS = STREAM_THREADS / WARP;
// The values of a byte.
constexpr u32 DIGITS = 256;

struct alignas(8) Derivatives {
    float gradient, hessian;
};

// Derivatives in fixed point. Their scale rules out overflow.
struct alignas(16) Sums {
    i64 gradient, hessian;

    __device__ Sums operator+(Sums other) const { return {gradient + other.gradient, hessian + other.hessian}; }
    __device__ Sums operator-(Sums other) const { return {gradient - other.gradient, hessian - other.hessian}; }
    __device__ bool is_zero() const { return (gradient | hessian) == 0; }
};

__device__ inline i64 quantise(double value, double factor) { return __double2ll_rn(value * factor); }

struct Feature {
    void* column;     // A bin for each row.
    u64 first_bin;    // Its place in a histogram.
    u64 first_rank;   // For text, its place in a node's sorted categories.
    u32 value_bins;   // Also the number of the bin for missing values.
    u32 bins;
    u16 is_wide;      // Whether a bin takes two bytes.
    u16 is_text;
    int direction;

    __device__ u32 bin_of(u64 row) const {
        return is_wide ? static_cast<const u16*>(column)[row] : static_cast<const u8*>(column)[row];
    }
};

// A node's rows. A launch cuts all its spans into tiles, and shares them out among its blocks.
struct Span {
    const u32* rows;
    u32 count;
    u32 first_tile;
};

struct Tile {
    u32 job;
    u32 start;  // Within the job's span.
    u32 count;
    const u32* rows;
};

// The rows of `tiles` tiles from `tile` on, as far as they are of one job.
template <class Job> __device__ Tile find_tile(const Job* jobs, u32 job_count, u32 tile, u32 tile_rows, u32 tiles = 1) {
    // The last job that starts at or before the tile, which passes over empty ones.
    u32 low = 0, high = job_count;
    while (high - low > 1) {
        const u32 middle = (low + high) / 2;
        if (jobs[middle].span.first_tile <= tile) {
            low = middle;
        } else {
            high = middle;
        }
    }
    const Span span = jobs[low].span;
    const u32 start = (tile - span.first_tile) * tile_rows;
    return {low, start, min(tiles * tile_rows, span.count - start), span.rows + start};
}

__device__ inline bool has_bit(const u32* words, u32 bit) { return (words[bit / 32] >> (bit % 32)) & 1; }

__device__ inline u32 lane() { return threadIdx.x % WARP; }

// A thread's `step`th item in a streaming kernel. Neighbouring threads get neighbouring items.
__device__ inline u64 stream_index(u32 step) {
    return u64(blockIdx.x) * STREAM_TILE + step * STREAM_THREADS + threadIdx.x;
}

__device__ inline void add_globally(Sums* total, Sums sums) {
    atomicAdd(reinterpret_cast<u64*>(&total->gradient), u64(sums.gradient));
    atomicAdd(reinterpret_cast<u64*>(&total->hessian), u64(sums.hessian));
}

__device__ inline u64 split_mix(u64 key, u64 index) {
    u64 mixed = key + (index + 1) * 0x9e3779b97f4a7c15;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
    return mixed ^ (mixed >> 31);
}

template <class T> __device__ T warp_max(T value) {
    for (u32 distance = WARP / 2; distance > 0; distance /= 2) {
        value = max(value, __shfl_xor_sync(ALL_LANES, value, distance));
    }
    return value;
}

// The sum over the lanes before this one.
template <class T> __device__ T warp_sum_before(T own) {
    T sum = own;
    for (u32 distance = 1; distance < WARP; distance *= 2) {
        const T earlier = __shfl_up_sync(ALL_LANES, sum, distance);
        if (lane() >= distance) sum += earlier;
    }
    return sum - own;
}

// Merges the values of a streaming kernel's block with `+`, for its first thread. The whole block must call it.
// Atomics on one address take turns, so a sum over all rows can afford one for each block, but not for each warp.
template <class T> __device__ T block_reduce(T own) {
    for (u32 distance = WARP / 2; distance > 0; distance /= 2) {
        u64 words[sizeof(T) / sizeof(u64)];
        static_assert(sizeof(words) == sizeof(T));
        memcpy(words, &own, sizeof(T));
        for (u64& word : words) word = __shfl_xor_sync(ALL_LANES, word, distance);
        T other;
        memcpy(&other, words, sizeof(T));
        own = own + other;
    }
    T* const of_warp = static_shared<T[STREAM_WARPS]>();
    if (lane() == 0) of_warp[threadIdx.x / WARP] = own;
    __syncthreads();
    for (u32 warp = 1; warp < STREAM_WARPS && threadIdx.x == 0; warp++) own = own + of_warp[warp];
    __syncthreads();
    return own;
}
