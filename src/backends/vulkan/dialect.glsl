// What the kernels of gpu/kernels need, in GLSL. Subgroups may have any size, and nothing
// needs arithmetic in 16 bits: f16 and bf16 are both stored as 16-bit integers.

#define DEVICE
#define SHARED shared
#define FOR_EACH_DTYPE
#define UNROLL [[unroll]]

layout(local_size_x = kBlockThreads) in;
layout(constant_id = 0) const int kDtype = kF32;

struct Words {
  uint at[4];
};

layout(buffer_reference, std430, buffer_reference_align = 2) buffer HalfAt { uint16_t value; };
layout(buffer_reference, std430, buffer_reference_align = 4) buffer WordAt { uint value; };
layout(buffer_reference, std430, buffer_reference_align = 8) buffer PairAt { uvec2 value; };
layout(buffer_reference, std430, buffer_reference_align = 16) buffer QuadAt { uvec4 value; };
layout(buffer_reference, std430, buffer_reference_align = 8) buffer HeaderAt { MatrixHeader value; };
layout(buffer_reference, std430, buffer_reference_align = 8) buffer AppendsAt { AppendJob at[]; };
layout(buffer_reference, std430, buffer_reference_align = 8) buffer AttentionsAt { AttentionJob at[]; };

AppendJob load_append_job(Address jobs, int index) { return AppendsAt(jobs).at[index]; }
AttentionJob load_attention_job(Address jobs, int index) { return AttentionsAt(jobs).at[index]; }
uint load_half(Address address) { return uint(HalfAt(address).value); }
uint load_word(Address address) { return WordAt(address).value; }
MatrixHeader load_header(Address address) { return HeaderAt(address).value; }
void store_half(Address address, uint bits) { HalfAt(address).value = uint16_t(bits); }
void store_word(Address address, uint bits) { WordAt(address).value = bits; }

Address load_two_words(Address address) {
  const uvec2 words = PairAt(address).value;
  return Address(words.x) | Address(words.y) << 32;
}

Words load_four_words(Address address) {
  const uvec4 words = QuadAt(address).value;
  return Words(uint[4](words.x, words.y, words.z, words.w));
}

void store_four_words(Address address, Words words) {
  QuadAt(address).value = uvec4(words.at[0], words.at[1], words.at[2], words.at[3]);
}

float float_from_bits(uint bits) { return uintBitsToFloat(bits); }
uint bits_of_float(float x) { return floatBitsToUint(x); }

// A device may flush subnormal halves, and may round towards zero, so these two do not rely on it.

float float_from_f16(uint bits) {
  const float subnormal = float(bits & 0x3ffU) / 16777216.0;
  if ((bits & 0x7c00U) == 0U) return bits >= 0x8000U ? -subnormal : subnormal;
  return unpackHalf2x16(bits).x;
}

uint f16_from_float(float x) {
  const uint size = floatBitsToUint(x) & 0x7fffffffU;
  uint bits = (size - 0x38000000U + 0xfffU + (size >> 13 & 1U)) >> 13;
  if (size < 0x38800000U) bits = uint(roundEven(abs(x) * 16777216.0));
  if (size >= 0x477ff000U) bits = size > 0x7f800000U ? 0x7e00U : 0x7c00U;
  return bits | (floatBitsToUint(x) >> 16 & 0x8000U);
}

float rounded_sum(float a, float b) {
  precise float sum = a + b;
  return sum;
}

float rounded_product(float a, float b) {
  precise float product = a * b;
  return product;
}

float level_of(uint code, int zero) { return float(int(code) - zero); }

float exponential(float x) { return exp(x); }
float square_root(float x) { return sqrt(x); }
float larger(float a, float b) { return max(a, b); }
int lesser(int a, int b) { return min(a, b); }
int greater(int a, int b) { return max(a, b); }

// One dimension of a dispatch may be too short for all the blocks.
int block_index() {
  return dispatch.first_block + int(gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x);
}

int thread_index() { return int(gl_LocalInvocationID.x); }
bool is_among_first_threads() { return true; }  // No block is larger here.
void synchronize_block() { barrier(); }

shared float group_values[kBlockThreads];

// Shuffles reduce within a subgroup, and shared memory between the subgroups of a larger team.
float reduce_team(float x, bool takes_largest, int team) {
  // gl_SubgroupSize may overstate it, on a device whose subgroups vary in size.
  const int lanes = min(team, kBlockThreads / int(gl_NumSubgroups));
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    const float other = subgroupShuffleXor(x, uint(distance));
    x = takes_largest ? max(x, other) : x + other;
  }
  if (lanes == team) return x;
  const int first = thread_index() & -team;
  group_values[thread_index()] = x;
  barrier();
  x = group_values[first];
  for (int lane = lanes; lane < team; lane += lanes) {
    const float other = group_values[first + lane];
    x = takes_largest ? max(x, other) : x + other;
  }
  barrier();
  return x;
}
