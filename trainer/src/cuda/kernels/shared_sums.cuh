// Sums of 64 bits, gathered in cells of 32, which shared memory adds natively. What does not fit goes to the caller,
// which the scales make rare.
#pragma once
#include "common.cuh"

struct SharedSums {
    // A cell holds its sum plus this. So its top bit is clear while the sum is no larger, and then no value below this
    // can overflow it.
    static constexpr int BIAS = 1 << 30;

    u32* cells;
    u32 count;

    static __device__ bool is_nearly_full(u32 cell) { return cell >> 31; }

    static __device__ bool overflows(u32 before, int value) {
        const u32 sum = before - BIAS, after = sum + value;
        return ((sum ^ after) & (value ^ after)) >> 31;
    }

    // Empties a cell to which `value` was added, and returns its sum with whatever that overflowed by.
    static __device__ i64 take(u32* cell, bool has_overflowed, int value) {
        const i64 lost = !has_overflowed ? 0 : value < 0 ? -(1ll << 32) : 1ll << 32;
        return lost + int(atomicExch(cell, u32(BIAS)) - BIAS);
    }

    // Returns the part that did not fit.
    __device__ i64 add(u32 index, i64 value) const {
        if (value <= -BIAS || value >= BIAS) return value;
        const u32 before = atomicAdd(&cells[index], u32(value));
        return is_nearly_full(before) ? take(&cells[index], overflows(before, int(value)), int(value)) : 0;
    }

    __device__ i64 read(u32 index) const { return int(cells[index] - BIAS); }

    // The whole block must call it.
    __device__ void clear(u32 threads) const {
        for (u32 index = threadIdx.x; index < count; index += threads) cells[index] = BIAS;
        __syncthreads();
    }
};
