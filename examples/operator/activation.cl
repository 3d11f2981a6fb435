// A work item does four elements of a row. The last one may reach into the padding that `configure` has asked for.

float4 load(global const T *data, float scale, int zero)
{
#ifdef HALF
    return vload_half4(0, data);
#else
    return (convert_float4(vload4(0, data)) - (float)zero) * scale;
#endif
}

void store(global T *data, float4 values, float inverse_scale, int zero)
{
#if defined(HALF)
    vstore_half4_rte(values, 0, data);
#elif defined(TO_CODES)
    vstore4(TO_CODES(round(values * inverse_scale) + (float)zero), 0, data);
#else
    vstore4(values, 0, data);
#endif
}

float4 activate(float4 x, float a, float b)
{
#if defined(RELU)
    return fmax(x, 0.0f);
#elif defined(LU_BOUNDED_RELU)
    return fmin(fmax(x, b), a);
#elif defined(LEAKY_RELU)
    return x > 0.0f ? x : a * x;
#elif defined(LOGISTIC)
    return 1.0f / (1.0f + exp(-x));
#elif defined(TANH)
    return a * tanh(b * x);
#endif
}

int position(int4 strides, int offset)
{
    return offset + 4 * get_global_id(0) + get_global_id(1) * strides.y + get_global_id(2) * strides.z;
}

kernel void activation(global const T *src, int4 src_strides, int src_offset, float src_scale, int src_zero,
                       global T *dst, int4 dst_strides, int dst_offset, float dst_inverse_scale, int dst_zero,
                       float a, float b)
{
    float4 x = load(src + position(src_strides, src_offset), src_scale, src_zero);
    store(dst + position(dst_strides, dst_offset), activate(x, a, b), dst_inverse_scale, dst_zero);
}
