// Each kernel computes the output rows from `begin` to `end`, counted through all planes.
// NCHW rows are written in whole steps, into the output's padding. The input's padding holds the border.

#include <math.h>

#include "simd.h"

#define STEP 16
// Room after a copy of a row, for its border and two vectors.
#define SLACK 40

// `centre` is where in a pixel its sample lies: 0.5 or 0.
#define SCALE_KERNEL(name) \
    void name(const Element *src, const View *in, Element *dst, const View *out, float ratio_x, float ratio_y, \
              float centre, int align_corners, int replicate, int begin, int end)

static inline int min(int a, int b) { return a < b ? a : b; }
static inline int max(int a, int b) { return a > b ? a : b; }

static inline int nearest(int at, float ratio, float centre, int align_corners)
{
    float source = (at + centre) * ratio;
    return align_corners ? roundf(source) : source;
}

// The input before the sample, and how far past it the sample lies.
static inline int before(int at, float ratio, float centre, float *past)
{
    float source = (at + centre) * ratio - centre;
    *past = source - floorf(source);
    return floorf(source);
}

// Where row `y` of a plane (NCHW) or of an image (NHWC) starts.
static inline int row_start(const View *view, int plane, int y)
{
    return view->first + plane * (view->channels_last ? view->batch : view->channel) + y * view->y;
}

// Copies stay as they are, unless the output has its own quantisation. `count` is a whole number of vectors.
static inline void requantize(Element *row, int count, const View *in, const View *out)
{
#ifdef LOWEST_CODE
    for (int x = 0; x < count; x += LANES)
        store(row + x, out, load(row + x, in));
#endif
}

static inline Floats blend(Floats top_left, Floats top_right, Floats bottom_left, Floats bottom_right,
                           Floats dx, float dy)
{
    return top_left * ((1 - dx) * (1 - dy)) + top_right * (dx * (1 - dy))
         + bottom_left * ((1 - dx) * dy) + bottom_right * (dx * dy);
}

// An undefined border is filled with the constant too: a weight of 0 would not hide a NaN.
void fill_border(Element *src, const View *in, int replicate, const Element *border)
{
    if (in->channels_last) {
        // One pixel, in the padding before the first, stands for all of the border.
        for (int channel = 0; channel < in->channels; channel++)
            src[in->first - in->x + channel] = *border;
        return;
    }
    for (int plane = 0; plane < in->channels * in->batches; plane++) {
        for (int y = -1; y <= in->height; y++) {
            Element *row = src + row_start(in, plane, y);
            const Element *edge = src + row_start(in, plane, min(max(y, 0), in->height - 1));
            for (int x = 0; x < in->width && row != edge; x++)
                row[x] = replicate ? edge[x] : *border;
            row[-1] = replicate ? edge[0] : *border;
            row[in->width] = replicate ? edge[in->width - 1] : *border;
        }
    }
}

// Gathering is slow. If the inputs of every vector lie within two vectors, those can be loaded whole and shuffled.
// `reach` is how far past its column an output reads.
static int can_shuffle(const int *columns, int width, int lanes, int reach)
{
    for (int x = 0; x < width; x++) {
        if (columns[x] + reach - columns[x & -lanes] >= 2 * lanes)
            return 0;
    }
    return 1;
}

SCALE_KERNEL(nearest_nchw)
{
    int width = (out->width + STEP - 1) & -STEP, columns[width];
    Place places[width];
    for (int x = 0; x < width; x++) {
        columns[x] = min(nearest(x, ratio_x, centre, align_corners), in->width);  // surplus lanes read the padding
        places[x] = columns[x] - columns[x & -COPY_LANES];
    }
    int shuffles = can_shuffle(columns, width, COPY_LANES, 0);

    Element from[in->width + SLACK];
    for (int row = begin; row < end; row++) {
        int plane = row / out->height, y = row % out->height;
        size_t bytes = (in->width + 1) * sizeof *from;
        memcpy(from, src + row_start(in, plane, nearest(y, ratio_y, centre, align_corners)), bytes);
        Element *restrict to = dst + row_start(out, plane, y);
        if (shuffles) {
            for (int x = 0; x < width; x += COPY_LANES)
                copy_shuffled(to + x, from + columns[x], places + x);
        } else {
            for (int x = 0; x < width; x++)
                to[x] = from[columns[x]];
        }
        requantize(to, width, in, out);
    }
}

SCALE_KERNEL(nearest_nhwc)
{
    const int step = STEP / sizeof(Element);
    for (int row = begin; row < end; row++) {
        int image = row / out->height, y = row % out->height;
        const Element *from_row = src + row_start(in, image, nearest(y, ratio_y, centre, align_corners));
        for (int x = 0; x < out->width; x++) {
            const Element *from = from_row + nearest(x, ratio_x, centre, align_corners) * in->x;
            Element *to = dst + row_start(out, image, y) + x * out->x;
            for (int channel = 0; channel < out->channels; channel += step) {
                memcpy(to + channel, from + channel, STEP);
                requantize(to + channel, step, in, out);
            }
        }
    }
}

