// The passes over a finished tree's leaves.
#pragma once
#include "common.cuh"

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
