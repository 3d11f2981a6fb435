// Each kernel computes the output rows from `begin` to `end`, counted through all planes.
// NCHW rows are written in whole steps, into the output's padding. The input's padding holds the border.

#include <math.h>

#include "simd.h"

#define STEP 16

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

static inline Floats blend(Floats top_left, Floats top_right, Floats bottom_left, Floats bottom_right, Floats dx, float dy)
{
    return top_left * ((1 - dx) * (1 - dy)) + top_right * (dx * (1 - dy)) + bottom_left * ((1 - dx) * dy) + bottom_right * (dx * dy);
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

// Gathering is slow. If each vector's inputs lie within two vectors, those can be loaded whole and shuffled.
// This finds where each such window starts, in a row of `length`, and whether all inputs lie in theirs.
static int find_windows(const int *columns, int count, int lanes, int reach, int length, int *starts)
{
    int all_fit = length >= 2 * lanes;
    for (int x = 0; x < count; x += lanes) {
        starts[x / lanes] = min(columns[x], length - 2 * lanes);
        all_fit &= columns[x + lanes - 1] + reach < starts[x / lanes] + 2 * lanes;
    }
    return all_fit;
}

SCALE_KERNEL(nearest_nchw)
{
    int width = (out->width + STEP - 1) & -STEP, columns[width], starts[width / COPY_LANES];
    for (int x = 0; x < width; x++)
        columns[x] = min(nearest(x, ratio_x, centre, align_corners), in->width);  // surplus lanes read the padding
    int can_shuffle = find_windows(columns, width, COPY_LANES, 0, in->width + 1, starts);
    Places places[width / COPY_LANES];
    for (int x = 0; x < width; x++)
        places[x / COPY_LANES][x % COPY_LANES] = columns[x] - starts[x / COPY_LANES];

    for (int row = begin; row < end; row++) {
        int plane = row / out->height, y = row % out->height;
        const Element *restrict from = src + row_start(in, plane, nearest(y, ratio_y, centre, align_corners));
        Element *restrict to = dst + row_start(out, plane, y);
        if (can_shuffle) {
            for (int v = 0; v < width / COPY_LANES; v++)
                copy_shuffled(to + v * COPY_LANES, from + starts[v], places[v]);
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

// A row and its border as floats. `values` has room for whole vectors.
static void load_row(const Element *row, const View *in, float *restrict values)
{
    const View view = *in;  // a copy, which no store can change
    for (int x = 0; x < view.width + 2; x += LANES) {
        Floats loaded = load_first(view.width + 2 - x, row - 1 + x, &view);
        memcpy(values + x, &loaded, sizeof loaded);
    }
}

static inline Floats pick(const float *values, Ints places, int can_shuffle)
{
    if (can_shuffle)
        return shuffled(values, places);
    Floats picked;
    for (int lane = 0; lane < LANES; lane++)
        picked[lane] = values[places[lane]];
    return picked;
}

SCALE_KERNEL(bilinear_nchw)
{
    int width = (out->width + STEP - 1) & -STEP, columns[width], starts[width / LANES];
    Floats dx[width / LANES];
    for (int x = 0; x < width; x++) {
        float past;
        columns[x] = min(before(x, ratio_x, centre, &past) + 1, in->width);  // counted from the left border
        dx[x / LANES][x % LANES] = past;
    }
    int can_shuffle = find_windows(columns, width, LANES, 1, in->width + 2, starts);
    Ints places[width / LANES];
    for (int x = 0; x < width; x++)
        places[x / LANES][x % LANES] = columns[x] - starts[x / LANES];

    float values[2][in->width + 2 + LANES];  // even and odd input rows, kept for the next output row
    const Element *loaded[2] = {0};
    for (int row = begin; row < end; row++) {
        float dy;
        int plane = row / out->height, y = row % out->height, top = before(y, ratio_y, centre, &dy);
        for (int source = top; source <= top + 1; source++) {
            const Element *from = src + row_start(in, plane, source);
            if (loaded[source & 1] != from)
                load_row(from, in, values[source & 1]);
            loaded[source & 1] = from;
        }
        Element *restrict to = dst + row_start(out, plane, y);
        for (int v = 0; v < width / LANES; v++) {
            const float *upper = values[top & 1] + starts[v], *lower = values[~top & 1] + starts[v];
            Ints left = places[v], right = left + 1;
            store(to + v * LANES, out, blend(pick(upper, left, can_shuffle), pick(upper, right, can_shuffle),
                                             pick(lower, left, can_shuffle), pick(lower, right, can_shuffle), dx[v], dy));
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
            const Element *corners[4];
            for (int corner = 0; corner < 4; corner++)
                corners[corner] = pixel(src, in, image, left + corner % 2, top + corner / 2, replicate);
            Element *to = dst + row_start(out, image, y) + x * out->x;
            for (int channel = 0; channel < out->channels; channel += LANES) {
                Floats values[4];
                for (int corner = 0; corner < 4; corner++)
                    values[corner] = load_first(out->channels - channel, corners[corner] + channel, in);
                Floats result = blend(values[0], values[1], values[2], values[3], (Floats){0} + dx, dy);
                store_first(out->channels - channel, to + channel, out, result);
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
