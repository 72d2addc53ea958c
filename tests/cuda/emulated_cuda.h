// What kernels take from CUDA, for a C++ compiler on a CPU. emulated_threads.cpp runs them.

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static  // Blocks run one after another.
#define memcpy __builtin_memcpy
#define signbit __builtin_signbit
#define __syncthreads() wait_for_block(__LINE__)

struct Index { unsigned x; };

extern "C" {
extern Index threadIdx, blockIdx, blockDim, gridDim;
void wait_for_block(int line);
long long shuffle(long long value, int lane);
// Gives null, or what the kernel did wrong.
const char* run_grid(void (*kernel)(const void*), const void* words, int blocks, int threads, bool reversed, bool waits);

#define UNARY(name) float name##f(float) noexcept; double name(double) noexcept;
#define BINARY(name) float name##f(float, float) noexcept; double name(double, double) noexcept;
UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint) UNARY(sqrt) UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log1p)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh)
UNARY(acosh) UNARY(atanh) UNARY(erf) UNARY(erfc) UNARY(lgamma) UNARY(log2) UNARY(log10) UNARY(tgamma)
BINARY(pow) BINARY(atan2) BINARY(fmod) BINARY(copysign)
float fmaf(float, float, float) noexcept; double fma(double, double, double) noexcept;
}

static inline float rsqrtf(float x) { return 1 / sqrtf(x); }
static inline double rsqrt(double x) { return 1 / sqrt(x); }

template <class T> T* in_global_memory(long long address) { return (T*)address; }

template <class T> T __shfl_sync(unsigned, T value, int lane) { return (T)shuffle(value, lane); }

// A thread is never interrupted, except where it waits.
template <class T> T atomicAdd(T* target, T x) { T old = *target; *target = old + x; return old; }
template <class T> T atomicCAS(T* target, T expected, T x) { T old = *target; if (old == expected) *target = x; return old; }

static inline float widen_half(unsigned short bits) { _Float16 x; memcpy(&x, &bits, 2); return x; }
template <class T> unsigned short narrow_to_half(T wide) { _Float16 x = wide; unsigned short bits; memcpy(&bits, &x, 2); return bits; }
