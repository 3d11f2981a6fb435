#include "../element.h"

// `fractions_x[i]` is i / pooled width. Neighbouring bins share an edge, so they never overlap and may be empty.
kernel void roi_pooling_layer(global const T *restrict src, View in, global const ushort *rois, View list,
                              global T *restrict dst, View out, float spatial_scale,
                              global const float *fractions_x, global const float *fractions_y)
{
    // A ROI has few bins, so they are numbered through all channels, or most of a work group would idle.
    int item = get_global_id(0), number = get_global_id(1);
    int2 bin = (int2)(item % out.shape.x, item / out.shape.x % out.shape.y);
    int channel = item / out.shape.x / out.shape.y;
    if (channel >= out.shape.z)
        return;
    global const ushort *roi = rois + list.first + number * list.stride.y;
    int field = list.stride.x;
    float2 corner = (float2)(roi[field], roi[2 * field]);
    float2 far_corner = (float2)(roi[3 * field], roi[4 * field]);
    int2 anchor = convert_int2(round(corner * spatial_scale));
    float2 extent = max(round((far_corner - corner) * spatial_scale), 1.0f);
    int2 first = anchor + convert_int2((float2)(fractions_x[bin.x], fractions_y[bin.y]) * extent);
    int2 last = anchor + convert_int2((float2)(fractions_x[bin.x + 1], fractions_y[bin.y + 1]) * extent);
    last = min(last, in.shape.xy);

    float result = first.x < last.x && first.y < last.y ? -INFINITY : 0;
    for (int y = first.y; y < last.y; y++) {
        for (int x = first.x; x < last.x; x++)
            result = fmax(result, load(src, in, index_of(in, x, y, channel, roi[0])));
    }
    store(dst, out, index_of(out, bin.x, bin.y, channel, number), result);
}
