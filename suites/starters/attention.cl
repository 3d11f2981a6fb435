#include "storage.h"
#include "group.h"

// A work group for each query. `weights` has room for a float for each key.
kernel void attention(global const T *q, global const T *k, global const T *v, global const uchar *mask, global T *y,
                      local float *weights, int causal, int queries, int keys, int depth)
{
    local float tops[GROUP], sums[GROUP];
    int row = get_group_id(0), first_key = row / queries * keys;
    int seen = causal ? min(row % queries + 1, keys) : keys;

    float top = -INFINITY;
    EACH_OWN(key, seen) {
        float product = 0;
        for (int i = 0; i < depth; i++)
            product += load(q, row * depth + i) * load(k, (first_key + key) * depth + i);
        weights[key] = mask[row * keys + key] ? product * rsqrt((float)depth) : -INFINITY;
        top = fmax(top, weights[key]);
    }
    top = group_max(top, tops);

    float sum = 0;
    EACH_OWN(key, seen) {
        weights[key] = exp(weights[key] - top);
        sum += weights[key];
    }
    sum = group_sum(sum, sums);  // after its barrier, all weights are there

    EACH_OWN(i, depth) {
        float total = 0;
        for (int key = 0; key < seen; key++)
            total += weights[key] * load(v, (first_key + key) * depth + i);
        store(y, row * depth + i, top == -INFINITY ? 0 : total / sum);  // a query that sees no key
    }
}
