// c = a * b. A work group loads a TILE x TILE block of each into local memory, and all its work items share them.
kernel void matmul(global const float *a, global const float *b, global float *c, int rows, int inner, int cols,
                   local float *a_tile, local float *b_tile)
{
    int col = get_global_id(0), row = get_global_id(1);
    int x = get_local_id(0), y = get_local_id(1);
    float sum = 0;
    for (int start = 0; start < inner; start += TILE) {
        a_tile[y * TILE + x] = row < rows && start + x < inner ? a[row * inner + start + x] : 0;
        b_tile[y * TILE + x] = col < cols && start + y < inner ? b[(start + y) * cols + col] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TILE; k++)
            sum += a_tile[y * TILE + k] * b_tile[k * TILE + x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (row < rows && col < cols)
        c[row * cols + col] = sum;
}
