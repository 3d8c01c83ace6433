// Guarded device memory and the execution of kernel grids. Callers serialise all calls.
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>
#include <vector>

#include "abi.h"

#ifndef __x86_64__
#error "cuda_on_cpu switches fibers in x86-64 assembly"
#endif

typedef unsigned long word;
constexpr word PAGE = 4096, GUARD = 16 * PAGE, WINDOW = 64 * PAGE, STACK = 64 * PAGE;

// ---- Memory: device pages are inaccessible except while an operation has them open ----

struct Region { word begin, size; long kind, device, guarded, owned; };
struct Span { word begin, end; };

static std::map<word, Region> regions;
static std::vector<Span> opened;

static word down(word a, word unit) { return a / unit * unit; }
static word up(word a, word unit) { return down(a + unit - 1, unit); }

static void fill_poison(word begin, word size) {
    std::fill_n((unsigned short*)begin, size / 2, (unsigned short)coc_poison_bits);
}

static void protect(Span s, int access) { mprotect((void*)s.begin, s.end - s.begin, access); }

extern "C" const Region* coc_find(word address) {
    auto next = regions.upper_bound(address);
    if (next == regions.begin()) return nullptr;
    const Region& r = (--next)->second;
    return address - r.begin < r.size ? &r : nullptr;
}

extern "C" void coc_open(word begin, word size) {
    opened.push_back({down(begin, PAGE), up(begin + size, PAGE)});
    protect(opened.back(), PROT_READ | PROT_WRITE);
}

extern "C" void coc_close() {
    for (Span s : opened) protect(s, PROT_NONE);
    opened.clear();
}

extern "C" void coc_poison(word begin, word size) {
    const Region* r = coc_find(begin);
    bool others_open = !opened.empty();
    if (r->guarded) coc_open(begin, size);
    fill_poison(begin, size);
    if (!others_open) coc_close();
}

// Describe memory that the emulator did not allocate (registered host memory, a module's variables).
extern "C" void coc_adopt(word begin, word size, long kind, long device) {
    regions[begin] = {begin, size, kind, device, false, false};
}

