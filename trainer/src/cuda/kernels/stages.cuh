#pragma once
#include "binning.cuh"
#include "categories.cuh"
#include "derivatives.cuh"
#include "histogram.cuh"
#include "leaves.cuh"
#include "partition.cuh"
#include "search.cuh"
