// The one module that the program loads.
#include "copy.cuh"
#include "gate.cuh"
#include "latency.cuh"
#include "verify.cuh"
