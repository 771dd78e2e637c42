// OpenCL C 1.2, in float32. Work-items share nothing, so any work-group size will do.
// Each kernel takes the number of work-items that have work, then its result.

#define IN global const float *
#define OUT global float *
#define ITEM(i) const int i = (int)get_global_id(0); if (i >= items) return
#define BLOCK 1024  // a long sum is made of partial ones, or its last terms would be rounded away

enum { OP_CLIP, OP_ELU, OP_HARD_SIGMOID, OP_HARD_SWISH, OP_LEAKY, OP_RELU, OP_SIGMOID, OP_TANH };
enum { OP_ADD, OP_DIV, OP_MAX, OP_MIN, OP_MUL, OP_PRELU, OP_SUB };

// The built-in max, min and clamp may drop a NaN.
float larger(float a, float b) { return a > b || isnan(a) ? a : b; }
float smaller(float a, float b) { return a < b || isnan(a) ? a : b; }
float between(float x, float low, float high) { return x < low ? low : x > high ? high : x; }

kernel void unary(int items, OUT y, IN x, int op, float a, float b) {
    ITEM(i);
    const float v = x[i];
    switch (op) {
    case OP_CLIP: y[i] = between(v, a, b); break;
    case OP_ELU: y[i] = v < 0.0f ? a * expm1(v) : v; break;
    case OP_HARD_SIGMOID: y[i] = between(a * v + b, 0.0f, 1.0f); break;
    case OP_HARD_SWISH: y[i] = v * between(v / 6.0f + 0.5f, 0.0f, 1.0f); break;
    case OP_LEAKY: y[i] = v < 0.0f ? a * v : v; break;
    case OP_RELU: y[i] = v < 0.0f ? 0.0f : v; break;
    case OP_SIGMOID: y[i] = 1.0f / (1.0f + exp(-v)); break;
    case OP_TANH: y[i] = tanh(v); break;
    }
}

// Where element i of a result lies in an operand. Axes are listed innermost first.
int locate(int i, int rank, int8 sizes, int8 strides) {
    int offset = 0;
    for (int axis = 1; axis < rank; axis++) {
        offset += i % sizes.s0 * strides.s0;
        i /= sizes.s0;
        sizes = sizes.s12345670;
        strides = strides.s12345670;
    }
    return offset + i * strides.s0;
}

kernel void binary(int items, OUT y, IN first, IN second, int op,
                   int rank, int8 sizes, int8 first_strides, int8 second_strides) {
    ITEM(i);
    const float a = first[locate(i, rank, sizes, first_strides)];
    const float b = second[locate(i, rank, sizes, second_strides)];
    switch (op) {
    case OP_ADD: y[i] = a + b; break;
    case OP_DIV: y[i] = a / b; break;
    case OP_MAX: y[i] = larger(a, b); break;
    case OP_MIN: y[i] = smaller(a, b); break;
    case OP_MUL: y[i] = a * b; break;
    case OP_PRELU: y[i] = a < 0.0f ? a * b : a; break;
    case OP_SUB: y[i] = a - b; break;
    }
}

kernel void transpose(int items, OUT y, IN x, int rank, int8 sizes, int8 strides) {
    ITEM(i);
    y[i] = x[locate(i, rank, sizes, strides)];
}

// One part of a Concat: its rows go into the longer rows of the result.
kernel void place(int items, OUT y, IN x, int width, int stride, int start) {
    ITEM(i);
    y[i / width * stride + start + i % width] = x[i];
}

kernel void batch_norm(int items, OUT y, IN x, IN scale, IN bias, IN mean, IN variance,
                       int channels, int area, float epsilon) {
    ITEM(i);
    const int c = i / area % channels;
    y[i] = (x[i] - mean[c]) * (scale[c] / sqrt(variance[c] + epsilon)) + bias[c];
}

float peak_of(IN x, int count, int stride) {
    float peak = -INFINITY;
    for (int n = 0; n < count; n++) peak = larger(peak, x[n * stride]);
    return peak;
}

float sum_of(IN x, int count, int stride) {
    float sum = 0.0f;
    for (int start = 0; start < count; start += BLOCK) {
        float part = 0.0f;
        for (int n = start; n < min(start + BLOCK, count); n++) part += x[n * stride];
        sum += part;
    }
    return sum;
}

// One work-item for each run of `count` elements that lie `stride` apart.
kernel void softmax(int items, OUT y, IN x, int count, int stride) {
    ITEM(i);
    const int start = i / stride * stride * count + i % stride;
    x += start;
    y += start;
    const float peak = peak_of(x, count, stride);
    for (int n = 0; n < count; n++) y[n * stride] = exp(x[n * stride] - peak);
    const float sum = sum_of(y, count, stride);
    for (int n = 0; n < count; n++) y[n * stride] /= sum;
}

kernel void global_pool(int items, OUT y, IN x, int is_max, int area) {
    ITEM(i);
    x += i * area;
    y[i] = is_max ? peak_of(x, area, 1) : sum_of(x, area, 1) / (float)area;
}

// Each matrix comes with the strides of its rows and columns. `c` may be null.
kernel void gemm(int items, OUT y, IN a, IN b, IN c, int2 a_strides, int2 b_strides, int2 c_strides,
                 int columns, int depth, float alpha, float beta) {
    ITEM(i);
    const int row = i / columns, column = i % columns;
    a += row * a_strides.s0;
    b += column * b_strides.s1;
    float sum = 0.0f;
    for (int k = 0; k < depth; k++) sum += a[k * a_strides.s1] * b[k * b_strides.s0];
    y[i] = alpha * sum + (c ? beta * c[row * c_strides.s0 + column * c_strides.s1] : 0.0f);
}

