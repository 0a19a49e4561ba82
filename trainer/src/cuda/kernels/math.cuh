// The arithmetic of math.rs, and the softmax of objective.rs, step for step.
#pragma once
#include "common.cuh"

__device__ inline float portable_exp(float x) {
    constexpr float ROUNDER = 1.5f * (1 << 23);
    constexpr float LOG2_E = 1.4426950408889634f;
    constexpr float LN_2_HIGH = 355.0f / 512.0f;
    constexpr float LN_2_LOW = float(0.6931471805599453 - double(LN_2_HIGH));

    // Not fminf and fmaxf, which would swallow a NaN.
    x = x < -87.0f ? -87.0f : x > 88.0f ? 88.0f : x;
    const float rounded = x * LOG2_E + ROUNDER;
    const float exponent = rounded - ROUNDER;
    const float rest = x - exponent * LN_2_HIGH - exponent * LN_2_LOW;
    float series = 1.0f / 5040.0f;
    series = series * rest + 1.0f / 720.0f;
    series = series * rest + 1.0f / 120.0f;
    series = series * rest + 1.0f / 24.0f;
    series = series * rest + 1.0f / 6.0f;
    series = series * rest + 0.5f;
    series = series * rest + 1.0f;
    series = series * rest + 1.0f;
    return series * __uint_as_float((__float_as_uint(rounded) + 127) << 23);
}

__device__ inline float sigmoid(float x) { return 1.0f / (1.0f + portable_exp(-x)); }

__device__ inline double portable_ln(double x) {
    constexpr double LN_2 = 0.6931471805599453, SQRT_2 = 1.4142135623730951;
    const i64 bits = __double_as_longlong(x);
    const double whole = __longlong_as_double((bits & ((1ll << 52) - 1)) | (1023ll << 52));
    const double mantissa = whole > SQRT_2 ? whole * 0.5 : whole;
    const double exponent = int((bits >> 52) & 0x7ff) - 1023 + (whole > SQRT_2);
    const double s = (mantissa - 1.0) / (mantissa + 1.0);
    double series = 0.0;
#pragma unroll
    for (int term = 10; term >= 0; term--) series = series * (s * s) + 1.0 / (2 * term + 1);
    return exponent * LN_2 + 2.0 * s * series;
}

__device__ inline double ln_factorial(double x) {
    constexpr double TAU = 6.283185307179586;
    double surplus = 1.0;
    while (x < 16.0) {
        x += 1.0;
        surplus *= x;
    }
    const double correction = (1.0 / 12.0 - (1.0 / 360.0 - 1.0 / (1260.0 * x * x)) / (x * x)) / x;
    return x * portable_ln(x) - x + 0.5 * portable_ln(TAU * x) + correction - portable_ln(surplus);
}

// What all classes of a row share.
struct Softmax {
    float largest_margin, total;

    // The row's margins are `stride` apart.
    static __device__ Softmax of(const float* margins, u64 stride, u32 classes) {
        constexpr float LOWEST_FLOAT = -3.4028234663852886e38f;
        float largest = LOWEST_FLOAT, total = 0.0f;
#pragma unroll 1
        for (u32 index = 0; index < classes; index++) largest = fmaxf(margins[index * stride], largest);
#pragma unroll 1
        for (u32 index = 0; index < classes; index++) total += portable_exp(margins[index * stride] - largest);
        return {largest, total};
    }

    __device__ float chance(float margin) const { return portable_exp(margin - largest_margin) / total; }
};
