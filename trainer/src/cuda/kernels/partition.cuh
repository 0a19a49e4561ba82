// Moves each node's rows to its children, in one pass.
//
// The children take the node's place in the other of two buffers: the left one fills it from the front, and the right
// one from the back. A tile claims its room with one atomic. So tiles land in any order, which integer sums cannot
// show, while the rows of a tile keep theirs, which keeps later reads close together.
#pragma once
#include "common.cuh"

struct ListRows {
    u32* rows;
    u64 count;
};

// Puts every row in the root.
KERNEL(STREAM_THREADS) list_rows(const ListRows args) {
#pragma unroll
    for (u32 step = 0; step < STREAM_ROWS; step++) {
        if (stream_index(step) < args.count) args.rows[stream_index(step)] = u32(stream_index(step));
    }
}

struct PartitionJob {
    Span span;
    u32* target;
    u32 feature;
    u32 missing_goes_right;
    u32 first_right_bin;  // For numbers.
    u32 first_word;       // For text, where its bits start in `right_categories`.
};

struct PartitionRows {
    const PartitionJob* jobs;
    const Feature* features;
    const u32* right_categories;
    u64* counts;  // For each job, the rows that went left, and in the high half those that went right.
    u64 job_count;
};

struct PartitionShared {
    u32 rights_of_warp[STREAM_WARPS];
    u32 left_start, right_start;
};

KERNEL(STREAM_THREADS) partition_rows(const PartitionRows args) {
    const Tile tile = find_tile(args.jobs, u32(args.job_count), blockIdx.x, STREAM_TILE);
    const PartitionJob job = args.jobs[tile.job];
    const Feature feature = args.features[job.feature];
    const auto goes_right = [&](u32 bin) -> bool {
        if (bin == feature.value_bins) return job.missing_goes_right;
        if (feature.is_text) return has_bit(args.right_categories + job.first_word, bin);
        return bin >= job.first_right_bin;
    };
    const u32 warp = threadIdx.x / WARP;
    const auto index_at = [&](u32 step) { return (warp * STREAM_ROWS + step) * WARP + lane(); };

    // Past the end the last row is read again, so that no branch comes between the loads.
    u32 rows[STREAM_ROWS], bins[STREAM_ROWS], right_lanes[STREAM_ROWS], rights = 0;
#pragma unroll
    for (u32 step = 0; step < STREAM_ROWS; step++) rows[step] = tile.rows[min(index_at(step), tile.count - 1)];
#pragma unroll
    for (u32 step = 0; step < STREAM_ROWS; step++) bins[step] = feature.bin_of(rows[step]);
#pragma unroll
    for (u32 step = 0; step < STREAM_ROWS; step++) {
        right_lanes[step] = __ballot_sync(ALL_LANES, index_at(step) < tile.count && goes_right(bins[step]));
        rights += __popc(right_lanes[step]);
    }

    PartitionShared& shared = static_shared<PartitionShared>();
    if (lane() == 0) shared.rights_of_warp[warp] = rights;
    __syncthreads();
    if (threadIdx.x == 0) {
        u32 tile_rights = 0;
        for (const u32 count : shared.rights_of_warp) tile_rights += count;
        const u64 taken = atomicAdd(&args.counts[tile.job], (u64(tile_rights) << 32) | (tile.count - tile_rights));
        shared.left_start = u32(taken);
        shared.right_start = job.span.count - u32(taken >> 32) - tile_rights;
    }
    __syncthreads();

    const u32 left_start = shared.left_start, right_start = shared.right_start;
    u32 earlier_rights = 0;
    for (u32 earlier = 0; earlier < warp; earlier++) earlier_rights += shared.rights_of_warp[earlier];
#pragma unroll
    for (u32 step = 0; step < STREAM_ROWS; step++) {
        const u32 rights_before = earlier_rights + __popc(right_lanes[step] & ((1u << lane()) - 1));
        const bool is_right = (right_lanes[step] >> lane()) & 1;
        const u32 place = is_right ? right_start + rights_before : left_start + index_at(step) - rights_before;
        if (index_at(step) < tile.count) job.target[place] = rows[step];
        earlier_rights += __popc(right_lanes[step]);
    }
}
