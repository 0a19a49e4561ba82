// Sums each node's derivatives by bin.
//
// A block takes a run of tiles for one band, and flushes its sums after each node. A thread takes one word of a row, so
// a warp's reads are whole sectors. In shared memory the band's members lie side by side, and below one another are
// each bin's gradients and then its hessians:
//
//     index = (2 * bin + is_hessian) * columns + member
//
// The rows that share a warp start at different parts of their words, so with 32 columns its lanes are always at 32
// different members, each with a bank of its own. With 16 columns two lanes are at each member, and one adds its
// hessian while the other adds its gradient. So no atomic conflicts with another, however skewed the data is.
// In a narrower band, lanes can meet at a bank.
#pragma once
#include "binning.cuh"
#include "shared_sums.cuh"

struct HistogramJob {
    Span span;
    Sums* histogram;
};

struct BuildHistograms {
    const HistogramJob* jobs;
    const Band* bands;
    const Feature* features;
    const Derivatives* derivatives;
    double gradient_factor, hessian_factor;
    // The same. They are powers of two, so a product in single precision is exact too, or else not finite.
    float single_gradient_factor, single_hessian_factor;
    u32 job_count;
    u32 band_count;
    u32 tiles;
    u32 tiles_per_block;

    // Null for a column of padding.
    __device__ Sums* bins_of(u32 job, const Band& band, u32 member) const {
        return member < band.member_count ? jobs[job].histogram + features[band.members[member]].first_bin : nullptr;
    }
};

// One thread's part in one node's histogram: the members whose bins are in one word of each row.
// The instructions that it issues bound its speed, so all that is rare is found by two tests for each word.
template <u32 BINS_PER_WORD> struct WordAdder {
    static constexpr u32 BITS = 32 / BINS_PER_WORD, CELLS = 2 * BINS_PER_WORD;

    const BuildHistograms& args;
    const Band& band;
    u32 job, word, own_row;
    // Values from this size on go straight to global memory.
    float limit;
    bool hessian_first;
    // The cells in a row of shared memory.
    u32 width;

    __device__ WordAdder(const BuildHistograms& args, const Band& band, u32 job)
        : args(args), band(band), job(job), word(threadIdx.x % band.words), own_row(threadIdx.x / band.words) {
        limit = band.height > 0 ? SharedSums::BIAS : 0;
        width = band.words * BINS_PER_WORD;
        hessian_first = threadIdx.x / width % 2;
    }

    __device__ u32 member(u32 turn) const { return word * BINS_PER_WORD + (own_row + turn) % BINS_PER_WORD; }

    // `bins` is the row's word, rotated so that the bin of the first turn is lowest.
    static __device__ u32 bin(u32 bins, u32 turn) { return (bins >> (turn * BITS)) & ((1u << BITS) - 1); }

    __device__ u32* cell(u32 bins, u32 turn, bool is_second) const {
        // In bytes, which spares a multiplication for each atomic.
        u8* const column = reinterpret_cast<u8*>(dynamic_shared() + hessian_first * width + member(turn));
        const int to_second = hessian_first ? -4 * int(width) : 4 * int(width);
        return reinterpret_cast<u32*>(column + bin(bins, turn) * (8 * width) + (is_second ? to_second : 0));
    }

    __device__ void add_to_histogram(u32 bins, u32 turn, bool is_hessian, i64 sum) const {
        if (Sums* const own = sum != 0 ? args.bins_of(job, band, member(turn)) : nullptr) {
            atomicAdd(reinterpret_cast<u64*>(own + bin(bins, turn)) + is_hessian, u64(sum));
        }
    }

    __device__ void add(u32 packed, Derivatives row) const {
        const u32 bins = __funnelshift_r(packed, packed, own_row * BITS);
        const float gradient = row.gradient * args.single_gradient_factor;
        const float hessian = row.hessian * args.single_hessian_factor;
        if (!(fabsf(gradient) < limit && fabsf(hessian) < limit)) {
            const i64 whole_gradient = quantise(row.gradient, args.gradient_factor);
            const i64 whole_hessian = quantise(row.hessian, args.hessian_factor);
#pragma unroll 1
            for (u32 at = 0; at < CELLS; at++) {
                add_to_histogram(bins, at / 2, at % 2, at % 2 ? whole_hessian : whole_gradient);
            }
            return;
        }

        const int first = __float2int_rn(hessian_first ? hessian : gradient);
        const int second = __float2int_rn(hessian_first ? gradient : hessian);
        const auto value = [&](u32 at) { return at % 2 ? second : first; };
        u32 before[CELLS], any_before = 0;
#pragma unroll
        for (u32 at = 0; at < CELLS; at++) {
            before[at] = atomicAdd(cell(bins, at / 2, at % 2), u32(value(at)));
            any_before |= before[at];
        }
        if (!SharedSums::is_nearly_full(any_before)) return;

        // As bits, so that the rare loop need not be unrolled, which would take registers from the common path.
        u32 overflowed = 0;
#pragma unroll
        for (u32 at = 0; at < CELLS; at++) overflowed |= SharedSums::overflows(before[at], value(at)) << at;
#pragma unroll 1
        for (u32 at = 0; at < CELLS; at++) {
            const i64 sum = SharedSums::take(cell(bins, at / 2, at % 2), (overflowed >> at) & 1, value(at));
            const bool is_hessian = hessian_first != bool(at % 2);
            add_to_histogram(bins, at / 2, is_hessian, sum);
        }
    }

    __device__ void add_all(const Tile& tile) const {
        constexpr u32 IN_FLIGHT = HISTOGRAM_ROWS_IN_FLIGHT;
        const u32 rows_per_pass = HISTOGRAM_THREADS / band.words, row_bytes = band.words * sizeof(u32);
        const u8* const matrix = reinterpret_cast<const u8*>(band.matrix + word);

        // Past the end the last row is read again, so that no branch comes between the loads.
        const auto row_at = [&](u32 index) { return __ldg(tile.rows + min(index, tile.count - 1)); };
        u32 rows[IN_FLIGHT];
#pragma unroll
        for (u32 pass = 0; pass < IN_FLIGHT; pass++) rows[pass] = row_at(own_row + pass * rows_per_pass);
        for (u32 first = own_row; first < tile.count; first += IN_FLIGHT * rows_per_pass) {
            u32 packed[IN_FLIGHT];
            Derivatives derivatives[IN_FLIGHT];
#pragma unroll
            for (u32 pass = 0; pass < IN_FLIGHT; pass++) {
                packed[pass] = __ldg(reinterpret_cast<const u32*>(matrix + u64(rows[pass]) * row_bytes));
                derivatives[pass] = args.derivatives[rows[pass]];
                // For the next time round, so that each waits for memory only once.
                rows[pass] = row_at(first + (IN_FLIGHT + pass) * rows_per_pass);
            }
#pragma unroll
            for (u32 pass = 0; pass < IN_FLIGHT; pass++) {
                if (pass == 0 || first + pass * rows_per_pass < tile.count) add(packed[pass], derivatives[pass]);
            }
        }
    }
};

