// Sums each node's derivatives by bin.
//
// A block takes one tile of one node's rows, for one band. A thread takes one word of a row, so a warp's reads are
// whole sectors. In shared memory the band's members lie side by side, and below one another are each bin's gradients
// and then its hessians:
//
//     index = (2 * bin + is_hessian) * columns + member
//
// The rows that share a warp start at different parts of their words, so with 32 columns its lanes are always at 32
// different members, each with a bank of its own. With 16 columns two lanes are at each member, and one adds its
// hessian while the other adds its gradient. So no atomic conflicts with another, however skewed the data is.
// In a narrower band, lanes can meet at a bank.
#pragma once
#include "binning.cuh"
#include "common.cuh"

struct HistogramJob {
    Span span;
    Sums* histogram;
};

struct BuildHistograms {
    const HistogramJob* jobs;
    const Band* bands;
    const Feature* features;
    const Sums* fixed;
    u32 job_count;
    u32 band_count;
    u64 tile_rows;
};

// Sums of 32 bits, which shared memory adds natively. The caller keeps what overflows, which their scale makes rare.
struct SharedSums {
    u32* words;
    u32 count;

    // Returns the part that did not fit.
    __device__ i64 add(u32 index, i64 value) const {
        const u32 before = atomicAdd(&words[index], u32(value));
        // Its low word is zero. Saying so saves registers.
        return (value + int(before) - int(before + u32(value))) & ~i64(0xffffffff);
    }

    __device__ i64 read(u32 index) const { return int(words[index]); }

    // The whole block must call it.
    __device__ void clear(u32 threads) const {
        for (u32 index = threadIdx.x; index < count; index += threads) words[index] = 0;
        __syncthreads();
    }
};

// Calls `add(member, bin, sums)` for each row of the tile and each column of the band, padding included.
template <u32 BINS_PER_WORD, class Add>
__device__ void visit_bins(const Band& band, const Tile& tile, const Sums* fixed, Add add) {
    constexpr u32 BITS = 32 / BINS_PER_WORD;
    const u32 words = band.words, word = threadIdx.x % words;
    const u32 own_row = threadIdx.x / words, rows_per_pass = HISTOGRAM_THREADS / words;
    const u32* matrix = band.matrix + word;

    for (u32 first = own_row; first < tile.count; first += rows_per_pass * HISTOGRAM_ROWS_IN_FLIGHT) {
        u32 rows[HISTOGRAM_ROWS_IN_FLIGHT], packed[HISTOGRAM_ROWS_IN_FLIGHT];
        Sums sums[HISTOGRAM_ROWS_IN_FLIGHT];
        // Past the end the last row is read again, so that no branch comes between the loads.
#pragma unroll
        for (u32 pass = 0; pass < HISTOGRAM_ROWS_IN_FLIGHT; pass++) {
            rows[pass] = tile.rows[min(first + pass * rows_per_pass, tile.count - 1)];
        }
#pragma unroll
        for (u32 pass = 0; pass < HISTOGRAM_ROWS_IN_FLIGHT; pass++) {
            packed[pass] = matrix[u64(rows[pass]) * words];
            sums[pass] = fixed[rows[pass]];
        }
#pragma unroll
        for (u32 pass = 0; pass < HISTOGRAM_ROWS_IN_FLIGHT; pass++) {
            if (first + pass * rows_per_pass >= tile.count || sums[pass].is_zero()) continue;
#pragma unroll
            for (u32 turn = 0; turn < BINS_PER_WORD; turn++) {
                const u32 part = (own_row + turn) % BINS_PER_WORD;
                add(word * BINS_PER_WORD + part, (packed[pass] >> (part * BITS)) & ((1u << BITS) - 1), sums[pass]);
            }
        }
    }
}

KERNEL(HISTOGRAM_THREADS) build_histograms(const BuildHistograms args) {
    // A tile's bands are neighbours in the grid, so that they find its rows and derivatives in the cache.
    const Band& band = args.bands[blockIdx.x % args.band_count];
    const Tile tile = find_tile(args.jobs, args.job_count, blockIdx.x / args.band_count, u32(args.tile_rows));
    Sums* const histogram = args.jobs[tile.job].histogram;
    const u32 member_count = band.member_count;
    const auto bins_of = [&](u32 member) { return histogram + args.features[band.members[member]].first_bin; };

    if (band.height == 0) {
        visit_bins<2>(band, tile, args.fixed, [&](u32 member, u32 bin, Sums sums) {
            if (member < member_count) add_globally(bins_of(member) + bin, sums);
        });
        return;
    }

    const u32 columns = band.words * band.bins_per_word;
    const SharedSums shared = {dynamic_shared(), 2 * band.height * columns};
    shared.clear(HISTOGRAM_THREADS);

    // From the index alone, or each member's address would take registers all through the loop.
    const auto add_to_histogram = [&](u32 index, i64 sum) {
        const u32 member = index & (columns - 1), half_bin = index >> (__ffs(columns) - 1);
        if (sum == 0 || member >= member_count) return;
        atomicAdd(reinterpret_cast<u64*>(bins_of(member)) + half_bin, u64(sum));
    };
    const bool hessian_first = threadIdx.x / columns % 2;
    const auto add = [&](u32 member, u32 bin, Sums sums) {
        const u32 first = (2 * bin + hessian_first) * columns + member, second = first ^ columns;
        const i64 first_rest = shared.add(first, hessian_first ? sums.hessian : sums.gradient);
        const i64 second_rest = shared.add(second, hessian_first ? sums.gradient : sums.hessian);
        if ((first_rest | second_rest) == 0) return;
        add_to_histogram(first, first_rest);
        add_to_histogram(second, second_rest);
    };
    if (band.bins_per_word == 4) {
        visit_bins<4>(band, tile, args.fixed, add);
    } else {
        visit_bins<2>(band, tile, args.fixed, add);
    }
    __syncthreads();

    // Cells below a shorter member's last bin have no place in the histogram, and stay zero.
    for (u32 index = threadIdx.x; index < shared.count; index += HISTOGRAM_THREADS) {
        add_to_histogram(index, shared.read(index));
    }
}

// Calls `visit(histogram, bin)` for this block's share of a batch of histograms.
template <class Visit> __device__ void visit_histograms(u64 bins, Visit visit) {
    const u32 tiles = u32((bins + STREAM_TILE - 1) / STREAM_TILE);
#pragma unroll
    for (u32 step = 0; step < STREAM_ROWS; step++) {
        const u64 bin = u64(blockIdx.x % tiles) * STREAM_TILE + step * STREAM_THREADS + threadIdx.x;
        if (bin < bins) visit(blockIdx.x / tiles, bin);
    }
}

struct ClearHistograms {
    const HistogramJob* jobs;
    u64 bins;
};

KERNEL(STREAM_THREADS) clear_histograms(const ClearHistograms args) {
    visit_histograms(args.bins, [&](u32 job, u64 bin) { args.jobs[job].histogram[bin] = {0, 0}; });
}

struct Subtraction {
    Sums* parent;
    const Sums* child;
};

struct SubtractHistograms {
    const Subtraction* jobs;
    u64 bins;
};

KERNEL(STREAM_THREADS) subtract_histograms(const SubtractHistograms args) {
    visit_histograms(args.bins, [&](u32 job, u64 bin) {
        const Subtraction pair = args.jobs[job];
        pair.parent[bin] = pair.parent[bin] - pair.child[bin];
    });
}
