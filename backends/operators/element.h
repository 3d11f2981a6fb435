// Elements of type T, read and written as float. Half precision is only stored, so it needs no cl_khr_fp16.

#include "tensor.h"

float load(global const T *data, View view, int index)
{
#if defined(HALF)
    return vload_half(index, data);
#elif defined(QUANTIZE)
    return (data[index] - view.zero) * view.scale;
#else
    return data[index];
#endif
}

void store(global T *data, View view, int index, float value)
{
#if defined(HALF)
    vstore_half_rte(value, index, data);
#elif defined(QUANTIZE)
    data[index] = QUANTIZE(round(value / view.scale) + view.zero);
#else
    data[index] = (T)value;
#endif
}
