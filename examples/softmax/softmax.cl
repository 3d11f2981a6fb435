// One work item for each row.
kernel void softmax(global const float *x, global float *y, int cols)
{
    int start = get_global_id(0) * cols;
    float largest = -INFINITY, sum = 0;
    for (int i = start; i < start + cols; i++)
        largest = fmax(largest, x[i]);
    for (int i = start; i < start + cols; i++)
        sum += exp(x[i] - largest);
    for (int i = start; i < start + cols; i++)
        y[i] = exp(x[i] - largest) / sum;
}
