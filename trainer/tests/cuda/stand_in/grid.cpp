// Each thread of a block is a fiber, which runs until it must meet others. Blocks and threads start in shuffled order.
//
// This file is never instrumented. It tells ThreadSanitizer of just the ordering that CUDA promises, so a race is
// found whether or not this schedule loses it. Even and odd blocks run on two teams of fibers that nothing orders,
// which also exposes races between neighbouring blocks.
#include "grid.h"

#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

// Null unless ThreadSanitizer is loaded.
extern "C" {
[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned flags);
[[gnu::weak]] void __tsan_switch_to_fiber(void* fiber, unsigned flags);
[[gnu::weak]] void __tsan_acquire(void* address);
[[gnu::weak]] void __tsan_release(void* address);
}

Dimension threadIdx, blockIdx;

namespace {

constexpr unsigned WARP = 32, MOST_THREADS = 1024, SWITCH_WITHOUT_ORDERING = 1;
constexpr size_t STACK_BYTES = 128 << 10;
constexpr int RUBBISH = 0xa5;

struct Fiber {
    void* registers[5];
    void* sanitizer_state;
    bool has_started;
};

// Whatever is used again and again comes in twos: a fast thread reaches the next use before a slow one has left this.
struct Meeting {
    std::vector<unsigned> waiting;
    int line;
    unsigned count;
    uint64_t values[2][WARP];
};

struct Team {
    Fiber fibers[MOST_THREADS];
    char barriers[2], retirements[2];  // Only their addresses matter.
    unsigned blocks_run;
    void *static_memory, *dynamic_memory;
};

Team teams[2], *team;
Fiber scheduler;
char launch_start;
const Grid* grid;
const void* grid_argument;
Meeting block_meeting, warp_meetings[MOST_THREADS / WARP];
std::vector<unsigned> ready;
unsigned finished;
std::minstd_rand shuffler;

void acquire(void* address) {
    if (__tsan_acquire) __tsan_acquire(address);
}

void release(void* address) {
    if (__tsan_release) __tsan_release(address);
}

void run_thread();

[[gnu::noinline]] void resume(Fiber& fiber) {
    if (__tsan_switch_to_fiber) {
        if (!fiber.sanitizer_state) fiber.sanitizer_state = __tsan_create_fiber(0);
        __tsan_switch_to_fiber(fiber.sanitizer_state, SWITCH_WITHOUT_ORDERING);
    }
    // Not swapcontext, which makes a system call each time.
    if (fiber.has_started) __builtin_longjmp(fiber.registers, 1);
    fiber.has_started = true;
    static ucontext_t start;
    getcontext(&start);
    start.uc_stack.ss_sp = mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start.uc_stack.ss_sp == MAP_FAILED) die("no memory for a stack");
    // Staggered, or the tops of all stacks would compete for the same cache lines.
    start.uc_stack.ss_size = STACK_BYTES - threadIdx.x % 64 * 320;
    makecontext(&start, run_thread, 0);
    setcontext(&start);
}

[[gnu::noinline]] void switch_fibers(Fiber& from, Fiber& to) {
    if (__builtin_setjmp(from.registers) == 0) resume(to);
}

void yield() { switch_fibers(team->fibers[threadIdx.x], scheduler); }

void run_thread() {
    for (;;) {
        acquire(&launch_start);
        acquire(&team->retirements[(team->blocks_run + 1) % 2]);
        grid->kernel->run(grid_argument);
        release(&team->retirements[team->blocks_run % 2]);
        finished++;
        yield();
    }
}

void meet(Meeting& meeting, unsigned members, int line) {
    if (!meeting.waiting.empty() && meeting.line != line) die("threads wait for each other at different lines");
    meeting.line = line;
    meeting.waiting.push_back(threadIdx.x);
    if (meeting.waiting.size() == members) {
        ready.insert(ready.end(), meeting.waiting.begin(), meeting.waiting.end());
        meeting.waiting.clear();
        meeting.count++;
    }
    yield();
}

std::vector<unsigned> shuffled(unsigned count) {
    std::vector<unsigned> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    std::shuffle(numbers.begin(), numbers.end(), shuffler);
    return numbers;
}

void run_block() {
    team = &teams[__tsan_acquire ? blockIdx.x % 2 : 0];
    ready = shuffled(grid->threads);
    finished = 0;
    while (!ready.empty()) {
        threadIdx.x = ready.back();
        ready.pop_back();
        switch_fibers(scheduler, team->fibers[threadIdx.x]);
    }
    if (finished < grid->threads) die("some threads wait for others that never come");
    team->blocks_run++;
    free(team->static_memory);
    free(team->dynamic_memory);
    team->static_memory = team->dynamic_memory = nullptr;
}

}  // namespace

void run_grid(const Grid& launched, const void* argument) {
    grid = &launched;
    grid_argument = argument;
    scheduler.has_started = true;
    if (__tsan_get_current_fiber) scheduler.sanitizer_state = __tsan_get_current_fiber();
    release(&launch_start);
    for (const unsigned block : shuffled(grid->blocks)) {
        blockIdx.x = block;
        run_block();
    }
    for (Team& each : teams) {
        for (char& retirement : each.retirements) acquire(&retirement);
    }
    grid = nullptr;
}

void meet_block(int line) {
    char* const barrier = &team->barriers[block_meeting.count % 2];
    release(barrier);
    meet(block_meeting, grid->threads, line);
    acquire(barrier);
}

const uint64_t* meet_warp(unsigned mask, uint64_t value, int line) {
    if (mask != 0xffffffff) die("only whole warps are modelled");
    Meeting& meeting = warp_meetings[threadIdx.x / WARP];
    uint64_t* const values = meeting.values[meeting.count % 2];
    values[threadIdx.x % WARP] = value;
    meet(meeting, WARP, line);
    return values;
}

// Shared memory is allocated for each block at its exact size, so that AddressSanitizer knows its bounds.
void* block_static_memory(size_t bytes) {
    if (!team->static_memory) team->static_memory = allocate_uninitialised(bytes);
    return team->static_memory;
}

void* block_dynamic_memory() {
    if (!team->dynamic_memory) team->dynamic_memory = allocate_uninitialised(grid->dynamic_shared_bytes);
    return team->dynamic_memory;
}

void* allocate_uninitialised(size_t bytes) {
    void* memory;
    if (posix_memalign(&memory, 256, bytes) != 0) die("the host is out of memory");
    return memset(memory, RUBBISH, bytes);
}

void die(const char* reason) {
    fprintf(stderr, "stand-in driver: %s%s%s\n", reason, grid ? ", in " : "", grid ? grid->kernel->name : "");
    _exit(70);
}
