// The passes over a finished tree's leaves.
#pragma once
#include "common.cuh"
#include "shared_sums.cuh"

struct LeafJob {
    Span span;
    float value;
    u32 start;  // The span's place among all rows.
};

struct AddLeaves {
    const LeafJob* jobs;
    float* margins;
    u64 job_count;
};

KERNEL(STREAM_THREADS) add_leaves(const AddLeaves args) {
    const Tile tile = find_tile(args.jobs, u32(args.job_count), blockIdx.x, STREAM_TILE);
    const float value = args.jobs[tile.job].value;
    // All loads come first, as the compiler cannot know that the stores leave them alone.
    u32 rows[STREAM_ROWS] = {};
    float margins[STREAM_ROWS] = {};
#pragma unroll
    for (u32 step = 0; step < STREAM_ROWS; step++) {
        if (step * STREAM_THREADS + threadIdx.x >= tile.count) continue;
        rows[step] = tile.rows[step * STREAM_THREADS + threadIdx.x];
        margins[step] = args.margins[rows[step]];
    }
#pragma unroll
    for (u32 step = 0; step < STREAM_ROWS; step++) {
        if (step * STREAM_THREADS + threadIdx.x < tile.count) args.margins[rows[step]] = margins[step] + value;
    }
}

struct alignas(8) Residual {
    float value, hessian;
};

struct GatherResiduals {
    const LeafJob* jobs;
    const float* margins;
    const float* labels;
    const Derivatives* derivatives;
    Residual* residuals;
    u64 job_count;
};

KERNEL(STREAM_THREADS) gather_residuals(const GatherResiduals args) {
    const Tile tile = find_tile(args.jobs, u32(args.job_count), blockIdx.x, STREAM_TILE);
    Residual* const residuals = args.residuals + args.jobs[tile.job].start + tile.start;
    for (u32 index = threadIdx.x; index < tile.count; index += STREAM_THREADS) {
        const u32 row = tile.rows[index];
        residuals[index] = {args.labels[row] - args.margins[row], args.derivatives[row].hessian};
    }
}

struct DigitJob {
    Span span;
    u32 lower_prefix, upper_prefix;
    u64 start;  // The span's place among the residuals.
};

struct WeighDigits {
    const DigitJob* jobs;
    const Residual* residuals;
    u64* weights;  // For each job and digit, the lower search's and the upper's.
    double factor;
    u32 job_count;
    u32 shift;
};

// An integer that sorts as the number does. Both zeros get the same one.
__device__ inline u32 to_key(float value) {
    const u32 bits = value == 0.0f ? 0 : __float_as_uint(value);
    return bits >> 31 ? ~bits : bits | (1u << 31);
}

// One step of boost/quantile.rs's search for each leaf's lower and upper quantile.
KERNEL(STREAM_THREADS) weigh_digits(const WeighDigits args) {
    const Tile tile = find_tile(args.jobs, args.job_count, blockIdx.x, STREAM_TILE);
    const DigitJob job = args.jobs[tile.job];
    const SharedSums shared = {static_shared<u32[2 * DIGITS]>(), 2 * DIGITS};
    shared.clear(STREAM_THREADS);
    const auto add_to_job = [&](u32 index, i64 weight) {
        if (weight != 0) atomicAdd(&args.weights[tile.job * 2 * DIGITS + index], u64(weight));
    };

    for (u32 index = threadIdx.x; index < tile.count; index += STREAM_THREADS) {
        const Residual residual = args.residuals[job.start + tile.start + index];
        const u32 key = to_key(residual.value);
        const u32 lower = (key ^ job.lower_prefix) >> args.shift, upper = (key ^ job.upper_prefix) >> args.shift;
        // If the key has both prefixes, they are equal.
        const u32 digit = min(lower, upper);
        if (digit >= DIGITS) continue;
        const i64 weight = quantise(residual.hessian, args.factor);
        if (lower == digit) add_to_job(2 * digit, shared.add(2 * digit, weight));
        if (upper == digit) add_to_job(2 * digit + 1, shared.add(2 * digit + 1, weight));
    }
    __syncthreads();

    for (u32 index = threadIdx.x; index < 2 * DIGITS; index += STREAM_THREADS) add_to_job(index, shared.read(index));
}
