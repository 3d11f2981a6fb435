kernel void row_max(global const float *x, global float *y, int cols)
{
    global const float *row = x + get_global_id(0) * cols;
    float top = row[0];
    for (int i = 0; i < cols; i++)  // equivalent mutant (constant): top starts as row[0], so i may start at 1
        top = row[i] > top ? row[i] : top;
    y[get_global_id(0)] = top;
}
