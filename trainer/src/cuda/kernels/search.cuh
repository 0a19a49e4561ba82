// Finds each node's best split: first a warp for each feature of each node, then a warp for each node.
#pragma once
#include "rules.cuh"

// In the order in which they win ties.
enum class Missing : u32 { Absent, Right, Left };

struct Candidate {
    Sums left;
    double merit;  // Zero if there is no split.
    double gain;
    u32 feature;
    u32 filled_bins;
    u32 left_bins;  // Of the filled ones.
    u32 last_left_bin;
    Missing missing;
    u32 padding[3];

    // Among equal merits the least wins. A feature has at most 2^16 bins.
    __device__ u64 tie_rank() const { return (u64(feature) << 32) | (u32(missing) << 16) | left_bins; }

    __device__ bool beats(const Candidate& other) const {
        return merit > other.merit || (merit == other.merit && tie_rank() < other.tie_rank());
    }
};

// The first lane whose candidate no other beats.
__device__ inline u32 winning_lane(const Candidate& own) {
    // Merits are not negative, so their bits sort as they do.
    const i64 merit = __double_as_longlong(own.merit);
    const u64 precedence = merit == warp_max(merit) ? ~own.tie_rank() : 0;
    return __ffs(__ballot_sync(ALL_LANES, precedence == warp_max(precedence))) - 1;
}

__device__ inline u32 warp_in_grid() { return blockIdx.x * (SEARCH_THREADS / WARP) + threadIdx.x / WARP; }

struct SearchFeatures {
    Batch batch;
    Candidate* candidates;  // For each query and feature.
};

KERNEL(SEARCH_THREADS, SEARCH_BLOCKS_PER_MULTIPROCESSOR) search_features(const SearchFeatures args) {
    const Batch& batch = args.batch;
    const u32 node = warp_in_grid() / batch.feature_count, feature_index = warp_in_grid() % batch.feature_count;
    if (node >= batch.query_count || !batch.allows(node, feature_index)) return;
    const Feature feature = batch.features[feature_index];
    const Query query = batch.queries[node];
    const Sums* const bins = query.histogram + feature.first_bin;
    const auto bin_at = [&](u32 rank) {
        return feature.is_text ? u32(batch.ranked_of(node, feature)[rank].code) : rank;
    };

    // Each lane takes a run of bins, so that one scan across the warp is enough.
    const u32 run = (feature.value_bins + WARP - 1) / WARP;
    const u32 start = lane() * run, end = min(start + run, feature.value_bins);
    Sums own = {0, 0};
    u32 own_filled = 0;
    for (u32 rank = start; rank < end; rank++) {
        const Sums sums = bins[bin_at(rank)];
        own = own + sums;
        own_filled += !sums.is_zero();
    }
    Sums left = {warp_sum_before(own.gradient), warp_sum_before(own.hessian)};
    u32 left_bins = warp_sum_before(own_filled);
    const u32 filled_bins = __shfl_sync(ALL_LANES, left_bins + own_filled, WARP - 1);
    const Sums missing = feature.bins > feature.value_bins ? bins[feature.value_bins] : Sums{0, 0};
    const u32 drawn_bins = query.drawn_bins(feature_index, filled_bins);

    Candidate best = {};
    const auto consider = [&](Sums sums, u32 last_left_bin, Missing side) {
        const double gain = batch.rules.gain(sums, query, feature.direction);
        if (gain == 0.0) return;
        const double merit = feature.is_text ? batch.rules.category_merit(gain, left_bins, filled_bins) : gain;
        const Candidate candidate = {sums, merit, gain, feature_index, filled_bins, left_bins, last_left_bin, side, {}};
        if (candidate.beats(best)) best = candidate;
    };
    if (lane() == 0 && filled_bins > 0 && !missing.is_zero()) consider(missing, 0, Missing::Left);
    for (u32 rank = start; rank < end; rank++) {
        const u32 bin = bin_at(rank);
        const Sums sums = bins[bin];
        if (sums.is_zero()) continue;
        left = left + sums;
        if (++left_bins == filled_bins) break;
        if (query.is_extra && left_bins != drawn_bins) continue;
        consider(left, bin, missing.is_zero() ? Missing::Absent : Missing::Right);
        if (!missing.is_zero()) consider(left + missing, bin, Missing::Left);
    }
    if (lane() == winning_lane(best)) args.candidates[warp_in_grid()] = best;
}

struct ChooseSplits {
    Batch batch;
    const Candidate* candidates;
    Candidate* winners;  // For each query.
    u16* orders;         // For each query whose winner is text, its filled categories in order.
    u64 max_categories;
};

KERNEL(SEARCH_THREADS) choose_splits(const ChooseSplits args) {
    const Batch& batch = args.batch;
    const u32 node = warp_in_grid();
    if (node >= batch.query_count) return;

    Candidate best = {};
    for (u32 feature = lane(); feature < batch.feature_count; feature += WARP) {
        if (!batch.allows(node, feature)) continue;
        const Candidate candidate = args.candidates[node * batch.feature_count + feature];
        if (candidate.beats(best)) best = candidate;
    }
    const u32 winner = winning_lane(best);
    if (lane() == winner) args.winners[node] = best;

    const Feature feature = batch.features[__shfl_sync(ALL_LANES, best.feature, winner)];
    const u32 filled_bins = __shfl_sync(ALL_LANES, best.filled_bins, winner);
    if (!feature.is_text) return;
    for (u32 rank = lane(); rank < filled_bins; rank += WARP) {
        args.orders[node * args.max_categories + rank] = batch.ranked_of(node, feature)[rank].code;
    }
}
