#include "../tensor.h"

typedef T Bits;  // an element of any type, moved as an integer of its size

// The input is a stack of matrices, one for each group of each batch, with a row a pixel and a column a channel.
// A work group turns one tile around in local memory, so that both its reads and its writes are contiguous.
kernel void col2im(global const Bits *restrict src, View in, global Bits *restrict dst, View out, int groups)
{
    // One more, so that a column does not lie in one memory bank.
    local Bits tile[TILE][TILE + 1];
    int channel = get_group_id(0) * TILE, pixel = get_group_id(1) * TILE, matrix = get_global_id(2);
    int channels = in.shape.x - channel, pixels = in.shape.y - pixel;  // how many are left from the tile's corner on
    int lane = get_local_id(0), first = get_local_id(1);

    int from = index_of(in, channel + lane, pixel, matrix, 0);
    for (int step = 0; step < TILE; step += TILE_ROWS) {
        if (lane < channels && first + step < pixels)
            tile[first + step][lane] = src[from + (first + step) * in.stride.y];
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    int x = (pixel + lane) % out.shape.x, y = (pixel + lane) / out.shape.x;
    int to = index_of(out, x, y, matrix % groups * in.shape.x + channel, matrix / groups);
    // A step too many would race with the next tile's group, so that mutant is caught only in some runs.
    for (int step = 0; step < TILE; step += TILE_ROWS) {
        if (lane < pixels && first + step < channels)
            dst[to + (first + step) * out.stride.z] = tile[lane][first + step];
    }
}
