// Turns values into bins, which are kept twice: by column for partitioning, and by row for histograms.
#pragma once
#include "common.cuh"

struct AssignBins {
    Feature feature;
    const float* values;
    const float* cuts;
    u64 first_row;
    u64 rows;
};

// The last bin whose cut is at most `value`. All threads take the same number of steps.
__device__ inline u32 find_bin(const float* cuts, u32 count, float value) {
    u32 bin = 0;
    while (count > 1) {
        const u32 half = count / 2;
        if (cuts[bin + half] <= value) bin += half;
        count -= half;
    }
    return bin;
}

KERNEL(STREAM_THREADS) assign_bins(const AssignBins args) {
    const Feature feature = args.feature;
    for (u32 step = 0; step < STREAM_ROWS; step++) {
        const u64 index = stream_index(step);
        if (index >= args.rows) return;
        const float value = args.values[index];
        const u32 bin = value != value    ? feature.value_bins
                        : feature.is_text ? u32(value)
                                          : find_bin(args.cuts, feature.value_bins, value);
        if (feature.is_wide) {
            static_cast<u16*>(feature.column)[args.first_row + index] = bin;
        } else {
            static_cast<u8*>(feature.column)[args.first_row + index] = bin;
        }
    }
}

// Eight words are one memory sector, and give each lane of a warp its own feature.
constexpr u32 BAND_WORDS = 8;

// Features whose bins are stored together, row by row, and whose histograms one block builds.
struct Band {
    u32* matrix;
    u32 members[BAND_WORDS * 4];
    u32 member_count;
    u32 words;          // For each row; a power of two.
    u32 bins_per_word;  // Four or two.
    u32 height;         // The most bins of any member, or zero if they are too many for shared memory.
};

struct PackBand {
    const Band* band;
    const Feature* features;
    u64 rows;
};

KERNEL(STREAM_THREADS) pack_band(const PackBand args) {
    const Band& band = *args.band;
    const u32 words = band.words, bins_per_word = band.bins_per_word, bits = 32 / bins_per_word;
    for (u32 step = 0; step < STREAM_ROWS; step++) {
        const u64 index = stream_index(step), row = index >> __popc(words - 1);
        if (row >= args.rows) return;
        const u32 first_member = (index & (words - 1)) * bins_per_word;
        u32 word = 0;
        for (u32 part = 0; part < bins_per_word && first_member + part < band.member_count; part++) {
            word |= args.features[band.members[first_member + part]].bin_of(row) << (part * bits);
        }
        band.matrix[index] = word;
    }
}
