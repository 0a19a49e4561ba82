// The product's kernel sources as host code. Only this file is built with a sanitizer.
#include <math.h>

#include <cstring>

#include "grid.h"

#define __global__
#define __device__
#define __launch_bounds__(...)

template <class To, class From> To bit_copy(From from) {
    To to = 0;
    __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
}

template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return b > a ? b : a; }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline unsigned __float_as_uint(float value) { return bit_copy<unsigned>(value); }
inline float __uint_as_float(unsigned bits) { return bit_copy<float>(bits); }
inline long long __double_as_longlong(double value) { return bit_copy<long long>(value); }
inline double __longlong_as_double(long long bits) { return bit_copy<double>(bits); }
inline long long __double2ll_rn(double value) { return llrint(value); }
inline int __float2int_rn(float value) { return lrintf(value); }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return __uint128_t(a) * b >> 64; }
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
    return (uint64_t(high) << 32 | low) >> by % 32;
}
template <class T> T __ldg(const T* address) { return *address; }

// Relaxed, as CUDA's are. Fibers never run at once, so only ThreadSanitizer needs the real thing.
#ifdef __SANITIZE_THREAD__
template <class T> T atomicAdd(T* address, T value) { return __atomic_fetch_add(address, value, __ATOMIC_RELAXED); }
#else
template <class T> T atomicAdd(T* address, T value) { return (*address += value) - value; }
#endif

template <class T> T atomicExch(T* address, T value) { return __atomic_exchange_n(address, value, __ATOMIC_RELAXED); }

template <class T> T atomicMax(T* address, T value) {
    const T old = __atomic_load_n(address, __ATOMIC_RELAXED);
    __atomic_store_n(address, max(old, value), __ATOMIC_RELAXED);
    return old;
}

inline void __syncthreads(int line = __builtin_LINE()) { meet_block(line); }

template <class T> T __shfl_sync(unsigned mask, T value, unsigned source, int line = __builtin_LINE()) {
    return bit_copy<T>(meet_warp(mask, bit_copy<uint64_t>(value), line)[source % 32]);
}

template <class T> T __shfl_xor_sync(unsigned mask, T value, unsigned flipped, int line = __builtin_LINE()) {
    return __shfl_sync(mask, value, threadIdx.x ^ flipped, line);
}

template <class T> T __shfl_up_sync(unsigned mask, T value, unsigned distance, int line = __builtin_LINE()) {
    return __shfl_sync(mask, value, threadIdx.x % 32 >= distance ? threadIdx.x - distance : threadIdx.x, line);
}

inline unsigned __ballot_sync(unsigned mask, bool vote, int line = __builtin_LINE()) {
    const uint64_t* const votes = meet_warp(mask, vote, line);
    unsigned lanes = 0;
    for (unsigned lane = 0; lane < 32; lane++) lanes |= unsigned(votes[lane]) << lane;
    return lanes;
}

// In place of those in kernels.cu. One static object for each kernel is all that is modelled.
template <class T> T& static_shared() { return *static_cast<T*>(block_static_memory(sizeof(T))); }
inline unsigned* dynamic_shared() { return static_cast<unsigned*>(block_dynamic_memory()); }

#include "stages.cuh"

template <class Argument, void (*kernel)(Argument)> constexpr KernelSource source(const char* name) {
    return {name, sizeof(Argument), [](const void* argument) { kernel(*static_cast<const Argument*>(argument)); }};
}

template <class Argument> Argument argument_of(void (*)(Argument));
#define SOURCE(kernel) source<decltype(argument_of(kernel)), kernel>(#kernel)

const KernelSource KERNEL_SOURCES[] = {
    SOURCE(assign_bins),      SOURCE(pack_band),        SOURCE(compute_derivatives), SOURCE(list_rows),
    SOURCE(clear_histograms), SOURCE(build_histograms), SOURCE(subtract_histograms), SOURCE(sort_categories),
    SOURCE(search_features),  SOURCE(choose_splits),    SOURCE(partition_rows),      SOURCE(add_leaves),
    SOURCE(gather_residuals), SOURCE(weigh_digits),     SOURCE(add_trees),           SOURCE(sum_squares),
    SOURCE(sum_losses),       SOURCE(list_scores),      SOURCE(count_digits),        SOURCE(scan_columns),
    SOURCE(scatter_digits),   SOURCE(weigh_ranking),    SOURCE(sum_strips),
    {},
};