// The allocation ends where its trailing guard begins, so that overruns fault.
extern "C" word coc_allocate(word size, long kind, long device, long guarded) {
    word pages = up(size, PAGE);
    void* map = mmap(nullptr, pages + 2 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (map == MAP_FAILED) return 0;
    word end = (word)map + GUARD + pages, begin = end - size;
    regions[begin] = {begin, size, kind, device, guarded, true};
    if (!guarded) protect({end - pages, end}, PROT_READ | PROT_WRITE);
    coc_poison(begin, size);
    return begin;
}

extern "C" void coc_release(word begin) {
    Region r = regions.at(begin);
    regions.erase(begin);
    if (!r.owned) return;
    word first = down(begin, PAGE), end = begin + r.size;
    auto inside = [&](Span s) { return s.begin >= first && s.begin < end; };
    opened.erase(std::remove_if(opened.begin(), opened.end(), inside), opened.end());
    munmap((void*)(first - GUARD), end - first + 2 * GUARD);
}

static bool is_pageable_host_memory(word address) {
    auto next = regions.upper_bound(address + GUARD);
    for (int tries = 0; tries < 3 && next != regions.begin(); tries++) {  // in or beside a region?
        const Region& r = (--next)->second;
        word slack = r.owned ? GUARD : 0;
        if (address + slack >= r.begin && address <= r.begin + r.size + slack) return false;
    }
    return !coc_find(address) && msync((void*)down(address, PAGE), PAGE, MS_ASYNC) == 0;
}

// ---- Faults: a kernel's first touch opens a window; anything illegal ends the launch ----

extern "C" {
uint3 coc_threadIdx, coc_blockIdx, coc_blockDim, coc_gridDim;
alignas(1024) char coc_dynamic_shared[228 << 10];
}

static sigjmp_buf escape;
static char message[512];
static long running_device;
static pthread_t running_thread;

extern "C" void coc_abort(const char* why) {
    snprintf(message, sizeof message, "%s, in block (%u,%u,%u) thread (%u,%u,%u)", why, coc_blockIdx.x,
             coc_blockIdx.y, coc_blockIdx.z, coc_threadIdx.x, coc_threadIdx.y, coc_threadIdx.z);
    siglongjmp(escape, 1);
}

static void on_fault(int number, siginfo_t* info, void*) {
    if (!pthread_equal(pthread_self(), running_thread)) return (void)signal(number, SIG_DFL);
    if (number == SIGFPE) coc_abort("integer division by zero or overflow");
    word address = (word)info->si_addr;
    const Region* r = coc_find(address);
    if (!r || !r->guarded) coc_abort("illegal or misaligned memory access");
    if (r->device != running_device) coc_abort("access to the memory of another device");
    word begin = std::max(r->begin, down(address, WINDOW));
    coc_open(begin, std::min(r->begin + r->size, down(address, WINDOW) + WINDOW) - begin);
}

// ---- Fibers: one per thread of a block ----

extern "C" void coc_switch(void** save, void* resume);
asm(R"(
    .pushsection .text
    .globl coc_switch
    .hidden coc_switch
coc_switch:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    pop %rax
    jmp *%rax
    .popsection
)");

enum State { READY, AT_BLOCK, AT_WARP, DONE };
struct Fiber { void* stack; State state; uint3 index; unsigned mask; unsigned long long value; void* site; };

static Fiber fibers[1024], *current;
static void* scheduler;
static const coc_kernel* kernel;
static void** arguments;
static bool backwards;
static unsigned long long warp_values[32];
static int block_votes, block_voters;

static void suspend(State state) {
    current->state = state;
    coc_switch(&current->stack, scheduler);
}

static void fiber_main() {
    kernel->invoke(arguments);
    suspend(DONE);
}

extern "C" int coc_wait_block(int vote, int* voters) {
    current->value = vote != 0;
    suspend(AT_BLOCK);
    if (voters) *voters = block_voters;
    return block_votes;
}

extern "C" coc_exchange coc_wait_warp(unsigned mask, unsigned long long value) {
    if (mask && !(mask >> (current - fibers) % 32 & 1)) coc_abort("warp operation whose mask omits the caller");
    current->mask = mask, current->value = value, current->site = __builtin_return_address(0);
    suspend(AT_WARP);
    return {current->mask, warp_values};
}

static unsigned nth(unsigned i, unsigned n) { return backwards ? n - 1 - i : i; }

static uint3 unflatten(word i, uint3 shape) {
    return {unsigned(i % shape.x), unsigned(i / shape.x % shape.y), unsigned(i / shape.x / shape.y)};
}

// Wake one group of lanes whose warp operation is complete. Exited lanes are not waited for.
static bool release_lanes(Fiber* lane, unsigned n) {
    for (bool masked : {true, false})
        for (unsigned i = 0; i < n; i++) {
            if (lane[i].state != AT_WARP || masked != (lane[i].mask != 0)) continue;
            unsigned group = 0, alive = 0;
            for (unsigned j = 0; j < n; j++) {
                alive |= unsigned(lane[j].state != DONE) << j;
                group |= unsigned(lane[j].state == AT_WARP && lane[j].mask == lane[i].mask &&
                                  (masked || lane[j].site == lane[i].site)) << j;
            }
            if (lane[i].mask & alive & ~group) continue;
            for (unsigned j = 0; j < n; j++)
                if (group >> j & 1) warp_values[j] = lane[j].value, lane[j].mask = group, lane[j].state = READY;
            return true;
        }
    return false;
}

// Each warp runs as far as it can before the next starts, which exposes most missing barriers.
static void run_block_on_fibers(unsigned threads) {
    static char* stacks = [] {
        char* all = (char*)mmap(nullptr, 1024 * STACK, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        for (word i = 0; i < 1024; i++) mprotect(all + i * STACK, PAGE, PROT_NONE);
        return all;
    }();
    for (unsigned t = 0; t < threads; t++) {
        void** top = (void**)(stacks + (t + 1) * STACK - t % 61 * 1088);  // staggered for the cache
        top[-1] = nullptr, top[-2] = (void*)fiber_main;
        fibers[t] = {top - 8, READY, unflatten(t, coc_blockDim)};
    }
    for (unsigned warps = (threads + 31) / 32;;) {
        for (unsigned w = 0; w < warps; w++) {
            unsigned first = 32 * nth(w, warps), n = std::min(32u, threads - first);
            do {
                for (unsigned i = 0; i < n; i++) {
                    current = fibers + first + nth(i, n);
                    if (current->state != READY) continue;
                    coc_threadIdx = current->index;
                    coc_switch(&scheduler, current->stack);
                }
            } while (release_lanes(fibers + first, n));
        }
        block_votes = block_voters = 0;
        for (Fiber* f = fibers; f < fibers + threads; f++) {
            if (f->state == AT_WARP) coc_threadIdx = f->index, coc_abort("deadlock at a warp operation");
            if (f->state == AT_BLOCK) block_voters++, block_votes += f->value, f->state = READY;
        }
        if (!block_voters) return;
    }
}

// ---- Modules and launches ----

// __shared__ variables are a module's only thread-local ones, so its TLS block is its shared memory.
struct Module { word tls_id, tls_size, uses_barriers; };
struct TlsIndex { word id, offset; };
extern "C" void* __tls_get_addr(TlsIndex*);

extern "C" void coc_describe(void* handle, Module* module) {
    dlinfo(handle, RTLD_DI_TLS_MODID, &module->tls_id);
    if (!module->tls_id) return;
    dl_iterate_phdr([](dl_phdr_info* info, size_t, void* data) {
        Module* m = (Module*)data;
        if (info->dlpi_tls_modid != m->tls_id) return 0;
        for (int i = 0; i < info->dlpi_phnum; i++)
            if (info->dlpi_phdr[i].p_type == PT_TLS) m->tls_size = info->dlpi_phdr[i].p_memsz;
        return 1;
    }, module);
}

extern "C" word coc_symbol_size(void* address) {
    Dl_info info;
    ElfW(Sym)* symbol = nullptr;
    return dladdr1(address, &info, (void**)&symbol, RTLD_DL_SYMENT) && symbol ? symbol->st_size : 0;
}

static void run_grid(const Module* module, word dynamic_bytes) {
    for (unsigned i = 0; i < kernel->count; i++)
        if (kernel->parameters[i].is_pointer && *(word*)arguments[i] && is_pageable_host_memory(*(word*)arguments[i]))
            coc_abort("host pointer passed as a kernel argument");
    TlsIndex index{module->tls_id, 0};
    word shared = module->tls_id ? (word)__tls_get_addr(&index) : 0;
    word blocks = word(coc_gridDim.x) * coc_gridDim.y * coc_gridDim.z;
    unsigned threads = coc_blockDim.x * coc_blockDim.y * coc_blockDim.z;
    word fence = std::min(up(dynamic_bytes, 2) + 1024, sizeof coc_dynamic_shared);
    for (word b = 0; b < blocks; b++) {
        coc_blockIdx = unflatten(backwards ? blocks - 1 - b : b, coc_gridDim);
        fill_poison(shared, module->tls_size);
        fill_poison((word)coc_dynamic_shared, fence);
        if (module->uses_barriers) run_block_on_fibers(threads);
        else
            for (unsigned t = 0; t < threads; t++) {
                unsigned i = nth(t, threads);
                coc_threadIdx = threads == coc_blockDim.x ? uint3{i, 0, 0} : unflatten(i, coc_blockDim);
                kernel->invoke(arguments);
            }
        auto* words = (unsigned short*)coc_dynamic_shared;
        if (std::count(words + up(dynamic_bytes, 2) / 2, words + fence / 2, (unsigned short)coc_poison_bits) < 512)
            coc_abort("write beyond the dynamic shared memory given at launch");
    }
}

// Returns null, or what went wrong.
extern "C" const char* coc_launch(const Module* module, const coc_kernel* k, void** args, unsigned gx, unsigned gy,
                                  unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned dynamic_bytes,
                                  int device, int reverse) {
    kernel = k, arguments = args, backwards = reverse, running_device = device, running_thread = pthread_self();
    coc_gridDim = {gx, gy, gz}, coc_blockDim = {bx, by, bz}, coc_blockIdx = coc_threadIdx = {};
    struct sigaction handler = {}, old_segv, old_fpe;
    handler.sa_sigaction = on_fault, handler.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK;
    sigaction(SIGSEGV, &handler, &old_segv), sigaction(SIGFPE, &handler, &old_fpe);
    message[0] = 0;
    if (!sigsetjmp(escape, 0)) run_grid(module, dynamic_bytes);
    sigaction(SIGSEGV, &old_segv, nullptr), sigaction(SIGFPE, &old_fpe, nullptr);
    coc_close();
    fflush(stdout);
    return message[0] ? message : nullptr;
}
