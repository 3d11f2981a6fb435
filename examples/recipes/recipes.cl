// y = A x + beta y, with a work group for each row of A.
kernel void gemv(global const float *a, int row_step, int col_step, global const float *x, int cols,
                 float beta, global float *y, local float *parts)
{
    int row = get_group_id(0), me = get_local_id(0), group = get_local_size(0);
    parts[me] = 0;
    for (int i = me; i < cols; i += group)
        parts[me] += a[row * row_step + i * col_step] * x[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (me == 0) {
        float sum = 0;
        for (int i = 0; i < group; i++)
            sum += parts[i];
        y[row] = beta == 0 ? sum : sum + beta * y[row];
    }
}

// y = 2 x. Work items take tickets from state[0], and the last to finish resets it for the next launch.
kernel void twice(global const float *x, global float *y, global int *state, int size)
{
    for (int i = atomic_inc(state); i < size; i = atomic_inc(state))
        y[i] = 2 * x[i];
    if (atomic_inc(state + 1) == get_global_size(0) - 1)
        state[0] = state[1] = 0;
}

// y = log(1 + exp(x)). Above the threshold, that equals x in float32.
kernel void softplus(global const float *x, global float *y)
{
    int i = get_global_id(0);
    y[i] = x[i] > 20 ? x[i] : log1p(exp(x[i]));
}

kernel void mark_row(global uchar *y, int row, int cols)
{
    y[(size_t)row * cols + get_global_id(0)] = 1;
}