static void load_row(const Element *from, int count, View view, float *restrict values)
{
    for (int x = 0; x < count; x += LANES) {
        Floats loaded = load_first(count - x, from + x, &view);
        memcpy(values + x, &loaded, sizeof loaded);
    }
}

static inline Floats pick(const float *values, const int *columns, int shuffles)
{
    if (shuffles)
        return shuffled(values, columns);
    Floats picked;
    for (int lane = 0; lane < LANES; lane++)
        picked[lane] = values[columns[lane]];
    return picked;
}

SCALE_KERNEL(bilinear_nchw)
{
    int width = (out->width + STEP - 1) & -STEP, columns[width];
    float dx[width];
    for (int x = 0; x < width; x++)
        columns[x] = min(before(x, ratio_x, centre, &dx[x]) + 1, in->width);  // counted from the left border
    int shuffles = can_shuffle(columns, width, LANES, 1);

    // Two input rows with their borders, as floats. The next output row often needs one of them again.
    float even[in->width + SLACK], odd[in->width + SLACK];
    const Element *in_even = NULL, *in_odd = NULL;
    for (int row = begin; row < end; row++) {
        float dy;
        int plane = row / out->height, y = row % out->height, top = before(y, ratio_y, centre, &dy);
        for (int source = top; source <= top + 1; source++) {
            const Element *from = src + row_start(in, plane, source) - 1;
            const Element **held = source & 1 ? &in_odd : &in_even;
            if (*held != from)
                load_row(from, in->width + 2, *in, source & 1 ? odd : even);
            *held = from;
        }
        const float *upper = top & 1 ? odd : even, *lower = top & 1 ? even : odd;
        Element *restrict to = dst + row_start(out, plane, y);
        for (int x = 0; x < width; x += LANES) {
            Floats across;
            memcpy(&across, dx + x, sizeof across);
            const int *left = columns + x;
            store(to + x, out, blend(pick(upper, left, shuffles), pick(upper + 1, left, shuffles),
                                     pick(lower, left, shuffles), pick(lower + 1, left, shuffles), across, dy));
        }
    }
}

static inline const Element *pixel(const Element *src, const View *in, int image, int x, int y, int replicate)
{
    int inside_x = min(max(x, 0), in->width - 1), inside_y = min(max(y, 0), in->height - 1);
    if (replicate || (x == inside_x && y == inside_y))
        return src + row_start(in, image, inside_y) + inside_x * in->x;
    return src + in->first - in->x;
}

SCALE_KERNEL(bilinear_nhwc)
{
    for (int row = begin; row < end; row++) {
        float dx, dy;
        int image = row / out->height, y = row % out->height, top = before(y, ratio_y, centre, &dy);
        for (int x = 0; x < out->width; x++) {
            int left = before(x, ratio_x, centre, &dx);
            const Element *top_left = pixel(src, in, image, left, top, replicate);
            const Element *top_right = pixel(src, in, image, left + 1, top, replicate);
            const Element *bottom_left = pixel(src, in, image, left, top + 1, replicate);
            const Element *bottom_right = pixel(src, in, image, left + 1, top + 1, replicate);
            Element *to = dst + row_start(out, image, y) + x * out->x;
            for (int channel = 0; channel < out->channels; channel += LANES) {
                int count = out->channels - channel;
                Floats result = blend(load_first(count, top_left + channel, in),
                                      load_first(count, top_right + channel, in),
                                      load_first(count, bottom_left + channel, in),
                                      load_first(count, bottom_right + channel, in), (Floats){0} + dx, dy);
                store_first(count, to + channel, out, result);
            }
        }
    }
}

// Lengths are in units of which an input pixel has `scaled` and an output pixel `size`, so overlaps are whole.
static inline int overlap(int source, int at, int size, int scaled)
{
    return min((source + 1) * scaled, (at + 1) * size) - max(source * scaled, at * size);
}

// For U8 only, so the sums are exact.
SCALE_KERNEL(area_nchw)
{
    int64_t area = in->width * in->height;
    for (int row = begin; row < end; row++) {
        int plane = row / out->height, y = row % out->height;
        for (int x = 0; x < out->width; x++) {
            int64_t sum = 0;
            int tall, wide;
            for (int j = y * in->height / out->height; (tall = overlap(j, y, in->height, out->height)) > 0; j++) {
                for (int i = x * in->width / out->width; (wide = overlap(i, x, in->width, out->width)) > 0; i++)
                    sum += (int64_t)src[row_start(in, plane, j) + i] * tall * wide;
            }
            dst[row_start(out, plane, y) + x] = (sum + area / 2) / area;
        }
    }
}
