#include "../strip.h"

#if defined(POOL_MAX)
#define NOTHING -INFINITY
#define FOLD(total, value) fmax(total, value)
#elif defined(POOL_L2)
#define NOTHING 0
#define FOLD(total, value) total + value * value
#else
#define NOTHING 0
#define FOLD(total, value) total + value
#endif

#ifndef POOL_MAX
// Along one axis. Padding may count, but what hangs over it never does.
int counted(int start, int window, int size, int pad_after, int exclude_padding)
{
    return exclude_padding ? min(start + window, size) - max(start, 0) : min(window, size + pad_after - start);
}
#endif

kernel void pooling_layer(global const T *restrict src, View in, global T *restrict dst, View out,
                          int2 window, int2 stride, int2 pad_before, int2 pad_after, int exclude_padding)
{
    int4 at = strip_of(out);
    if (is_outside(out, at))
        return;
    int2 start = at.xy * stride - pad_before;
    int2 end = min(start + window + (int2)(0, (min(out.shape.y - at.y, STRIP) - 1) * stride.y), in.shape.xy);

    float results[STRIP];
    for (int row = 0; row < STRIP; row++)
        results[row] = NOTHING;
    // Each input is loaded once, and goes to every window of the strip that holds it.
    for (int y = max(start.y, 0); y < end.y; y++) {
        for (int x = max(start.x, 0); x < end.x; x++) {
            float value = load(src, in, index_of(in, x, y, at.z, at.w));
            for (int row = 0; row < STRIP; row++) {
                if ((uint)(y - start.y - row * stride.y) < window.y)
                    results[row] = FOLD(results[row], value);
            }
        }
    }

#ifndef POOL_MAX
    int columns = counted(start.x, window.x, in.shape.x, pad_after.x, exclude_padding);
    for (int row = 0; row < STRIP; row++) {
        results[row] /= columns * counted(start.y + row * stride.y, window.y, in.shape.y, pad_after.y, exclude_padding);
#ifdef POOL_L2
        results[row] = sqrt(results[row]);
#endif
    }
#endif
    store_strip(dst, out, at, results);
}
