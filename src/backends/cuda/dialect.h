// What the kernels of gpu/kernels need, in CUDA C++. It is included within their namespace.

#define DEVICE __device__ __forceinline__
#define SHARED __shared__
#define FOR_EACH_DTYPE template <int kDtype>
#ifdef __CUDACC__
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")
#else
#define UNROLL
#define NO_UNROLL
#endif

using uint = unsigned int;

struct Words {
  uint at[4];
};

/// The address must be a multiple of T's alignment.
template <class T>
DEVICE T& memory_at(Address address) {
  return *reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

template <class T>
DEVICE T load(Address address) {
  T bits;
  load_global(bits, address);
  return bits;
}

DEVICE uint load_half(Address address) { return load<uint16_t>(address); }
DEVICE uint load_word(Address address) { return load<uint>(address); }
DEVICE Address load_two_words(Address address) { return load<Address>(address); }
DEVICE MatrixHeader load_header(Address address) { return memory_at<MatrixHeader>(address); }
DEVICE AppendJob load_append_job(Address jobs, int index) {
  return (&memory_at<AppendJob>(jobs))[index];
}
DEVICE AttentionJob load_attention_job(Address jobs, int index) {
  return (&memory_at<AttentionJob>(jobs))[index];
}
DEVICE void store_half(Address address, uint bits) { memory_at<uint16_t>(address) = bits; }
DEVICE void store_word(Address address, uint bits) { memory_at<uint>(address) = bits; }

DEVICE Words load_four_words(Address address) {
  const uint4 words = load<uint4>(address);
  return {{words.x, words.y, words.z, words.w}};
}

DEVICE void store_four_words(Address address, Words words) {
  memory_at<uint4>(address) = {words.at[0], words.at[1], words.at[2], words.at[3]};
}

DEVICE float float_from_bits(uint bits) { return __uint_as_float(bits); }
DEVICE uint bits_of_float(float x) { return __float_as_uint(x); }
DEVICE float float_from_f16(uint bits) { return __half2float(__ushort_as_half(bits)); }
DEVICE uint f16_from_float(float x) { return __half_as_ushort(__float2half_rn(x)); }

/// These two are never fused into a multiply-add.
DEVICE float rounded_sum(float a, float b) { return __fadd_rn(a, b); }
DEVICE float rounded_product(float a, float b) { return __fmul_rn(a, b); }

/// code − zero. A code in the mantissa of 2^23 takes a subtraction, which is quicker than
/// converting.
DEVICE float level_of(uint code, int zero) {
  return rounded_sum(float_from_bits(0x4b000000U | code), -8388608.0F - static_cast<float>(zero));
}

DEVICE float exponential(float x) { return expf(x); }
DEVICE float square_root(float x) { return sqrtf(x); }
DEVICE float larger(float a, float b) { return fmaxf(a, b); }
DEVICE int lesser(int a, int b) { return a < b ? a : b; }

DEVICE int greater(int a, int b) { return a > b ? a : b; }

DEVICE int block_index() { return static_cast<int>(blockIdx.x); }
DEVICE int thread_index() { return static_cast<int>(threadIdx.x); }
DEVICE bool is_among_first_threads() { return thread_index() < kBlockThreads; }
DEVICE void synchronize_block() { __syncthreads(); }

/// The sum or the largest of the values of `team` neighbours within a warp, for each of them.
DEVICE float reduce_team(float x, bool takes_largest, int team) {
  for (int distance = team / 2; distance > 0; distance /= 2) {
    const float other = __shfl_xor_sync(0xffffffffU, x, distance);
    x = takes_largest ? larger(x, other) : x + other;
  }
  return x;
}
