#include <cstddef>

namespace ops {

// The sum of several rows, each of which may lie anywhere. It returns how many it has added.
template <class T>
int add_rows(const T **rows, int count, size_t width, T *y)
{
    for (size_t i = 0; i < width; i++) {
        T sum = 0;
        for (int row = 0; row < count; row++)
            sum += rows[row][i];
        y[i] = sum;
    }
    return count;
}

}  // namespace ops
