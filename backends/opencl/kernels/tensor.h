// Where a tensor's elements lie. A position is (x, y, channel, batch) in either layout.

// A fused multiply-add rounds once where the operators are defined to round twice.
#pragma OPENCL FP_CONTRACT OFF

typedef struct {
    int4 shape;
    int4 stride;
    int first;
    int channels_last;
    float scale;
    int zero;
} View;

int index_of(View view, int4 at)
{
    int4 steps = at * view.stride;
    return view.first + steps.x + steps.y + steps.z + steps.w;
}

// The element of this work item. Neighbouring work items get neighbours in memory.
int4 position(View view)
{
    int inner = get_global_id(0), middle = get_global_id(1), outer = get_global_id(2);
    if (view.channels_last)
        return (int4)(middle, outer % view.shape.y, inner, outer / view.shape.y);
    return (int4)(inner, middle, outer % view.shape.z, outer / view.shape.z);
}

bool is_outside(View view, int4 at)
{
    return at.x >= view.shape.x || at.y >= view.shape.y || at.z >= view.shape.z;
}
