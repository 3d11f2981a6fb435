#include <cuda.h>
#include <cuda_fp16.h>

__device__ uint32_t in_shared(const void *pointer)
{
    return __cvta_generic_to_shared(pointer);
}

// Eight columns, which then lie as wgmma wants them: in blocks of 8 rows of 16 bytes.
__device__ void load_columns(__half *tile, const CUtensorMap &map, int column, uint64_t *barrier)
{
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
                 :: "r"(in_shared(tile)), "l"(&map), "r"(column), "r"(0), "r"(in_shared(barrier)) : "memory");
}

__device__ uint64_t descriptor(const __half *tile, uint64_t rows)
{
    uint64_t along_row = rows * 16, along_column = 128;  // bytes to the next block
    return (in_shared(tile) & 0x3FFFF) >> 4 | along_row >> 4 << 16 | along_column >> 4 << 32;
}

// c = a @ b.T, where a is 64 by 16, and b is 8 by 16.
__global__ void product(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b, float *c)
{
    __shared__ alignas(128) __half left[2][64 * 8], right[2][8 * 8];
    __shared__ uint64_t barrier;
    if (threadIdx.x == 0) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; fence.proxy.async;" :: "r"(in_shared(&barrier)) : "memory");
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                     :: "r"(in_shared(&barrier)), "r"(int(sizeof left + sizeof right)) : "memory");
        for (int part = 0; part < 2; part++) {
            load_columns(left[part], a, 8 * part, &barrier);
            load_columns(right[part], b, 8 * part, &barrier);
        }
    }
    __syncthreads();
    asm volatile("{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], 0; @!done bra again; }"
                 :: "r"(in_shared(&barrier)) : "memory");
    float sums[4] = {};
    asm volatile("wgmma.fence.sync.aligned;"
                 "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %5, 1, 1, 1, 0, 0;"
                 "wgmma.commit_group.sync.aligned;"
                 "wgmma.wait_group.sync.aligned 0;"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "l"(descriptor(left[0], 64)), "l"(descriptor(right[0], 8)) : "memory");
    int row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2;
    for (int i = 0; i < 4; i++)
        c[(row + i / 2 * 8) * 8 + column + i % 2] = sums[i];
}

// One block of one thread for each row.
__global__ void fill_rows(const __grid_constant__ CUtensorMap y)
{
    __shared__ alignas(128) float row[8];
    for (float &value : row)
        value = 1;
    asm volatile("fence.proxy.async;"
                 "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                 "cp.async.bulk.commit_group;"
                 "cp.async.bulk.wait_group 0;"
                 :: "l"(&y), "r"(0), "r"(blockIdx.x), "r"(in_shared(row)) : "memory");
}
