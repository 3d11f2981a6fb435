#version 310 es
// An invocation owns one 32-bit word of the output. In F16 that is two elements, which an odd width puts in two rows.

layout(local_size_x = 64) in;
layout(std430, binding = 0) readonly buffer Source { uint src[]; };
layout(std430, binding = 1) buffer Destination { uint dst[]; };

uniform ivec2 in_size;
uniform ivec4 in_stride;  // along x, y, channel and batch
uniform int in_first;
uniform ivec4 out_shape;  // as stored, innermost first
uniform ivec2 out_padded;
uniform int out_first;
uniform bool channels_last;
uniform ivec2 window, stride, pad_before, pad_after;
uniform bool exclude_padding;

#define INFINITY uintBitsToFloat(0x7F800000u)

#ifdef F16
const int PER_WORD = 2;

float load(int index)
{
    return unpackHalf2x16(src[index / 2])[index % 2];
}

void store(int index, float value)
{
    dst[index / 2] = bitfieldInsert(dst[index / 2], packHalf2x16(vec2(value)), index % 2 * 16, 16);
}
#else
const int PER_WORD = 1;

float load(int index)
{
    return uintBitsToFloat(src[index]);
}

void store(int index, float value)
{
    dst[index] = floatBitsToUint(value);
}
#endif

float pool(ivec4 at)
{
    ivec2 start = at.xy * stride - pad_before;
    ivec2 end = start + window;
    ivec2 first = max(start, 0);
    ivec2 last = min(end, in_size);
    int plane = in_first + at.z * in_stride.z + at.w * in_stride.w;

#ifdef POOL_MAX
    float result = -INFINITY;
#else
    float result = 0.0;
#endif
    for (int y = first.y; y < last.y; y++) {
        for (int x = first.x; x < last.x; x++) {
            float value = load(plane + y * in_stride.y + x * in_stride.x);
#if defined(POOL_MAX)
            result = value > result ? value : result;
#elif defined(POOL_L2)
            result += value * value;
#else
            result += value;
#endif
        }
    }

#ifndef POOL_MAX
    // Padding may count, but what hangs over it never does.
    ivec2 counted = exclude_padding ? last - first : min(end, in_size + pad_after) - start;
    result /= float(counted.x * counted.y);
#endif
#ifdef POOL_L2
    result = sqrt(result);
#endif
    return result;
}

void main()
{
    int word = int(gl_GlobalInvocationID.y * gl_NumWorkGroups.x * gl_WorkGroupSize.x + gl_GlobalInvocationID.x);
    for (int index = max(word * PER_WORD, out_first); index < (word + 1) * PER_WORD; index++) {
        int row = (index - out_first) / out_padded.x;
        int plane = row / out_padded.y;
        ivec4 stored = ivec4((index - out_first) % out_padded.x, row % out_padded.y,
                             plane % out_shape.z, plane / out_shape.z);
        if (all(lessThan(stored, out_shape)))
            store(index, pool(channels_last ? stored.yzxw : stored));
    }
}
