#include <cuda_bf16.h>
#include <cuda_fp16.h>

__global__ void twice(float *x, float *y, int read, int written, bool spoils)
{
    int i = threadIdx.x;
    float value = i < read ? ((volatile float *)x)[i] : 0;
    if (i < written)
        y[i] = 2 * value;
    if (spoils && i == 3)
        x[i] = 7;
}

__global__ void reverse(const float *x, float *y, bool waits)
{
    extern __shared__ float staged[];
    staged[threadIdx.x] = x[threadIdx.x];
    if (waits)
        __syncthreads();
    y[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
}

__global__ void at_least(const float *x, float *y)
{
    __shared__ volatile float unset[96];
    y[threadIdx.x] = fmaxf(x[threadIdx.x], fmaxf(unset[threadIdx.x], 1e20f) - 1e20f - 1e9f);
}

__global__ void far_away(float *y)
{
    y[1L << 40] = 1;
}

struct Pair {
    int count;
    float step;
};

template <typename T, int COUNT> __global__ void fill(T *y, T value, float2 terms, Pair pair, const int *absent)
{
    for (int i = 0; i < COUNT; i++)
        y[i] = T(float(value) + terms.x + terms.y + pair.count * pair.step + (absent ? 1 : 0));
}

// The first 16 threads sum their values. `mask` has to name all the `joining` threads.
__global__ void half_warp_sum(const float *x, float *y, int joining, unsigned mask)
{
    __shared__ float staged[32];
    if (threadIdx.x < joining) {
        staged[threadIdx.x] = x[threadIdx.x];
        __syncwarp(mask);
        if (threadIdx.x == 0) {
            float total = 0;
            for (int i = 0; i < 16; i++)
                total += staged[i];
            *y = total;
        }
    }
}

// The device's heap has no poison.
__global__ void through_heap(const float *x, float *y, int written)
{
    volatile float *staged = (float *)malloc(2 * sizeof(float));
    for (int i = 0; i < written; i++)
        staged[i] = *x;
    *y = fminf(staged[0], fmaxf(staged[1], *x));
    free((void *)staged);
}
