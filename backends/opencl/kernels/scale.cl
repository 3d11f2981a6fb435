#include "element.h"

float pixel(global const T *plane, View in, int2 at)
{
    return load(plane, in, at.y * in.stride.y + at.x * in.stride.x);
}

#ifdef BILINEAR
// An undefined border reads as the constant, so that nothing outside the input is touched.
float pixel_or_border(global const T *plane, View in, int2 at, int replicate, float constant_value)
{
    int2 inside = clamp(at, (int2)0, in.shape.xy - 1);
    return replicate || (inside.x == at.x && inside.y == at.y) ? pixel(plane, in, inside) : constant_value;
}
#endif

// `centre` is where in a pixel its sample lies: 0.5 or 0.
kernel void scale(global const T *src, View in, global T *dst, View out,
                  float2 ratio, float centre, int align_corners, int replicate, global const T *border)
{
    int4 at = position(out);
    if (is_outside(out, at))
        return;
    global const T *plane = src + index_of(in, (int4)(0, 0, at.z, at.w));

#if defined(NEAREST_NEIGHBOR)
    float2 source = (convert_float2(at.xy) + centre) * ratio;
    float result = pixel(plane, in, convert_int2(align_corners ? round(source) : source));
#elif defined(BILINEAR)
    float2 source = (convert_float2(at.xy) + centre) * ratio - centre;
    float2 far = source - floor(source);
    float2 near = 1 - far;
    int2 corner = convert_int2(floor(source));
    float outside = load(border, in, 0);
    float result = pixel_or_border(plane, in, corner, replicate, outside) * (near.x * near.y)
                 + pixel_or_border(plane, in, corner + (int2)(1, 0), replicate, outside) * (far.x * near.y)
                 + pixel_or_border(plane, in, corner + (int2)(0, 1), replicate, outside) * (near.x * far.y)
                 + pixel_or_border(plane, in, corner + 1, replicate, outside) * (far.x * far.y);
#else
    // Lengths are in units of which an input pixel has out.shape and an output pixel in.shape, so overlaps are whole.
    int2 start = at.xy * in.shape.xy;
    int2 end = start + in.shape.xy;
    float result = 0;
    for (int y = start.y / out.shape.y; y * out.shape.y < end.y; y++) {
        for (int x = start.x / out.shape.x; x * out.shape.x < end.x; x++) {
            int2 edge = (int2)(x, y) * out.shape.xy;
            int2 overlap = min(edge + out.shape.xy, end) - max(edge, start);
            result += pixel(plane, in, (int2)(x, y)) * (overlap.x * overlap.y);
        }
    }
    result /= in.shape.x * in.shape.y;
#ifdef INTEGER
    result = round(result);
#endif
#endif
    store(dst, out, index_of(out, at), result);
}
