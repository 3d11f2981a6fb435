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
