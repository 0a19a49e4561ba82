// The arithmetic that ranks splits: that of boost/split.rs, step for step.
#pragma once
#include "common.cuh"

struct Bounds {
    double lower, upper;

    __device__ double clamp(double weight) const {
        weight = weight < lower ? lower : weight;
        return weight > upper ? upper : weight;
    }
};

// A node in search of a split.
struct Query {
    Sums sums;
    Bounds bounds;
    double baseline;
    const Sums* histogram;
    u64 is_extra, draw;

    // In one of the extra trees: how many of a feature's `count` filled bins go left.
    __device__ u32 drawn_bins(u32 feature, u32 count) const {
        return 1 + u32(((split_mix(draw, feature) >> 32) * (count - 1)) >> 32);
    }
};

struct Rules {
    double gradient_unit, hessian_unit;
    double lambda, alpha, gamma, min_child_weight;
    double min_gain, category_prior, dispersion;
    const double* ln_factorials;
    u64 bounded;

    __device__ double gradient(Sums sums) const { return double(sums.gradient) * gradient_unit; }
    __device__ double hessian(Sums sums) const { return double(sums.hessian) * hessian_unit; }
    __device__ double penalised_hessian(Sums sums) const { return hessian(sums) + lambda; }
    __device__ double penalised_gradient(Sums sums) const {
        return gradient(sums) - Bounds{-alpha, alpha}.clamp(gradient(sums));
    }

    __device__ bool is_heavy_enough(Sums sums) const { return sums.hessian > 0 && hessian(sums) >= min_child_weight; }

    __device__ double weight(Sums sums, Bounds bounds) const {
        return bounds.clamp(-penalised_gradient(sums) / penalised_hessian(sums));
    }

    __device__ double saving(Sums sums, double weight) const {
        return -(2.0 * (gradient(sums) * weight + alpha * fabs(weight)) + penalised_hessian(sums) * weight * weight);
    }

    // Zero if the split is not allowed.
    __device__ double gain(Sums left, const Query& query, int direction) const {
        const Sums right = query.sums - left;
        if (!is_heavy_enough(left) || !is_heavy_enough(right)) return 0.0;
        double saved;
        if (bounded) {
            const double left_weight = weight(left, query.bounds), right_weight = weight(right, query.bounds);
            if (!(double(direction) * (right_weight - left_weight) >= 0.0)) return 0.0;
            saved = saving(left, left_weight) + saving(right, right_weight);
        } else {
            const double left_g = penalised_gradient(left), left_h = penalised_hessian(left);
            const double right_g = penalised_gradient(right), right_h = penalised_hessian(right);
            saved = (left_g * left_g * right_h + right_g * right_g * left_h) / (left_h * right_h);
        }
        const double gained = saved - query.baseline;
        return gained > min_gain && gained >= gamma ? gained : 0.0;
    }

    __device__ double category_order(Sums category, Sums node) const {
        const double prior = gradient(node) / hessian(node);
        return (gradient(category) + prior * category_prior) / (hessian(category) + category_prior);
    }

    __device__ double category_merit(double gain, u32 count, u32 categories) const {
        const double ln_subsets =
            fmax(ln_factorials[categories] - ln_factorials[count] - ln_factorials[categories - count], 1.0);
        return fmax(gain - dispersion * (ln_subsets - 1.0), gain / ln_subsets);
    }
};

// A category and its place in the order.
struct alignas(16) Ranked {
    u64 key, code;
};

// A batch of nodes, as all kernels of the search see it.
struct Batch {
    Rules rules;
    const Query* queries;
    const u32* allowed;  // For each query, a bit for each feature, in whole words.
    const Feature* features;
    Ranked* ranked;  // For each query, the categories of all text features.
    u64 ranks_per_query;
    u32 query_count;
    u32 feature_count;

    __device__ bool allows(u32 query, u32 feature) const {
        return has_bit(allowed + u64(query) * ((feature_count + 31) / 32), feature);
    }

    __device__ Ranked* ranked_of(u32 query, const Feature& feature) const {
        return ranked + query * ranks_per_query + feature.first_rank;
    }
};
