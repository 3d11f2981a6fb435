#include <cuda_bf16.h>
#include <cuda_fp16.h>

__device__ float warp_sum(float value)
{
    for (int distance = 16; distance > 0; distance /= 2)
        value += __shfl_down_sync(0xFFFFFFFF, value, distance);
    return value;
}

// One block for each row.
template <typename T> __global__ void row_sum(const T *x, T *y, int cols)
{
    extern __shared__ float of_warp[];
    float total = 0;
    for (int col = threadIdx.x; col < cols; col += blockDim.x)
        total += float(x[size_t(blockIdx.x) * cols + col]);
    total = warp_sum(total);
    if (threadIdx.x % 32 == 0)
        of_warp[threadIdx.x / 32] = total;
    __syncthreads();
    if (threadIdx.x < 32) {
        total = warp_sum(threadIdx.x < blockDim.x / 32 ? of_warp[threadIdx.x] : 0);
        if (threadIdx.x == 0)
            y[blockIdx.x] = T(total);
    }
}
