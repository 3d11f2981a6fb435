kernel void normalize_rows(global const float *x, global float *y, float least, int cols)
{
    int start = get_global_id(0) * cols;
    float squares = 0;
    for (int i = start; i < start + cols; i++)
        squares += x[i] * x[i];
    for (int i = start; i < start + cols; i++)
        y[i] = x[i] / fmax(sqrt(squares), least);
}
