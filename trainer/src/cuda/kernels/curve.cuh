// The area under one class's ROC or precision-recall curve. The arithmetic is that of metric/curve.rs, step for step.
#pragma once
#include "metric.cuh"

// In fixed point.
struct alignas(16) Weights {
    u64 positives, negatives;

    __device__ Weights operator+(Weights other) const {
        return {positives + other.positives, negatives + other.negatives};
    }
};

struct Ranking {
    Scored scored;
    u64* entries;          // A row's number, and above it a key that is lower for a higher score.
    Weights* within_tile;  // For each sorted entry, the sum of its tile's up to and including it.
    Weights* tiles;        // Each tile's sum, which a scan then turns into that of the earlier tiles.
    u64 output;

    __device__ u32 key(u64 index) const { return entries[index] >> 32; }
    __device__ Weights through(u64 index) const { return tiles[index / STREAM_TILE] + within_tile[index]; }
};

struct ListScores {
    Ranking ranking;
};

KERNEL(STREAM_THREADS) list_scores(const ListScores args) {
    const Ranking& ranking = args.ranking;
    for (u32 step = 0; step < STREAM_ROWS && stream_index(step) < ranking.scored.rows; step++) {
        const u64 row = stream_index(step);
        ranking.entries[row] = (u64(~__float_as_uint(ranking.scored.predict(row, u32(ranking.output)))) << 32) | row;
    }
}

struct WeighRanking {
    Ranking ranking;
    double factor;
};

KERNEL(STREAM_THREADS) weigh_ranking(const WeighRanking args) {
    const Ranking& ranking = args.ranking;
    const Scored& scored = ranking.scored;
    const u64 first = u64(blockIdx.x) * STREAM_TILE + threadIdx.x * STREAM_ROWS;

    Weights through[STREAM_ROWS], own = {};
#pragma unroll
    for (u32 step = 0; step < STREAM_ROWS; step++) {
        const u32 row = u32(ranking.entries[min(first + step, scored.rows - 1)]);
        const float label = scored.labels[row];
        const double truth = scored.outputs == 1 ? label : float(label == float(ranking.output));
        const double weight = first + step < scored.rows ? scored.weight(row) : 0.0;
        own.positives += quantise(weight * truth, args.factor);
        own.negatives += quantise(weight * (1.0 - truth), args.factor);
        through[step] = own;
    }
    Weights before = {warp_sum_before(own.positives), warp_sum_before(own.negatives)};
    Weights* const of_warp = static_shared<Weights[STREAM_WARPS]>();
    if (lane() == WARP - 1) of_warp[threadIdx.x / WARP] = before + own;
    __syncthreads();
    for (u32 warp = 0; warp < threadIdx.x / WARP; warp++) before = before + of_warp[warp];

#pragma unroll
    for (u32 step = 0; step < STREAM_ROWS; step++) {
        if (first + step < scored.rows) ranking.within_tile[first + step] = before + through[step];
    }
    if (threadIdx.x == STREAM_THREADS - 1) ranking.tiles[blockIdx.x] = before + own;
}

// A number of 128 bits in quarters, which can be summed without carrying.
struct Area {
    u64 quarters[4];

    static __device__ Area product(u64 first, u64 second) {
        const u64 low = first * second, high = __umul64hi(first, second);
        return {{u32(low), low >> 32, u32(high), high >> 32}};
    }

    __device__ Area operator+(Area other) const {
        for (u32 index = 0; index < 4; index++) other.quarters[index] += quarters[index];
        return other;
    }
};

__device__ inline Area strip(bool is_roc, Weights before, Weights after) {
    if (is_roc) return Area::product(after.negatives - before.negatives, before.positives + after.positives);
    if (after.positives == before.positives) return {};
    const double true_gain = after.positives - before.positives, false_gain = after.negatives - before.negatives;
    const double slope = 1.0 + false_gain / true_gain;
    const double seen = before.positives + before.negatives;
    const double intercept = seen - slope * double(before.positives);
    const double bend = seen > 0.0 ? intercept / slope * portable_ln(1.0 + (true_gain + false_gain) / seen) : 0.0;
    return Area::product(u64(__double2ll_rn(fmax((true_gain - bend) / slope, 0.0))), 1);
}

struct SumStrips {
    Ranking ranking;
    Area* area;
    u64 is_roc;
};

// The last entry of each tie adds the tie's strip.
KERNEL(STREAM_THREADS) sum_strips(const SumStrips args) {
    const Ranking& ranking = args.ranking;
    Area own = {};
#pragma unroll 1
    for (u32 step = 0; step < STREAM_ROWS && stream_index(step) < ranking.scored.rows; step++) {
        const u64 last = stream_index(step);
        const u32 key = ranking.key(last);
        if (last + 1 < ranking.scored.rows && ranking.key(last + 1) == key) continue;

        // Most ties are short, so the search for its start gallops.
        u64 first = last, stride = 1;
        const auto reaches_back = [&] { return first >= stride && ranking.key(first - stride) == key; };
        for (; reaches_back(); stride *= 2) first -= stride;
        while (stride /= 2) first -= reaches_back() ? stride : 0;
        own = own + strip(args.is_roc, first > 0 ? ranking.through(first - 1) : Weights{}, ranking.through(last));
    }
    const Area block = block_reduce(own);
    if (threadIdx.x != 0) return;
    for (u32 index = 0; index < 4; index++) atomicAdd(&args.area->quarters[index], block.quarters[index]);
}
