// The loss's derivatives. The arithmetic is that of objective.rs, math.rs, random.rs and fixed.rs, step for step.
#pragma once
#include "common.cuh"

enum class Objective : u32 {
    Logistic, SquaredError, AbsoluteError, Poisson, Softprob, Quantile, PseudoHuber, Tweedie, Gamma
};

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

struct Magnitude {
    u64 largest, negated_least, exponents, nonzero;
};

// The magnitude of one thread's values.
struct OwnMagnitude {
    u32 largest = 0, negated_least = 0, exponents = 0, nonzero = 0;

    __device__ void add(float value) {
        // These sort as the magnitude does, with NaN on top.
        const u32 bits = __float_as_uint(value) & 0x7fffffff;
        largest = max(largest, bits);
        negated_least = max(negated_least, 0u - bits);
        exponents += bits >> 23;
        nonzero += bits != 0;
    }

    // The whole warp must call it.
    __device__ void merge_into(Magnitude* total) const {
        const Magnitude warp = {warp_max(largest), warp_max(negated_least), warp_sum_before(exponents) + exponents,
                                warp_sum_before(nonzero) + nonzero};
        if (lane() != WARP - 1) return;
        // The bits are in the lower half.
        atomicMax(reinterpret_cast<u32*>(&total->largest), u32(warp.largest));
        atomicMax(reinterpret_cast<u32*>(&total->negated_least), u32(warp.negated_least));
        atomicAdd(&total->exponents, warp.exponents);
        atomicAdd(&total->nonzero, warp.nonzero);
    }
};

struct ComputeDerivatives {
    const float* margins;  // One output after another, as are `derivatives`.
    const float* labels;
    const float* weights;  // Null if all are one.
    Derivatives* derivatives;
    Magnitude* magnitudes;  // For each output, that of its gradients and that of its hessians.
    u64 rows;
    u64 first_row;
    u64 sample_key;
    u64 sample_threshold;
    u32 outputs;
    Objective objective;
    float scale_pos_weight;
    float max_delta_step;
    float shape;
    u32 padding;
};

// What all outputs of a row share.
struct Example {
    float label, weight;
    float largest_margin, softmax_total;
};

__device__ inline Example load_example(const ComputeDerivatives& args, u64 row) {
    constexpr float LOWEST_FLOAT = -3.4028234663852886e38f;
    Example example = {args.labels[row], args.weights ? args.weights[row] : 1.0f, LOWEST_FLOAT, 0.0f};
    if (split_mix(args.sample_key, args.first_row + row) > args.sample_threshold) example.weight = 0.0f;
    if (example.label == 1.0f) example.weight *= args.scale_pos_weight;
    if (args.objective == Objective::Softprob) {
#pragma unroll 1
        for (u32 output = 0; output < args.outputs; output++) {
            example.largest_margin = fmaxf(args.margins[output * args.rows + row], example.largest_margin);
        }
#pragma unroll 1
        for (u32 output = 0; output < args.outputs; output++) {
            example.softmax_total += portable_exp(args.margins[output * args.rows + row] - example.largest_margin);
        }
    }
    return example;
}

__device__ inline Derivatives unweighted(const ComputeDerivatives& args, Example example, float margin, u32 output) {
    constexpr float MIN_HESSIAN = 1e-16f;
    const float label = example.label;
    switch (args.objective) {
    case Objective::Logistic: {
        const float chance = 1.0f / (1.0f + portable_exp(-margin));
        return {chance - label, fmaxf(chance * (1.0f - chance), MIN_HESSIAN)};
    }
    case Objective::SquaredError:
        return {margin - label, 1.0f};
    case Objective::AbsoluteError:
        return {float(margin > label) - float(margin < label), 1.0f};
    case Objective::Poisson: {
        const float mean = portable_exp(margin);
        return {mean - label, mean * portable_exp(args.max_delta_step)};
    }
    case Objective::Quantile:
        return {float(margin >= label) - args.shape, 1.0f};
    case Objective::PseudoHuber: {
        const float ratio = (margin - label) / args.shape;
        const float curvature = 1.0f / sqrtf(1.0f + ratio * ratio);
        return {(margin - label) * curvature, curvature};
    }
    case Objective::Tweedie: {
        const float below = args.shape - 1.0f, above = 2.0f - args.shape;
        const float pull = label * portable_exp(-below * margin), push = portable_exp(above * margin);
        return {push - pull, below * pull + above * push};
    }
    case Objective::Gamma: {
        const float ratio = label / portable_exp(margin);
        return {1.0f - ratio, ratio};
    }
    case Objective::Softprob:
        break;
    }
    const float chance = portable_exp(margin - example.largest_margin) / example.softmax_total;
    return {chance - float(label == float(output)), fmaxf(2.0f * (chance * (1.0f - chance)), MIN_HESSIAN)};
}

KERNEL(STREAM_THREADS) compute_derivatives(const ComputeDerivatives args) {
    Example examples[STREAM_ROWS] = {};
#pragma unroll
    for (u32 step = 0; step < STREAM_ROWS; step++) {
        if (stream_index(step) < args.rows) examples[step] = load_example(args, stream_index(step));
    }
    for (u32 output = 0; output < args.outputs; output++) {
        OwnMagnitude gradients, hessians;
#pragma unroll
        for (u32 step = 0; step < STREAM_ROWS; step++) {
            if (stream_index(step) >= args.rows) continue;
            const u64 index = output * args.rows + stream_index(step);
            Derivatives row = unweighted(args, examples[step], args.margins[index], output);
            row = {row.gradient * examples[step].weight, row.hessian * examples[step].weight};
            args.derivatives[index] = row;
            gradients.add(row.gradient);
            hessians.add(row.hessian);
        }
        gradients.merge_into(&args.magnitudes[2 * output]);
        hessians.merge_into(&args.magnitudes[2 * output + 1]);
    }
}

struct StartTree {
    const Derivatives* derivatives;
    Sums* fixed;
    u32* order;
    u64 rows;
    double gradient_factor, hessian_factor;
};

// Rounds to fixed point once, since double precision is slow on most GPUs, and puts every row in the root.
KERNEL(STREAM_THREADS) start_tree(const StartTree args) {
#pragma unroll
    for (u32 step = 0; step < STREAM_ROWS; step++) {
        const u64 row = stream_index(step);
        if (row >= args.rows) return;
        const Derivatives real = args.derivatives[row];
        args.fixed[row] = {__double2ll_rn(double(real.gradient) * args.gradient_factor),
                           __double2ll_rn(double(real.hessian) * args.hessian_factor)};
        args.order[row] = u32(row);
    }
}

struct SumSquares {
    const Derivatives* derivatives;
    const Sums* fixed;
    Sums* total;
    u64 rows;
    double factor;
};

// Sums the squared gradients, and the hessians.
KERNEL(STREAM_THREADS) sum_squares(const SumSquares args) {
    Sums own = {0, 0};
#pragma unroll
    for (u32 step = 0; step < STREAM_ROWS; step++) {
        const u64 row = stream_index(step);
        if (row >= args.rows) continue;
        const double gradient = args.derivatives[row].gradient;
        own = own + Sums{__double2ll_rn(gradient * gradient * args.factor), args.fixed[row].hessian};
    }
    const Sums before = {warp_sum_before(own.gradient), warp_sum_before(own.hessian)};
    if (lane() == WARP - 1) add_globally(args.total, before + own);
}
