// The arguments of the kernels that only CUDA has. It is included after jobs.h, in its namespace.

constexpr int kGemvThreads = 512;
constexpr int kGemvRows = kGemvThreads / kGroupThreads * kTeamRows;  ///< Of a block.
constexpr int kChunkColumns = 32;  ///< A thread takes so many at once, and inputs share a step.
constexpr int kGemvTokens = 8;     ///< Of a block of gemv_tokens.
constexpr int kMostGemvTokens = 2 * kGemvTokens;

// A chunk of a prepared input has two forms, in quads of 16 bytes. The first is four quads of
// 16-bit integers, and one with their step and the sum of each half. The second is f32.
constexpr int kIntegerQuads = 5;
constexpr int kFloatQuads = 8;
constexpr int kSharedQuads = 2560;  ///< A kernel for one token holds its input in so many.

// nvcc takes a constexpr function for both the host and the device.

/// Whether a matrix meets the integer form of an input.
constexpr bool takes_integers(const MatrixHeader& matrix) {
  return matrix.kind == kIntegerKind ||
         (matrix.kind == kCodebookKind && matrix.bits == 4 && matrix.grid_width == 0);
}

/// Integer codes with 16-bit scales and any linear sub-scales, in the fields of MatrixHeader.
struct Form {
  constexpr bool operator==(const Form&) const = default;

  int bits;
  int has_offset;
  int has_zero_points;
  int sub_shift;
  int sub_bits;
};

constexpr int kFirst8BitForm = 4;
constexpr int kFirst6BitForm = 6;
constexpr int kCommonForms = 7;

/// Each of these has a loop of its own in the kernels for one token, with no branch in it.
constexpr Form common_form(int number) {
  constexpr Form kForms[kCommonForms] = {
      {4, 0, 0, 0, 0},  // Such as Q4_0
      {4, 1, 0, 0, 0},  // MLX
      {4, 0, 1, 0, 0},  // GPTQ
      {4, 1, 0, 5, 6},  // Q4_K
      {8, 0, 0, 0, 0},  // Q8_0
      {8, 1, 0, 0, 0},  // MLX
      {6, 0, 0, 4, 8},  // Q6_K
  };
  return kForms[number];
}

/// −1 if its form is not a common one.
constexpr int form_number(const MatrixHeader& matrix) {
  if (matrix.kind != kIntegerKind || matrix.dtype == kF32 || matrix.sub_scale != 0) return -1;
  const Form own{matrix.bits, matrix.has_offset, matrix.has_zero_points, matrix.sub_shift,
                 matrix.sub_bits};
  int number = kCommonForms - 1;
  while (number >= 0 && common_form(number) != own) --number;
  return number;
}

struct GemvPlane {
  Address matrix;  ///< Its header; for experts, a table of those.
  Address bias;
  Rows to;
  int rows;
  int first_block;
};

/// A Projection of a few tokens.
struct GemvJob {
  NormJob input;  ///< Of `to`, only the dtype counts: a normalized input is rounded to it.
  GemvPlane planes[3];
  Address prepared;  ///< For gemv_tokens; see prepared_input.h.
  Address chosen;    ///< These three are as in VectorJob.
  Address slots;
  int choices;
  int tokens;
  int normalizes;
  int accumulates;
  int activates;
  int is_gated;  ///< The second plane has no blocks of its own, and multiplies the first.
  int nonlinearity;
  int unused;
};

constexpr int kMmaQueries = 16 * kBlockGroups;  ///< Of a block of attention on tensor cores.
