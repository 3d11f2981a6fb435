#include "tensor.h"

typedef T Bits;  // an element of any type, moved as an integer of its size

kernel void col2im(global const Bits *src, View in, global Bits *dst, View out, int groups)
{
    int4 at = position(out);
    if (is_outside(out, at))
        return;
    // The input is a stack of matrices, one for each group of each batch, with a row a pixel and a column a channel.
    int matrix = at.w * groups + at.z / in.shape.x;
    int4 from = (int4)(at.z % in.shape.x, at.y * out.shape.x + at.x, matrix, 0);
    dst[index_of(out, at)] = src[index_of(in, from)];
}
