// Puts a node's categories in the order in which they move to the left. A block sorts one feature of one node.
#pragma once
#include "rules.cuh"

struct SortCategories {
    Batch batch;
    const u32* text_features;
    u64 text_feature_count;
};

// An integer that sorts as `f64::total_cmp` does.
__device__ inline u64 total_order(double value) {
    const u64 bits = u64(__double_as_longlong(value));
    return bits >> 63 ? ~bits : bits | (1ull << 63);
}

// A bitonic network in which every comparison puts the lesser first. So `count` need not be a power of two: the
// absent entries act as the greatest, and would never move.
__device__ inline void sort_in_block(Ranked* entries, u32 count) {
    for (u32 run = 2; run / 2 < count; run *= 2) {
        for (u32 distance = run / 2; distance > 0; distance /= 2) {
            for (u32 pair = threadIdx.x;; pair += SORT_THREADS) {
                const u32 low = 2 * pair - (pair & (distance - 1));
                const u32 high = low ^ (distance == run / 2 ? run - 1 : distance);
                if (low >= count) break;
                if (high >= count) continue;
                const Ranked first = entries[low], second = entries[high];
                if (second.key < first.key || (second.key == first.key && second.code < first.code)) {
                    entries[low] = second;
                    entries[high] = first;
                }
            }
            __syncthreads();
        }
    }
}

KERNEL(SORT_THREADS) sort_categories(const SortCategories args) {
    const Batch& batch = args.batch;
    const u32 node = blockIdx.x / u32(args.text_feature_count);
    const u32 feature_index = args.text_features[blockIdx.x % u32(args.text_feature_count)];
    if (!batch.allows(node, feature_index)) return;
    const Feature feature = batch.features[feature_index];
    const Query query = batch.queries[node];

    Ranked* const sorted = batch.ranked_of(node, feature);
    const bool fits = feature.value_bins <= SORT_SHARED_CATEGORIES;
    Ranked* const entries = fits ? static_shared<Ranked[SORT_SHARED_CATEGORIES]>() : sorted;
    for (u32 code = threadIdx.x; code < feature.value_bins; code += SORT_THREADS) {
        // Categories that the node lacks go last.
        const Sums sums = query.histogram[feature.first_bin + code];
        entries[code] = {sums.is_zero() ? ~0ull : total_order(batch.rules.category_order(sums, query.sums)), code};
    }
    __syncthreads();
    sort_in_block(entries, feature.value_bins);
    if (!fits) return;
    for (u32 rank = threadIdx.x; rank < feature.value_bins; rank += SORT_THREADS) sorted[rank] = entries[rank];
}
