#include "element.h"

// `fractions_x[i]` is i / pooled width. Neighbouring bins share an edge, so they never overlap and may be empty.
kernel void roi_pooling_layer(global const T *src, View in, global const ushort *rois, View list, global T *dst, View out,
                              float spatial_scale, global const float *fractions_x, global const float *fractions_y)
{
    int4 at = position(out);
    if (is_outside(out, at))
        return;
    global const ushort *roi = rois + list.first + at.w * list.stride.y;
    int field = list.stride.x;
    float2 corner = (float2)(roi[field], roi[2 * field]);
    float2 far_corner = (float2)(roi[3 * field], roi[4 * field]);
    int2 anchor = convert_int2(round(corner * spatial_scale));
    float2 extent = max(round((far_corner - corner) * spatial_scale), 1.0f);
    int2 first = anchor + convert_int2((float2)(fractions_x[at.x], fractions_y[at.y]) * extent);
    int2 last = anchor + convert_int2((float2)(fractions_x[at.x + 1], fractions_y[at.y + 1]) * extent);
    last = min(last, in.shape.xy);
    int plane = index_of(in, (int4)(0, 0, at.z, roi[0]));

    float result = first.x < last.x && first.y < last.y ? -INFINITY : 0;
    for (int y = first.y; y < last.y; y++) {
        for (int x = first.x; x < last.x; x++)
            result = fmax(result, load(src, in, plane + y * in.stride.y + x * in.stride.x));
    }
    store(dst, out, index_of(out, at), result);
}
