// The loss's derivatives. The arithmetic is that of objective.rs, random.rs and fixed.rs, step for step.
#pragma once
#include "math.cuh"

enum class Objective : u32 {
    Logistic, SquaredError, AbsoluteError, Poisson, Softprob, Quantile, PseudoHuber, Tweedie, Gamma
};

struct Magnitude {
    u64 largest, negated_least, exponents, nonzero;
};

// The magnitude of some of a block's values.
struct BlockMagnitude {
    u32 largest, negated_least, exponents, nonzero;

    static __device__ BlockMagnitude of(float value) {
        // These sort as the magnitude does, with NaN on top.
        const u32 bits = __float_as_uint(value) & 0x7fffffff;
        return {bits, 0u - bits, bits >> 23, bits != 0};
    }

    __device__ BlockMagnitude operator+(BlockMagnitude other) const {
        return {max(largest, other.largest), max(negated_least, other.negated_least), exponents + other.exponents,
                nonzero + other.nonzero};
    }

    // The whole block must call it.
    __device__ void merge_into(Magnitude* total) const {
        const BlockMagnitude block = block_reduce(*this);
        if (threadIdx.x != 0) return;
        atomicMax(&total->largest, u64(block.largest));
        atomicMax(&total->negated_least, u64(block.negated_least));
        atomicAdd(&total->exponents, u64(block.exponents));
        atomicAdd(&total->nonzero, u64(block.nonzero));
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
    Softmax softmax;
};

__device__ inline Example load_example(const ComputeDerivatives& args, u64 row) {
    Example example = {args.labels[row], args.weights ? args.weights[row] : 1.0f, {}};
    if (split_mix(args.sample_key, args.first_row + row) > args.sample_threshold) example.weight = 0.0f;
    if (example.label == 1.0f) example.weight *= args.scale_pos_weight;
    if (args.objective == Objective::Softprob) {
        example.softmax = Softmax::of(args.margins + row, args.rows, args.outputs);
    }
    return example;
}

__device__ inline Derivatives unweighted(const ComputeDerivatives& args, Example example, float margin, u32 output) {
    constexpr float MIN_HESSIAN = 1e-16f;
    const float label = example.label;
    switch (args.objective) {
    case Objective::Logistic: {
        const float chance = sigmoid(margin);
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
    const float chance = example.softmax.chance(margin);
    return {chance - float(label == float(output)), fmaxf(2.0f * (chance * (1.0f - chance)), MIN_HESSIAN)};
}

KERNEL(STREAM_THREADS, 2) compute_derivatives(const ComputeDerivatives args) {
    // Past the end the last row is read again, so that no branch comes between the loads.
    const auto row_at = [&](u32 step) { return min(stream_index(step), args.rows - 1); };
    Example examples[STREAM_ROWS];
#pragma unroll
    for (u32 step = 0; step < STREAM_ROWS; step++) examples[step] = load_example(args, row_at(step));
    for (u32 output = 0; output < args.outputs; output++) {
        float margins[STREAM_ROWS];
#pragma unroll
        for (u32 step = 0; step < STREAM_ROWS; step++) margins[step] = args.margins[output * args.rows + row_at(step)];
        BlockMagnitude gradients = {}, hessians = {};
#pragma unroll
        for (u32 step = 0; step < STREAM_ROWS; step++) {
            if (stream_index(step) >= args.rows) continue;
            Derivatives row = unweighted(args, examples[step], margins[step], output);
            row = {row.gradient * examples[step].weight, row.hessian * examples[step].weight};
            args.derivatives[output * args.rows + stream_index(step)] = row;
            gradients = gradients + BlockMagnitude::of(row.gradient);
            hessians = hessians + BlockMagnitude::of(row.hessian);
        }
        gradients.merge_into(&args.magnitudes[2 * output]);
        hessians.merge_into(&args.magnitudes[2 * output + 1]);
    }
}

struct SumSquares {
    const Derivatives* derivatives;
    Sums* total;
    u64 rows;
    double square_factor, hessian_factor;
};

// Sums the squared gradients, and the hessians.
KERNEL(STREAM_THREADS) sum_squares(const SumSquares args) {
    Sums own = {0, 0};
#pragma unroll
    for (u32 step = 0; step < STREAM_ROWS; step++) {
        if (stream_index(step) >= args.rows) continue;
        const Derivatives row = args.derivatives[stream_index(step)];
        const double square = double(row.gradient) * row.gradient;
        own = own + Sums{quantise(square, args.square_factor), quantise(row.hessian, args.hessian_factor)};
    }
    const Sums block = block_reduce(own);
    if (threadIdx.x == 0) add_globally(args.total, block);
}
