#include "../tensor.h"

// A work item writes the boxes of one min size in one cell: its square, the max size's square, then the other ratios.
kernel void prior_box_layer(global float *dst, View out, int2 layer, float2 image, float2 step, float offset,
                            global const float *min_sizes, global const float *max_sizes, int has_max,
                            global const float *ratios, int ratio_count, float4 variances, int clip)
{
    int2 cell = (int2)((int)get_global_id(0), (int)get_global_id(1));
    int size_index = get_global_id(2);
    if (cell.x >= layer.x || cell.y >= layer.y)
        return;
    float2 centre = (convert_float2(cell) + offset) * step;
    float side = min_sizes[size_index];
    int boxes = ratio_count + has_max;
    int first_box = ((cell.y * layer.x + cell.x) * get_global_size(2) + size_index) * boxes;

    for (int box = 0; box < boxes; box++) {
        float2 size = side;
        if (box > has_max) {
            float root = sqrt(ratios[box - has_max]);
            size = (float2)(side * root, side / root);
        } else if (box) {
            size = sqrt(side * max_sizes[size_index]);
        }
        float4 corners = (centre.xyxy + size.xyxy * (float4)(-0.5f, -0.5f, 0.5f, 0.5f)) / image.xyxy;
        if (clip)
            corners = clamp(corners, 0.0f, 1.0f);
        vstore4(corners, first_box + box, dst + out.first);
        vstore4(variances, first_box + box, dst + out.first + out.stride.y);
    }
}
