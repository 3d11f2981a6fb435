#include <cuda_bf16.h>
#include <cuda_fp16.h>

template <typename T, int TILE> __global__ void tiled_gemm(const T *a, const T *b, T *c, int m, int n, int k)
{
    __shared__ float left[TILE][TILE], right[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y;
    int row = blockIdx.y * TILE + y, col = blockIdx.x * TILE + x;
    float total = 0;
    for (int start = 0; start < k; start += TILE) {
        left[y][x] = row < m && start + x < k ? float(a[row * k + start + x]) : 0;
        right[y][x] = col < n && start + y < k ? float(b[(start + y) * n + col]) : 0;
        __syncthreads();
        for (int i = 0; i < TILE; i++)
            total += left[y][i] * right[i][x];
        __syncthreads();
    }
    if (row < m && col < n)
        c[row * n + col] = T(total);
}
