// What NVRTC knows without a header, for g++.
#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(threads)
#define __shared__ static  // blocks run one after another

struct Place {
  unsigned x;
};

extern "C" {
extern Place threadIdx, blockIdx;
void __syncthreads();

#define UNARY(name) \
  float name##f(float); \
  double name(double);
UNARY(acos) UNARY(asin) UNARY(atan) UNARY(ceil) UNARY(cos) UNARY(erf) UNARY(exp) UNARY(floor) UNARY(log)
UNARY(log1p) UNARY(rint) UNARY(sin) UNARY(sqrt) UNARY(tanh) UNARY(trunc) UNARY(erfinv)
UNARY(acosh) UNARY(asinh) UNARY(atanh) UNARY(cosh) UNARY(expm1) UNARY(log10) UNARY(log2) UNARY(sinh) UNARY(tan)
float powf(float, float), fmodf(float, float);
double pow(double, double), fmod(double, double);
}

inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
