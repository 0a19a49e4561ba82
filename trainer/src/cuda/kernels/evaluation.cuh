// Sends rows of plain values down finished trees, as model/predict.rs does. A thread takes one row.
#pragma once
#include "common.cuh"

struct alignas(8) TreeNode {
    float value;  // A leaf's, or else the least that goes right. For text it is NaN, which no value reaches.
    u32 left;     // Zero for a leaf. The right child follows it.
    u32 feature;
    u32 missing_goes_right;
    u32 first_word, words;  // For text, its bits in `right_categories`.
};

struct AddTrees {
    const u32* roots;
    const TreeNode* nodes;
    const u32* right_categories;
    const float* values;  // A column for each feature.
    float* margins;
    u64 rows;
    u64 trees;
};

__device__ inline bool goes_right(const TreeNode& node, const u32* right_categories, float value) {
    if (value != value) return node.missing_goes_right;
    if (node.words == 0) return value >= node.value;
    return u32(value) / 32 < node.words && has_bit(right_categories + node.first_word, u32(value));
}

KERNEL(STREAM_THREADS) add_trees(const AddTrees args) {
    const u64 row = u64(blockIdx.x) * STREAM_THREADS + threadIdx.x;
    if (row >= args.rows) return;
    float margin = args.margins[row];
    for (u32 tree = 0; tree < args.trees; tree++) {
        TreeNode node = args.nodes[args.roots[tree]];
        while (node.left != 0) {
            const float value = args.values[node.feature * args.rows + row];
            node = args.nodes[node.left + goes_right(node, args.right_categories, value)];
        }
        margin += node.value;
    }
    args.margins[row] = margin;
}
