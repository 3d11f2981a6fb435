// y += a x, with one work item for each element. The build defines T.
kernel void axpy(T a, global const T *x, global T *y)
{
    int i = get_global_id(0);
    y[i] += a * x[i];
}
