// Runs a kernel's threads as fibers. Each warp goes as far as its next barrier before the next warp starts, so that a
// missing barrier lets one of the two orders read too early.

#include <setjmp.h>
#include <stdlib.h>
#include <ucontext.h>

struct Index { unsigned x; };
extern "C" { Index threadIdx, blockIdx, blockDim, gridDim; }

namespace {

const int WARP = 32, MOST_THREADS = 1024, STACK_BYTES = 256 << 10;
const int FINISHED = -1, SHUFFLING = -2;  // Any other stop is the line of a barrier.

struct Fiber {
    jmp_buf place;
    bool exists;
    int stop, lane;
    long long value;
};

Fiber fibers[MOST_THREADS];
jmp_buf scheduler;
void (*kernel)(const void*);
const void* words;

void park(int stop) {
    Fiber& self = fibers[threadIdx.x];
    self.stop = stop;
    if (!_setjmp(self.place)) _longjmp(scheduler, 1);
}

void serve() {
    for (;;) {
        kernel(words);
        park(FINISHED);
    }
}

// Switching by _longjmp makes no system call, so a context is needed only to get onto a new stack.
void resume(int thread) {
    static void* stacks[MOST_THREADS];
    threadIdx.x = thread;
    if (_setjmp(scheduler)) return;
    if (fibers[threadIdx.x].exists) _longjmp(fibers[threadIdx.x].place, 1);
    fibers[threadIdx.x].exists = true;
    if (!stacks[threadIdx.x]) stacks[threadIdx.x] = malloc(STACK_BYTES);
    ucontext_t start;
    getcontext(&start);
    start.uc_stack = {stacks[threadIdx.x], 0, STACK_BYTES};
    makecontext(&start, serve, 0);
    setcontext(&start);
}

const char* run_warp(int first, int count, bool reversed) {
    for (Fiber* warp = fibers + first;;) {
        int shuffling = 0;
        for (int lane = 0; lane < count; lane++) resume(first + (reversed ? count - 1 - lane : lane));
        for (int lane = 0; lane < count; lane++) shuffling += warp[lane].stop == SHUFFLING;
        if (!shuffling) return nullptr;
        if (shuffling < WARP) return "only part of a warp reached a shuffle";
        long long taken[WARP];
        for (int lane = 0; lane < WARP; lane++) taken[lane] = warp[warp[lane].lane % WARP].value;
        for (int lane = 0; lane < WARP; lane++) warp[lane].value = taken[lane];
    }
}

const char* run_block(int threads, bool reversed) {
    int warps = (threads + WARP - 1) / WARP;
    do {
        for (int turn = 0; turn < warps; turn++) {
            int first = WARP * (reversed ? warps - 1 - turn : turn);
            if (const char* fault = run_warp(first, threads - first < WARP ? threads - first : WARP, reversed)) return fault;
        }
        for (int thread = 1; thread < threads; thread++)
            if (fibers[thread].stop != fibers[0].stop) return "the threads of a block did not all reach one barrier";
    } while (fibers[0].stop != FINISHED);
    return nullptr;
}

}  // namespace

extern "C" void wait_for_block(int line) { park(line); }

extern "C" long long shuffle(long long value, int lane) {
    Fiber& self = fibers[threadIdx.x];
    self.value = value, self.lane = lane;
    park(SHUFFLING);
    return self.value;
}

extern "C" const char* run_grid(void (*function)(const void*), const void* given, int blocks, int threads, bool reversed, bool waits) {
    if (blocks < 1 || threads < 1 || threads > MOST_THREADS) return "the launch has an impossible shape";
    kernel = function, words = given, gridDim.x = blocks, blockDim.x = threads;
    for (int block = 0; block < blocks; block++) {
        blockIdx.x = reversed ? blocks - 1 - block : block;
        for (int thread = 0; thread < threads && !waits; thread++) {
            threadIdx.x = reversed ? threads - 1 - thread : thread;
            kernel(words);
        }
        if (const char* fault = waits ? run_block(threads, reversed) : nullptr) {
            for (Fiber& fiber : fibers) fiber.exists = false;
            return fault;
        }
    }
    return nullptr;
}
