// One pass of a stable radix sort: count each tile's digits, sum the counts of earlier tiles, and scatter.
#pragma once
#include "common.cuh"

struct SortPass {
    const u64* entries;
    u64* sorted;
    u64* counts;  // A row of digits for each tile, and one for their totals.
    u64 count;
    u32 tiles;
    u32 shift;

    __device__ u32 digit_of(u64 entry) const { return (entry >> shift) % DIGITS; }
};

struct CountDigits {
    SortPass pass;
};

KERNEL(STREAM_THREADS) count_digits(const CountDigits args) {
    const SortPass& pass = args.pass;
    u32* const counts = static_shared<u32[DIGITS]>();
    for (u32 digit = threadIdx.x; digit < DIGITS; digit += STREAM_THREADS) counts[digit] = 0;
    __syncthreads();
#pragma unroll
    for (u32 step = 0; step < STREAM_ROWS; step++) {
        if (stream_index(step) < pass.count) atomicAdd(&counts[pass.digit_of(pass.entries[stream_index(step)])], 1u);
    }
    __syncthreads();
    for (u32 digit = threadIdx.x; digit < DIGITS; digit += STREAM_THREADS) {
        pass.counts[u64(blockIdx.x) * DIGITS + digit] = counts[digit];
    }
}

struct ScanColumns {
    u64* table;
    u32 rows;
    u32 columns;
};

// Replaces each number by the sum of those above it, and puts the totals in one more row. A warp takes a column.
KERNEL(STREAM_THREADS, 1) scan_columns(const ScanColumns args) {
    const u32 column = blockIdx.x * STREAM_WARPS + threadIdx.x / WARP;
    if (column >= args.columns) return;
    const auto cell = [&](u32 row) -> u64& { return args.table[u64(row) * args.columns + column]; };

    u64 above = 0;
    for (u32 first = lane() * STREAM_ROWS; first - lane() * STREAM_ROWS <= args.rows; first += WARP * STREAM_ROWS) {
        u64 values[STREAM_ROWS], own = 0;
#pragma unroll
        for (u32 step = 0; step < STREAM_ROWS; step++) {
            values[step] = first + step < args.rows ? cell(first + step) : 0;
            own += values[step];
        }
        u64 sum = above + warp_sum_before(own);
#pragma unroll
        for (u32 step = 0; step < STREAM_ROWS; step++) {
            if (first + step <= args.rows) cell(first + step) = sum;
            sum += values[step];
        }
        above = __shfl_sync(ALL_LANES, sum, WARP - 1);
    }
}

struct ScatterDigits {
    SortPass pass;
};

struct ScatterShared {
    u32 starts[DIGITS];  // Of each digit's entries, over all tiles.
    u32 of_warp[STREAM_WARPS][DIGITS];
};

// The lanes that are `active` and have the same digit. Pascal has no instruction for it.
__device__ inline u32 lanes_with(u32 digit, bool active) {
    u32 lanes = __ballot_sync(ALL_LANES, active);
#pragma unroll
    for (u32 bit = 1; bit < DIGITS; bit *= 2) {
        const u32 votes = __ballot_sync(ALL_LANES, digit & bit);
        lanes &= digit & bit ? votes : ~votes;
    }
    return lanes;
}

KERNEL(STREAM_THREADS) scatter_digits(const ScatterDigits args) {
    const SortPass& pass = args.pass;
    ScatterShared& shared = static_shared<ScatterShared>();
    const u32 warp = threadIdx.x / WARP;
    const u64 first = u64(blockIdx.x) * STREAM_TILE + warp * STREAM_ROWS * WARP + lane();
    const auto index_at = [&](u32 step) { return first + step * WARP; };

    u64 entries[STREAM_ROWS];
#pragma unroll
    for (u32 step = 0; step < STREAM_ROWS; step++) entries[step] = pass.entries[min(index_at(step), pass.count - 1)];
    for (u32 digit = lane(); digit < DIGITS; digit += WARP) shared.of_warp[warp][digit] = 0;
    if (warp == 0) {
        u32 start = 0;
#pragma unroll
        for (u32 digit = lane(); digit - lane() < DIGITS; digit += WARP) {
            const u32 total = u32(pass.counts[u64(pass.tiles) * DIGITS + digit]);
            start += warp_sum_before(total);
            shared.starts[digit] = start;
            start = __shfl_sync(ALL_LANES, start + total, WARP - 1);
        }
    }
    __syncthreads();

    // Each entry's place among its warp's with the same digit.
    u32 places[STREAM_ROWS];
#pragma unroll
    for (u32 step = 0; step < STREAM_ROWS; step++) {
        const u32 digit = pass.digit_of(entries[step]), alike = lanes_with(digit, index_at(step) < pass.count);
        const u32 first_lane = __ffs(alike) - 1;
        const u32 earlier = lane() == first_lane ? atomicAdd(&shared.of_warp[warp][digit], u32(__popc(alike))) : 0;
        places[step] = __shfl_sync(ALL_LANES, earlier, first_lane % WARP) + __popc(alike & ((1u << lane()) - 1));
    }
    __syncthreads();

    for (u32 digit = threadIdx.x; digit < DIGITS; digit += STREAM_THREADS) {
        u32 start = shared.starts[digit] + u32(pass.counts[u64(blockIdx.x) * DIGITS + digit]);
        for (u32* const of_warp : shared.of_warp) {
            const u32 count = of_warp[digit];
            of_warp[digit] = start;
            start += count;
        }
    }
    __syncthreads();

#pragma unroll
    for (u32 step = 0; step < STREAM_ROWS; step++) {
        const u32 start = shared.of_warp[warp][pass.digit_of(entries[step])];
        if (index_at(step) < pass.count) pass.sorted[start + places[step]] = entries[step];
    }
}
