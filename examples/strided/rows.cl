kernel void double_rows(global const float *x, int x_stride, int x_offset, global float *y, int y_stride)
{
    int column = get_global_id(0), row = get_global_id(1);
    y[row * y_stride + column] = 2 * x[x_offset + row * x_stride + column];
}