// A sliding window along one axis. Hosts and devices may lay a struct out differently, so it
// arrives as a vector.
typedef struct { int size, taps, stride, dilation, before, after, windows; } Axis;

Axis unpack(int8 v) {
    const Axis axis = {v.s0, v.s1, v.s2, v.s3, v.s4, v.s5, v.s6};
    return axis;
}

kernel void pool(int items, OUT y, IN x, int is_max, int count_pads, int8 rows, int8 columns) {
    ITEM(i);
    const Axis v = unpack(rows), h = unpack(columns);
    const int top = i / h.windows % v.windows * v.stride - v.before;
    const int left = i % h.windows * h.stride - h.before;
    x += i / h.windows / v.windows * v.size * h.size;
    float peak = -INFINITY, sum = 0.0f;
    int count = 0;
    // With ceil_mode a window may overhang the padding, and that part never counts.
    for (int r = 0, row = top; r < v.taps && row < v.size + v.after; r++, row += v.dilation) {
        float part = 0.0f;
        for (int c = 0, col = left; c < h.taps && col < h.size + h.after; c++, col += h.dilation) {
            const int inside = row >= 0 && row < v.size && col >= 0 && col < h.size;
            count += inside || count_pads;
            if (inside) {
                peak = larger(peak, x[row * h.size + col]);
                part += x[row * h.size + col];
            }
        }
        sum += part;
    }
    y[i] = is_max ? peak : sum / (float)count;
}

// Eight elements of a plane, and zero for those that are not `inside`.
float8 gather(IN plane, int8 at, int8 inside) {
    const float8 seen = (float8)(plane[at.s0], plane[at.s1], plane[at.s2], plane[at.s3],
                                 plane[at.s4], plane[at.s5], plane[at.s6], plane[at.s7]);
    return select((float8)(0.0f), seen, inside);
}

void store(OUT y, float8 sums, int room) {
    if (room >= 8) vstore8(sums, 0, y);
    else for (int n = 0; n < room; n++, sums = sums.s12345670) y[n] = sums.s0;
}

// A work-item convolves eight consecutive positions of the result with the filters that EACH
// lists, so that a load serves many products. It is a macro so that the sums stay in registers.
// Past the group's last filter it repeats that one, and stores nothing. `bias` may be null.
#define CONV(name, tile, EACH)                                                                    \
kernel void name(int items, OUT y, IN x, IN w, IN bias, int groups, int filters, int depth,       \
                 int8 rows, int8 columns) {                                                       \
    ITEM(i);                                                                                      \
    const Axis v = unpack(rows), h = unpack(columns);                                             \
    const int plane = v.size * h.size, area = v.windows * h.windows, taps = v.taps * h.taps;      \
    const int strips = (area + 7) / 8, tiles = (filters + tile - 1) / tile;                       \
    const int start = i % strips * 8, first = i / strips % tiles * tile;                          \
    const int image_group = i / strips / tiles, filter = image_group % groups * filters + first;  \
    const int last = filters - first - 1;                                                         \
    const int8 lanes = (int8)(0, 1, 2, 3, 4, 5, 6, 7);                                            \
    const int8 spots = min(start + lanes, (int8)(area - 1));                                      \
    const int8 top = spots / h.windows * v.stride - v.before;                                     \
    const int8 left = spots % h.windows * h.stride - h.before;                                    \
    x += image_group * depth * plane;                                                             \
    y += (image_group * filters + first) * area + start;                                          \
    EACH(BEGIN)                                                                                   \
    for (int tap = 0; tap < taps; tap++) {                                                        \
        const int8 row = top + tap / h.taps * v.dilation, col = left + tap % h.taps * h.dilation; \
        const int8 inside = (row >= 0) & (row < v.size) & (col >= 0) & (col < h.size);            \
        const int8 at = (row & inside) * h.size + (col & inside);                                 \
        if (all(inside & (at == at.s0 + lanes)))                                                  \
            for (int c = 0; c < depth; c++) {                                                     \
                const float8 seen = vload8(0, x + c * plane + at.s0);                             \
                EACH(ADD)                                                                         \
            }                                                                                     \
        else                                                                                      \
            for (int c = 0; c < depth; c++) {                                                     \
                const float8 seen = plane ? gather(x + c * plane, at, inside) : (float8)(0.0f);   \
                EACH(ADD)                                                                         \
            }                                                                                     \
    }                                                                                             \
    EACH(END)                                                                                     \
}

#define BEGIN(n) \
    float8 sum##n = (float8)(0.0f); IN w##n = w + (filter + min(n, last)) * depth * taps;
#define ADD(n) sum##n += seen * w##n[c * taps + tap];
#define END(n) \
    if (n <= last) store(y + n * area, sum##n + (bias ? bias[filter + n] : 0.0f), area - start);
#define ONE(STEP) STEP(0)
#define EIGHT(STEP) STEP(0) STEP(1) STEP(2) STEP(3) STEP(4) STEP(5) STEP(6) STEP(7)

CONV(conv_narrow, 1, ONE)  // for depthwise
CONV(conv_wide, 8, EIGHT)
