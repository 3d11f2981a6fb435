kernel void shift_left(read_only image2d_t src, sampler_t border, write_only image2d_t dst)
{
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    write_imagef(dst, at, read_imagef(src, border, at + (int2)(1, 0)));
}
