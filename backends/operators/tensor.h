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

int index_of(View view, int x, int y, int channel, int batch)
{
    return view.first + x * view.stride.x + y * view.stride.y + channel * view.stride.z + batch * view.stride.w;
}
