// Vectors of elements of type T, read and written as floats. The compiler maps them to NEON, SSE or AVX.

#include <stdint.h>
#include <string.h>

#ifdef __AVX__
#define LANES 8
#else
#define LANES 4
#endif

typedef T Element;
typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));

// Elements that are only moved keep their type, so more of them may fit.
#define COPY_LANES (16 / (int)sizeof(Element))
typedef Element Elements __attribute__((vector_size(16)));
typedef __typeof__(((Elements){0} == (Elements){0})[0]) Place;  // an integer as wide as an element
typedef Place Places __attribute__((vector_size(16)));

typedef struct {
    int width, height, channels, batches;
    int x, y, channel, batch;  // strides
    int first, channels_last;
    float scale;
    int zero;
} View;

// The lanes at `places` in the two vectors from `from` on. Clang can shuffle only by constants.
#ifdef __clang__
#define SHUFFLE(result, from, places) \
    for (unsigned lane = 0; lane < sizeof result / sizeof *from; lane++) result[lane] = from[places[lane]]
#else
#define SHUFFLE(result, from, places) \
    __typeof__(result) low, high; \
    memcpy(&low, from, sizeof low); \
    memcpy(&high, from + sizeof low / sizeof *from, sizeof high); \
    result = __builtin_shuffle(low, high, places)
#endif

static inline Floats shuffled(const float *row, const int *columns)
{
    Ints places;
    memcpy(&places, columns, sizeof places);
    places -= *columns;
    const float *from = row + *columns;
    Floats values;
    SHUFFLE(values, from, places);
    return values;
}

static inline void copy_shuffled(Element *to, const Element *from, const Place *offsets)
{
    Places places;
    memcpy(&places, offsets, sizeof places);
    Elements elements;
    SHUFFLE(elements, from, places);
    memcpy(to, &elements, sizeof elements);
}

// `mask` is the result of a comparison: all ones or all zeros in each lane.
static inline Ints choose(Ints mask, Ints yes, Ints no)
{
    return (yes & mask) | (no & ~mask);
}

#ifdef HALF
// By hand, because compilers for x86 have had a half-precision type only since GCC 12.
static inline Floats from_half(Ints half)
{
    Ints magnitude = half & 0x7FFF;
    Ints finite = (Ints)((Floats)(magnitude << 13) * 0x1p112f);
    return (Floats)(finite | ((magnitude >= 0x7C00) & 0x7F800000) | ((half != magnitude) << 31));
}

static inline Ints to_half(Floats values)
{
    Ints magnitude = (Ints)values & 0x7FFFFFFF;
    // Adding 0.5 leaves a subnormal half in the lowest bits, rounded by the processor.
    Ints subnormal = (Ints)((Floats)magnitude + 0.5f);
    Ints normal = (magnitude - 0x38000000 + 0xFFF + ((magnitude >> 13) & 1)) >> 13;
    Ints not_finite = 0x7C00 | ((values != values) & 0x200);
    Ints half = choose(magnitude < 0x38800000, subnormal, choose(magnitude < 0x47800000, normal, not_finite));
    return half | ((Ints)values >> 16 & 0x8000);
}
#endif

#ifdef LOWEST_CODE
static inline Ints quantize(Floats values, const View *view)
{
    Floats steps = values / view->scale;
    Ints whole = __builtin_convertvector(steps, Ints);
    Floats rest = steps - __builtin_convertvector(whole, Floats);
    // A true comparison is -1, so halves go away from zero.
    Ints codes = whole - (rest >= 0.5f) + (rest <= -0.5f) + view->zero;
    Floats lowest = (Floats){0} + (float)(LOWEST_CODE - view->zero);
    Ints smallest = (Ints){0} + LOWEST_CODE;
    return choose(steps < lowest, smallest, choose(steps > lowest + 255, smallest + 255, codes));
}
#endif

static inline Floats load(const Element *from, const View *view)
{
#ifdef FLOAT
    Floats values;
    memcpy(&values, from, sizeof values);
    return values;
#else
    Ints stored;
    for (int lane = 0; lane < LANES; lane++)
        stored[lane] = from[lane];
#if defined(HALF)
    return from_half(stored);
#elif defined(LOWEST_CODE)
    return __builtin_convertvector(stored - view->zero, Floats) * view->scale;
#else
    return __builtin_convertvector(stored, Floats);
#endif
#endif
}

static inline void store(Element *to, const View *view, Floats values)
{
#ifdef FLOAT
    memcpy(to, &values, sizeof values);
#else
#if defined(HALF)
    Ints stored = to_half(values);
#elif defined(LOWEST_CODE)
    Ints stored = quantize(values, view);
#else
    Ints stored = __builtin_convertvector(values, Ints);
#endif
    for (int lane = 0; lane < LANES; lane++)
        to[lane] = stored[lane];
#endif
}

// For the end of a run of elements that no padding follows: only the first `count` are touched.
static inline Floats load_first(int count, const Element *from, const View *view)
{
    if (count >= LANES)
        return load(from, view);
    Element lanes[LANES] = {0};
    memcpy(lanes, from, count * sizeof *from);
    return load(lanes, view);
}

static inline void store_first(int count, Element *to, const View *view, Floats values)
{
    if (count >= LANES)
        return store(to, view, values);
    Element lanes[LANES];
    store(lanes, view, values);
    memcpy(to, lanes, count * sizeof *to);
}
