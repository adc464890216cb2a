// What every generated kernel starts with. It includes no header, which keeps NVRTC quick.

typedef int int32;
typedef long long int64;
typedef float float32;
typedef double float64;
typedef unsigned short bfloat16;

constexpr int kThreads = 256;  // of every block

// Neighbouring elements that a thread loads or stores as one.
template <class T, int Lanes>
struct alignas(sizeof(T) * Lanes < 16 ? sizeof(T) * Lanes : 16) Pack {
  T at[Lanes];
};

template <int Lanes, class T>
__device__ inline Pack<T, Lanes> load(const T* from) {
  return *reinterpret_cast<const Pack<T, Lanes>*>(from);
}

template <int Lanes, class T>
__device__ inline void store(T* to, const Pack<T, Lanes>& pack) {
  *reinterpret_cast<Pack<T, Lanes>*>(to) = pack;
}

__device__ inline float infinity() { return __uint_as_float(0x7f800000u); }
__device__ inline float not_a_number() { return __uint_as_float(0x7fc00000u); }

__device__ inline float widen(bfloat16 x) { return __uint_as_float(unsigned(x) << 16); }

// To the nearest, and ties to even.
__device__ inline bfloat16 narrow(float x) {
  const unsigned bits = __float_as_uint(x);
  return x != x ? 0x7fc0u : (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;
}

// These follow NumPy, not-a-number included.

template <class T>
__device__ inline T maximum(T a, T b) {
  return a > b || a != a ? a : b;
}

template <class T>
__device__ inline T minimum(T a, T b) {
  return a < b || a != a ? a : b;
}

template <class T>
__device__ inline T absolute(T x) {
  return x > T(0) ? x : T(0) - x;
}

template <class T>
__device__ inline T sign(T x) {
  return x > T(0) ? T(1) : x < T(0) ? T(-1) : x == T(0) ? T(0) : x;
}

template <class T>
__device__ inline bool is_finite(T x) {
  return x - x == T(0);
}

__device__ inline float logaddexp(float a, float b) {
  return a == b ? a + 0.693147181f : maximum(a, b) + log1pf(expf(-absolute(a - b)));
}

__device__ inline double logaddexp(double a, double b) {
  return a == b ? a + 0.6931471805599453 : maximum(a, b) + log1p(exp(-absolute(a - b)));
}

// What is left of a division that rounds towards zero.
__device__ inline float leftover(float a, float b) { return fmodf(a, b); }
__device__ inline double leftover(double a, double b) { return fmod(a, b); }
template <class T>
__device__ inline T leftover(T a, T b) {
  return b == 0 || b == -1 ? 0 : a % b;
}

template <class T>
__device__ inline bool overshoots(T rest, T b) {
  return rest != T(0) && (rest < T(0)) != (b < T(0));
}

template <class T>
__device__ inline T modulo(T a, T b) {
  const T rest = leftover(a, b);
  return overshoots(rest, b) ? rest + b : rest;
}

template <class T>
__device__ inline T floor_divide(T a, T b) {
  constexpr bool is_whole = T(0.5) == T(0);
  if (is_whole && (b == T(0) || b == T(-1))) return a * b;
  if (b == T(0)) return a / b;
  const T rest = leftover(a, b), quotient = (a - rest) / b - T(overshoots(rest, b));
  return is_whole ? quotient : T(rint(double(quotient)));
}

// Random numbers match ops/random.py bit for bit.

__device__ inline unsigned long long random_key(const int64* state) {
  unsigned long long key = (unsigned long long)state[0] + ((unsigned long long)state[1] + 1) * 0x9e3779b97f4a7c15ull;
  key = (key ^ key >> 30) * 0xbf58476d1ce4e5b9ull;
  key = (key ^ key >> 27) * 0x94d049bb133111ebull;
  return key ^ key >> 31;
}

__device__ inline float uniform(unsigned long long key, unsigned index) {
  unsigned x = index + unsigned(key);
  x = (x ^ x >> 16) * 0x7feb352du;
  x = ((x ^ x >> 15) + unsigned(key >> 32)) * 0x846ca68bu;
  return float(x >> 8) * 0x1p-24f;
}

// Ways to join two values.

struct Sum {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

struct Max {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return maximum(a, b);
  }
};

struct Min {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return minimum(a, b);
  }
};

template <class T>
struct Ranked {
  T value;
  int64 place;
};

// The first maximum wins, and not-a-number beats every number.
struct Argmax {
  template <class T>
  __device__ Ranked<T> operator()(Ranked<T> a, Ranked<T> b) const {
    const bool a_is_nan = a.value != a.value, b_is_nan = b.value != b.value;
    const bool tie = a.value == b.value || (a_is_nan && b_is_nan);
    return (tie ? a.place < b.place : a.value > b.value || a_is_nan) ? a : b;
  }
};

// Joins the values of a team, in a fixed order, and gives the result to all of it. Its members are `Step` threads apart.
// Every thread of the block has to call this, but those beyond the last whole team get nothing of use.
template <int Members, int Step, class T, class Join>
__device__ inline T across(T value, Join join) {
  if constexpr (Members > 1) {
    __shared__ T held[kThreads];
    const int thread = threadIdx.x, member = thread / Step % Members;
    const bool in_team = thread < kThreads / (Members * Step) * (Members * Step);
    __syncthreads();
    held[thread] = value;
    __syncthreads();
    for (int left = Members; left > 1;) {
      const int kept = (left + 1) / 2;
      if (in_team && member + kept < left) held[thread] = join(held[thread], held[thread + kept * Step]);
      __syncthreads();
      left = kept;
    }
    value = held[thread - member * Step];
  }
  return value;
}

