#include "element.h"

kernel void pooling_layer(global const T *src, View in, global T *dst, View out,
                          int2 window, int2 stride, int2 pad_before, int2 pad_after, int exclude_padding)
{
    int4 at = position(out);
    if (is_outside(out, at))
        return;
    int2 start = at.xy * stride - pad_before;
    int2 end = start + window;
    int2 first = max(start, (int2)0);
    int2 last = min(end, in.shape.xy);
    int plane = index_of(in, (int4)(0, 0, at.z, at.w));

#ifdef POOL_MAX
    float result = -INFINITY;
#else
    float result = 0;
#endif
    for (int y = first.y; y < last.y; y++) {
        for (int x = first.x; x < last.x; x++) {
            float value = load(src, in, plane + y * in.stride.y + x * in.stride.x);
#if defined(POOL_MAX)
            result = value > result ? value : result;
#elif defined(POOL_L2)
            result += value * value;
#else
            result += value;
#endif
        }
    }

#ifndef POOL_MAX
    // Padding may count, but what hangs over it never does.
    int2 counted = exclude_padding ? last - first : min(end, in.shape.xy + pad_after) - start;
    result /= counted.x * counted.y;
#endif
#ifdef POOL_L2
    result = sqrt(result);
#endif
    store(dst, out, index_of(out, at), result);
}
