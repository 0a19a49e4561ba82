// The metrics that are a mean over rows. The arithmetic is that of metric/mod.rs, step for step.
#pragma once
#include "math.cuh"

enum class Link : u32 { Identity, Logit, Log, Softmax };

// The rows that a metric is of.
struct Scored {
    const float* margins;  // One output after another.
    const float* labels;
    const float* weights;  // Null if all are one.
    u64 rows;
    u32 outputs;
    Link link;

    __device__ double weight(u64 row) const { return weights ? weights[row] : 1.0f; }

    __device__ float predict(u64 row, u32 output) const {
        const float margin = margins[output * rows + row];
        if (link == Link::Softmax) return Softmax::of(margins + row, rows, outputs).chance(margin);
        return link == Link::Logit ? sigmoid(margin) : link == Link::Log ? portable_exp(margin) : margin;
    }

    // The first class with the greatest probability.
    __device__ u32 likeliest(u64 row) const {
        const Softmax softmax = Softmax::of(margins + row, rows, outputs);
        u32 best = 0;
        float best_chance = softmax.chance(margins[row]);
        for (u32 output = 1; output < outputs; output++) {
            const float chance = softmax.chance(margins[output * rows + row]);
            if (chance > best_chance) best = output, best_chance = chance;
        }
        return best;
    }
};

// `One` sums the weights.
enum class RowLoss : u32 {
    One, LogLoss, Error, Squared, Absolute, Quantile, PseudoHuber, Tweedie, Poisson, Gamma, GammaDeviance, MultiLogLoss,
    MultiError
};

struct LossTotal {
    u64 largest;  // The bits of the greatest magnitude, where NaN counts as the greatest.
    u64 sum;

    __device__ LossTotal operator+(LossTotal other) const { return {max(largest, other.largest), sum + other.sum}; }
};

struct SumLosses {
    Scored scored;
    LossTotal* total;
    double factor;
    RowLoss loss;
    float shape;
};

__device__ inline double surprise(double probability) { return -portable_ln(fmax(probability, 1e-16)); }

__device__ inline double loss_of(const SumLosses& args, u64 row) {
    const Scored& scored = args.scored;
    if (args.loss == RowLoss::One) return 1.0;
    const double label = scored.labels[row], shape = args.shape;
    if (args.loss == RowLoss::MultiError) return scored.likeliest(row) != label;

    const double predicted = scored.predict(row, args.loss == RowLoss::MultiLogLoss ? u32(label) : 0);
    const double residual = label - predicted;
    switch (args.loss) {
    case RowLoss::LogLoss:
        // The same, with one logarithm. Double precision is slow on most GPUs.
        if (label == 0.0 || label == 1.0) return surprise(label == 1.0 ? predicted : 1.0 - predicted);
        return label * surprise(predicted) + (1.0 - label) * surprise(1.0 - predicted);
    case RowLoss::Error:
        return predicted > 0.5 ? 1.0 - label : label;
    case RowLoss::Squared:
        return residual * residual;
    case RowLoss::Absolute:
        return fabs(residual);
    case RowLoss::Quantile:
        return residual * (shape - double(label < predicted));
    case RowLoss::PseudoHuber:
        return shape * (sqrt(shape * shape + residual * residual) - shape);
    case RowLoss::Tweedie: {
        const float logarithm = float(portable_ln(predicted));
        const auto integral = [&](float exponent) { return double(portable_exp(exponent * logarithm) / exponent); };
        return integral(2.0f - args.shape) - label * integral(1.0f - args.shape);
    }
    case RowLoss::Poisson:
        return ln_factorial(label) + predicted + label * surprise(predicted);
    case RowLoss::Gamma:
        return label / predicted + portable_ln(predicted);
    case RowLoss::GammaDeviance:
        return 2.0 * (label / predicted - portable_ln(label / predicted) - 1.0);
    default:
        return surprise(predicted);
    }
}

// Either pass of a sum in fixed point: one finds the largest term, which gives the factor for the other.
KERNEL(STREAM_THREADS) sum_losses(const SumLosses args) {
    LossTotal own = {};
#pragma unroll 1
    for (u32 step = 0; step < STREAM_ROWS && stream_index(step) < args.scored.rows; step++) {
        const double term = loss_of(args, stream_index(step)) * args.scored.weight(stream_index(step));
        own = own + LossTotal{u64(__double_as_longlong(term)) << 1 >> 1, u64(quantise(term, args.factor))};
    }
    const LossTotal block = block_reduce(own);
    if (threadIdx.x != 0) return;
    atomicMax(&args.total->largest, block.largest);
    atomicAdd(&args.total->sum, block.sum);
}
