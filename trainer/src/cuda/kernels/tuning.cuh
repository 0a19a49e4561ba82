// Every constant that trades speed. None changes a model. They were chosen on an H100.
// scripts/build_ptx.py copies them into the PTX for the host (tuning.rs), so each is a plain decimal number.
#pragma once

// Threads in a block, and rows for each thread, in the kernels that stream over rows. Threads come in whole warps.
constexpr unsigned STREAM_THREADS = 256;
constexpr unsigned STREAM_ROWS = 8;

// A histogram fills most of a multiprocessor's shared memory, so one block must hide the latency alone.
constexpr unsigned HISTOGRAM_THREADS = 1024;
// Rows that a thread fetches before it adds the first. Four gain 3%, but leave no register to spare.
constexpr unsigned HISTOGRAM_ROWS_IN_FLIGHT = 3;
// A node counts as whole tiles when rows are shared out, so a tile should take about as long as a flush does.
constexpr unsigned HISTOGRAM_TILE_ROWS = 2048;

// Each warp searches one feature of one node.
constexpr unsigned SEARCH_THREADS = 128;
// Few enough that the search keeps to registers.
constexpr unsigned SEARCH_BLOCKS_PER_MULTIPROCESSOR = 4;
constexpr unsigned SORT_THREADS = 256;
// A feature with more categories is sorted in global memory.
constexpr unsigned SORT_SHARED_CATEGORIES = 1024;

// Histograms handled in one batch, and histograms kept for subtraction.
constexpr unsigned BATCH_MEBIBYTES = 64;
constexpr unsigned KEPT_MEBIBYTES = 512;

// The page-locked ring that uploads pass through, and the pieces in which columns are fed to it.
constexpr unsigned STAGING_MEBIBYTES = 32;
constexpr unsigned UPLOAD_ROWS = 2097152;
