#include "../strip.h"

float pixel(global const T *src, View in, int x, int y)
{
    return load(src, in, index_of(in, x, y, 0, 0));
}

#if defined(NEAREST_NEIGHBOR)
int nearest(float at, float ratio, float centre, int align_corners)
{
    // Adding the float just below a half rounds as round() does, in one instruction.
    return (at + centre) * ratio + (align_corners ? 0.49999997f : 0);
}

#elif defined(BILINEAR)
// An undefined border reads as the constant, so that nothing outside the input is touched.
float pixel_or_border(global const T *src, View in, int x, int y, float border)
{
    int inside_x = clamp(x, 0, in.shape.x - 1), inside_y = clamp(y, 0, in.shape.y - 1);
    float value = pixel(src, in, inside_x, inside_y);
    return REPLICATE || (inside_x == x && inside_y == y) ? value : border;
}

float bilinear(global const T *src, View in, float2 source, float border)
{
    float2 corner = floor(source), far = source - corner, near = 1 - far;
    int x = corner.x, y = corner.y;
    return pixel_or_border(src, in, x, y, border) * (near.x * near.y)
         + pixel_or_border(src, in, x + 1, y, border) * (far.x * near.y)
         + pixel_or_border(src, in, x, y + 1, border) * (near.x * far.y)
         + pixel_or_border(src, in, x + 1, y + 1, border) * (far.x * far.y);
}

#else
// Lengths are in units of which an input pixel has `scaled` and an output pixel in.shape, so overlaps are whole.
float area_mean(global const T *src, View in, int2 scaled, int2 at)
{
    int2 start = at * in.shape.xy, end = start + in.shape.xy;
    float sum = 0;
    for (int y = start.y / scaled.y; y * scaled.y < end.y; y++) {
        for (int x = start.x / scaled.x; x * scaled.x < end.x; x++) {
            int2 edge = (int2)(x, y) * scaled;
            int2 overlap = min(edge + scaled, end) - max(edge, start);
            sum += pixel(src, in, x, y) * (overlap.x * overlap.y);
        }
    }
    sum /= in.shape.x * in.shape.y;
#ifdef INTEGER
    sum = round(sum);
#endif
    return sum;
}
#endif

// `centre` is where in a pixel its sample lies: 0.5 or 0.
kernel void scale(global const T *restrict src, View in, global T *restrict dst, View out,
                  float2 ratio, float centre, int align_corners, global const T *border)
{
    int4 at = strip_of(out);
    if (is_outside(out, at))
        return;
    View plane = in;  // a copy, because PoCL lets work items share a struct argument
    plane.first = index_of(in, 0, 0, at.z, at.w);

    float results[STRIP];
    for (int row = 0; row < STRIP; row++) {
        // A short strip repeats its last row.
        float y = fmin((float)at.y + row, out.shape.y - 1);
#if defined(NEAREST_NEIGHBOR)
        int x = nearest(at.x, ratio.x, centre, align_corners);
        results[row] = pixel(src, plane, x, nearest(y, ratio.y, centre, align_corners));
#elif defined(BILINEAR)
        results[row] = bilinear(src, plane, ((float2)(at.x, y) + centre) * ratio - centre, load(border, in, 0));
#else
        results[row] = area_mean(src, plane, out.shape.xy, (int2)(at.x, y));
#endif
    }
    store_strip(dst, out, at, results);
}
