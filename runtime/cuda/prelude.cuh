// What every generated module starts with. It includes nothing, since NVRTC brings no headers.

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

#define HELPER static __device__ __forceinline__

#ifdef __CUDACC__
HELPER f32 widen_half(u16 bits) { f32 x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits)); return x; }
HELPER u16 narrow_to_half(f32 x) { u16 bits; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); return bits; }
HELPER u16 narrow_to_half(f64 x) { u16 bits; asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(x)); return bits; }
// Told that a pointer is not into shared memory, the compiler may move loads from it past stores there.
template <class T> HELPER T* in_global_memory(i64 address) { return (T*)__cvta_global_to_generic(address); }
#endif

// A float16 is stored as such, and computed with as a float32.
struct f16 {
    u16 bits;
    f16() = default;
    __device__ explicit f16(f32 x) : bits(narrow_to_half(x)) {}
    __device__ explicit f16(f64 x) : bits(narrow_to_half(x)) {}
    __device__ operator f32() const { return widen_half(bits); }
};

template <class To, class From> HELPER To bitcast(From x) {
    To result = To();
    memcpy(&result, &x, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return result;
}

// Scalars cross between the host and kernels as 64-bit words: integers by value, and floats as the bits of a float64.
template <int count> struct Words { i64 at[count]; };
template <class T> HELPER i64 to_word(T x) { return (i64)x; }
HELPER i64 to_word(f64 x) { return bitcast<i64>(x); }
HELPER i64 to_word(f32 x) { return to_word((f64)x); }
HELPER i64 to_word(f16 x) { return to_word((f32)x); }
template <class T> HELPER T from_word(i64 word) { return (T)word; }
template <> __device__ __forceinline__ f64 from_word<f64>(i64 word) { return bitcast<f64>(word); }
template <> __device__ __forceinline__ f32 from_word<f32>(i64 word) { return (f32)bitcast<f64>(word); }
template <> __device__ __forceinline__ f16 from_word<f16>(i64 word) { return f16(bitcast<f64>(word)); }

template <class T> HELPER T lesser(T a, T b) { return a < b ? a : b; }
template <class T> HELPER T greater(T a, T b) { return a > b ? a : b; }

// NaN wins, and -0 is less than +0. With || and &&, these would be branches, which keep a thread's loads apart.
template <class T> HELPER T float_lesser(T a, T b) { return (a < b) | (a != a) | ((a == b) & (bool)signbit(a)) ? a : b; }
template <class T> HELPER T float_greater(T a, T b) { return (a > b) | (a != a) | ((a == b) & (bool)signbit(b)) ? a : b; }

// The nearest integer of the type, or 0 for NaN.
template <class T, class F> HELPER T saturate(F x, T least, T greatest) {
    return x != x ? (T)0 : x <= (F)least ? least : x >= (F)greatest ? greatest : (T)x;
}

HELPER f32 sigmoidf(f32 x) { f32 tail = expf(-fabsf(x)); return (x < 0 ? tail : 1) / (1 + tail); }
HELPER f64 sigmoid(f64 x) { f64 tail = exp(-fabs(x)); return (x < 0 ? tail : 1) / (1 + tail); }

template <class T> HELPER void exchange(T& a, T& b) { T old = a; a = b; b = old; }

// The value that another thread of the warp has.
template <class T> HELPER T from_lane(T x, int lane) {
    if (sizeof(T) == 8) return bitcast<T>(__shfl_sync(0xffffffffu, bitcast<i64>(x), lane));
    return bitcast<T>(__shfl_sync(0xffffffffu, bitcast<i32>(x), lane));
}

// A word for each team in each warp. All reductions and scans share them, or many would use up a block's shared memory.
HELPER i64* of_warp() {
    __shared__ i64 words[256];
    return words;
}

// Combine a value from each thread of a team: of those whose numbers are equal modulo `teams`. All get the same bits, so
// they can branch on them together.
template <int threads, int teams, class T, class Combine> HELPER T block_reduce(T x, Combine combine) {
    int lane = threadIdx.x % 32, team = lane % teams;
    #pragma unroll 1  // This is written out for each reduction, and unrolled it is slow to compile.
    for (int distance = 16; distance >= teams; distance /= 2) x = combine(x, from_lane(x, lane ^ distance));
    if (threads == 32) return from_lane(x, team);
    __syncthreads();  // The last call may still be reading.
    if (lane < teams) of_warp()[threadIdx.x / 32 * teams + team] = bitcast<i64>(x);
    __syncthreads();
    x = bitcast<T>(of_warp()[team]);
    #pragma unroll 1
    for (int warp = 1; warp < threads / 32; warp++) x = combine(x, bitcast<T>(of_warp()[warp * teams + team]));
    return x;
}

// Combine the values of the threads before this one, which means nothing for thread 0. `total` covers them all.
template <class T, class Combine> HELPER T block_scan(T x, T& total, Combine combine) {
    int lane = threadIdx.x % 32, own = threadIdx.x / 32, warps = blockDim.x / 32;
    for (int distance = 1; distance < 32; distance *= 2) {
        T earlier = from_lane(x, (lane - distance) & 31);
        if (lane >= distance) x = combine(earlier, x);
    }
    T before = from_lane(x, (lane - 1) & 31);
    __syncthreads();
    if (lane == 31) of_warp()[own] = bitcast<i64>(x);
    __syncthreads();
    total = bitcast<T>(of_warp()[0]);
    for (int warp = 1; warp < warps; warp++) {
        if (warp == own) before = lane == 0 ? total : combine(total, before);
        total = combine(total, bitcast<T>(of_warp()[warp]));
    }
    return before;
}

template <class T> HELPER void atomic_add(T* target, T x) { atomicAdd(target, x); }
HELPER void atomic_add(i64* target, i64 x) { atomicAdd((u64*)target, (u64)x); }

// Any other combination. `Bits` is the unsigned type of the same size.
template <class Bits, class T, class Combine> HELPER void atomic_combine(T* target, T x, Combine combine) {
    Bits seen = bitcast<Bits>(*target), expected;
    do {
        expected = seen;
        seen = atomicCAS((Bits*)target, expected, bitcast<Bits>(combine(bitcast<T>(expected), x)));
    } while (seen != expected);
}
