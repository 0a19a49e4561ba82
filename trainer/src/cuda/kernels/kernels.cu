// What scripts/build_ptx.py compiles. Each kernel takes one struct, whose twin is in the Rust file of the same stage.

// Uninitialised. All uses of one type in a kernel are the same object.
template <class T> __device__ T& static_shared() {
    __shared__ T value;
    return value;
}

// As many bytes as the launch asked for, uninitialised.
__device__ inline unsigned* dynamic_shared() {
    extern __shared__ unsigned words[];
    return words;
}

#include "stages.cuh"
