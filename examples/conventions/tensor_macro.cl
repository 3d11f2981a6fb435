#define MATRIX(name) global uchar *name##_ptr, uint name##_col_bytes, uint name##_row_bytes, uint name##_offset
#define AT(name, row, col) \
    (*(global float *)(name##_ptr + name##_offset + (row) * name##_row_bytes + (col) * name##_col_bytes))

kernel void scale(MATRIX(src), MATRIX(dst), float factor)
{
    int col = get_global_id(0), row = get_global_id(1);
    AT(dst, row, col) = factor * AT(src, row, col);
}