KERNEL(HISTOGRAM_THREADS) build_histograms(const BuildHistograms args) {
    // A run's bands are neighbours in the grid, so that they find its rows and derivatives in the cache.
    const Band& band = args.bands[blockIdx.x % args.band_count];
    const u32 first = blockIdx.x / args.band_count * args.tiles_per_block;
    const u32 end = min(first + args.tiles_per_block, args.tiles);

    for (u32 next = first; next < end;) {
        const Tile tile = find_tile(args.jobs, args.job_count, next, HISTOGRAM_TILE_ROWS, end - next);
        next += (tile.count + HISTOGRAM_TILE_ROWS - 1) / HISTOGRAM_TILE_ROWS;
        const u32 columns = band.words * band.bins_per_word;
        const SharedSums shared = {dynamic_shared(), 2 * band.height * columns};
        shared.clear(HISTOGRAM_THREADS);
        if (band.bins_per_word == 4) {
            WordAdder<4>(args, band, tile.job).add_all(tile);
        } else {
            WordAdder<2>(args, band, tile.job).add_all(tile);
        }
        __syncthreads();

        // A thread's cells are all in one column. Those below a shorter member's last bin stay zero.
        u64* const sums = reinterpret_cast<u64*>(args.bins_of(tile.job, band, threadIdx.x % columns));
        for (u32 index = threadIdx.x; sums && index < shared.count; index += HISTOGRAM_THREADS) {
            if (const i64 sum = shared.read(index)) atomicAdd(sums + (index >> __popc(columns - 1)), u64(sum));
        }
    }
}

// A thread's one bin of a batch of histograms.
struct BinOfBatch {
    u32 job;
    u64 bin;

    __device__ BinOfBatch(u64 bins) {
        const u32 blocks = u32((bins + STREAM_THREADS - 1) / STREAM_THREADS);
        job = blockIdx.x / blocks;
        bin = u64(blockIdx.x % blocks) * STREAM_THREADS + threadIdx.x;
    }
};

struct ClearHistograms {
    const HistogramJob* jobs;
    u64 bins;
};

KERNEL(STREAM_THREADS) clear_histograms(const ClearHistograms args) {
    const auto [job, bin] = BinOfBatch(args.bins);
    if (bin < args.bins) args.jobs[job].histogram[bin] = {0, 0};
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
    const auto [job, bin] = BinOfBatch(args.bins);
    const Subtraction pair = args.jobs[job];
    if (bin < args.bins) pair.parent[bin] = pair.parent[bin] - pair.child[bin];
}
