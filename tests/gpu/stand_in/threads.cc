// Runs a grid on one core. Where a kernel has barriers, each thread is a coroutine. The entry points of cuBLAS are here too.
#undef _FORTIFY_SOURCE  // it forbids jumps between stacks
#include <math.h>
#include <setjmp.h>
#include <ucontext.h>

#include "shim.h"

using Kernel = void (*)(const void*);
using Hook = int (*)(const long long*, float, float);

namespace {

constexpr int kMostThreads = 1024, kStackBytes = 1 << 16;
Kernel kernel;
const void* argument;
jmp_buf scheduler, places[kMostThreads];
bool has_stack[kMostThreads], has_ended[kMostThreads];
Hook gemm;
long long blas_stream, blas_workspace;

void serve() {
  for (;;) {
    kernel(argument);
    has_ended[threadIdx.x] = true;
    __syncthreads();
  }
}

__attribute__((noinline)) void resume(unsigned thread) {
  threadIdx.x = thread;
  if (_setjmp(scheduler)) return;
  if (has_stack[thread]) _longjmp(places[thread], 1);
  static ucontext_t start;
  has_stack[thread] = true;
  getcontext(&start);
  start.uc_stack = {new char[kStackBytes], 0, kStackBytes};
  makecontext(&start, serve, 0);
  setcontext(&start);
}

}  // namespace

extern "C" {

Place threadIdx, blockIdx;

void __syncthreads() {
  if (!_setjmp(places[threadIdx.x])) _longjmp(scheduler, 1);
}

// Returns whether all threads of each block met the same number of barriers.
bool run_grid(Kernel function, const void* given, unsigned blocks, unsigned threads, bool has_barriers, bool backwards) {
  kernel = function, argument = given;
  bool is_even = true;
  for (unsigned block = 0; block < blocks; ++block) {
    blockIdx.x = backwards ? blocks - 1 - block : block;
    for (unsigned thread = 0; thread < threads; ++thread) has_ended[thread] = false;
    for (unsigned ended = 0; ended < threads;) {
      for (unsigned turn = 0; turn < threads; ++turn) {
        const unsigned thread = threadIdx.x = backwards ? threads - 1 - turn : turn;
        if (has_ended[thread]) continue;
        has_barriers ? resume(thread) : kernel(argument);
        ended += has_ended[thread] || !has_barriers;
      }
      is_even &= ended == 0 || ended == threads;
    }
  }
  return is_even;
}

double erfinv(double y) {
  if (!(fabs(y) < 1)) return fabs(y) == 1 ? y * INFINITY : NAN;
  double low = -6, high = 6;
  for (int step = 0; step < 64; ++step) (erf((low + high) / 2) < y ? low : high) = (low + high) / 2;
  return high;
}

float erfinvf(float y) { return erfinv(y); }

void set_gemm(Hook hook) { gemm = hook; }

int cublasCreate_v2(void** handle) { return *handle = &gemm, 0; }

int cublasSetStream_v2(void* handle, long long stream) { return blas_stream = stream, blas_workspace = 0, handle != &gemm; }

int cublasSetWorkspace_v2(void* handle, long long workspace, unsigned long) {
  return blas_workspace = workspace, handle != &gemm || workspace % 256;
}

const char* cublasGetStatusString(int) { return "CUBLAS_STATUS_INVALID_VALUE"; }

int cublasGemmStridedBatchedEx(void* handle, int transa, int transb, int m, int n, int k, const float* alpha, long long a,
                               int a_type, int lda, long long stride_a, long long b, int b_type, int ldb, long long stride_b,
                               const float* beta, long long c, int c_type, int ldc, long long stride_c, int batch,
                               int compute_type, int algorithm) {
  const long long numbers[] = {blas_stream, blas_workspace, transa, transb, m, n, k, a, lda, stride_a, b, ldb, stride_b,
                               c, ldc, stride_c, batch, compute_type};
  return handle != &gemm || a_type || b_type || c_type || algorithm != -1 || gemm(numbers, *alpha, *beta);
}
}
