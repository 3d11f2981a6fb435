// A work item computes a strip: STRIP outputs of one column. Their loads overlap, and their set-up is shared.

#include "element.h"

// The top of this work item's strip. Neighbouring work items get neighbours in memory.
int4 strip_of(View view)
{
    int inner = get_global_id(0), middle = get_global_id(1), outer = get_global_id(2);
    if (view.channels_last)
        return (int4)(middle, outer / view.shape.w * STRIP, inner, outer % view.shape.w);
    return (int4)(inner, middle * STRIP, outer % view.shape.z, outer / view.shape.z);
}

bool is_outside(View view, int4 at)
{
    return at.x >= view.shape.x || at.y >= view.shape.y || at.z >= view.shape.z;
}

void store_strip(global T *data, View view, int4 at, const float *values)
{
    int top = index_of(view, at.x, at.y, at.z, at.w), rows = view.shape.y - at.y;
    // A loop of a fixed length has no tests left in it.
    if (rows >= STRIP) {
        for (int row = 0; row < STRIP; row++)
            store(data, view, top + row * view.stride.y, values[row]);
    } else {
        for (int row = 0; row < STRIP; row++) {
            if (row < rows)
                store(data, view, top + row * view.stride.y, values[row]);
        }
    }
}
