// The arguments of every kernel. This is both C++ and GLSL, whose std430 lays these members out
// alike, so it has no include guard and no namespace of its own.

const int kBlockThreads = 128;
const int kGroupThreads = 32;  // They reduce together: a warp, where there are warps.
const int kBlockGroups = kBlockThreads / kGroupThreads;

// As DType.
const int kF32 = 0;
const int kBf16 = 1;
const int kF16 = 2;

// As Nonlinearity.
const int kSilu = 0;
const int kGeluTanh = 1;
const int kGeluErf = 2;
const int kRelu = 3;
const int kSigmoid = 4;
const int kIdentity = 5;
const int kClampedSilu = 6;
const int kReluSquared = 7;

const int kClampedSiluLimit = 7;

/// A matrix of activations.
struct Rows {
  Address start;
  int dtype;
  int stride;  ///< In elements.
};

// Elements.

const int kWordsPerThread = 8;

struct MoveJob {
  Address from;  ///< 0: zeros.
  Address to;
  Address words;
};

/// Each of these has a thread for each element of `to`.
struct ElementJob {
  Rows from;
  Rows to;
  int columns;
  int repeats;  ///< How many rows of `to` each of `from` fills.
  int nonlinearity;
  int accumulates;
  Address bias;
  float factor;
  float cap;
};

struct RotateJob {
  Rows heads;
  Rows table;
  int pairs;
  int head_count;
  int head_width;
  int is_adjacent;
};

// Rows: a block each.

struct NormJob {
  Rows from;
  Rows to;  ///< If it starts at 0, the divisors are written and not read.
  Address gain;
  Address bias;
  Address divisors;
  int columns;
  int centres;
  int divides;
  float epsilon;
};

// Weights.

const int kRunColumns = 16;  // A thread decodes this many at once, which share a scale.

// As Layout::Kind and Layout::SubScale.
const int kDenseKind = 0;
const int kIntegerKind = 1;
const int kCodebookKind = 2;
const int kOddSubScale = 1;
const int kE8m0SubScale = 2;
const int kE4m3SubScale = 3;

/// Where a resident matrix's fields lie, and what they mean; see resident_matrix.h and Layout.
struct MatrixHeader {
  Address first_row;
  Address codebook;  ///< 16 floats.
  Address grid;
  Address column_order;
  int columns;
  int row_bytes;
  int kind;
  int dtype;
  int bits;
  int zero;
  int group_shift;  ///< A column shifted right by this is its group.
  int sub_shift;    ///< 0: scales have one level.
  int sub_bits;
  int sub_zero;
  int sub_scale;
  int has_offset;
  int has_zero_points;
  int grid_width;
  int index_bits;
  int scales_at;  ///< Within a row, in bytes.
  int subs_at;
  int indices_at;
  int form;  ///< Its number among the common forms of native_jobs.h, or −1.
  int unused;
};

/// Writes rows of a matrix, decoded.
struct DecodeJob {
  Address matrix;
  Address ids;  ///< 0: consecutive rows, from `first_row`.
  Rows to;
  int first_row;
  int rows;
  int runs;        ///< In a row.
  int transposes;  ///< A row becomes a column.
};

const int kTeamRows = 2;  // In a matrix-vector product, they share each load of the input.

struct PlaneJob {
  Address matrix;  ///< Its header; for experts, a table of those.
  Address bias;
  Rows to;
  int head_width;  ///< Without per-head inputs, all the rows are one head.
  int group;       ///< Heads that share their rows.
  int first_block;
  int unused;
};

/// Up to three matrices times each of a few vectors.
struct VectorJob {
  PlaneJob first;
  PlaneJob second;
  PlaneJob third;
  Rows from;
  Address chosen;  ///< Not 0: a vector is a token's choice of an expert, and fills its slot.
  Address slots;
  int choices;  ///< A token's, if the input has a row for each token. 0: it has one for each slot.
  int vectors;
  int heads;
  int accumulates;
  int team;  ///< The threads that share rows: a group, or a power of two less if rows are short.
  int unused;
};

/// sums[token][row] = Σ from[token][column] · weights[row][column]. The two have one dtype.
struct ProductJob {
  Rows from;
  Rows weights;
  Rows sums;  ///< f32
  int tokens;
  int rows;
  int columns;
  int accumulates;
};

// Experts. Choices are numbered token by token.

struct RoutingJob {
  Address logits;
  Address scores;
  Address expert_scales;
  Address chosen;
  Address weights;
  int tokens;
  int experts;
  int choices;
  int renormalizes;
};

struct MixtureJob {
  Address chosen;
  Address weights;
  Address slots;
  Rows from;
  Rows to;
  int tokens;
  int choices;
  int columns;
  int unused;
};

// Recurrences. The first two have a thread for each channel.

struct ConvolveJob {
  Rows values;
  Address taps;
  Address bias;
  Address history;
  int tokens;
  int channels;
  int tap_count;
  int nonlinearity;
};

struct ScanJob {
  Rows values;
  Rows steps;
  Rows gate;
  Rows b;
  Rows c;
  Address decay;
  Address skip;
  Address state;
  int tokens;
  int channels;
  int states;
  int unused;
};

const int kStateTeam = 8;  // Threads that share one column of a head's state.
const int kStateColumns = kBlockThreads / kStateTeam;  // Of a block.
const int kWidestStateKey = 256;

struct LinearAttentionJob {
  Rows queries;
  Rows keys;
  Rows values;
  Rows decay;
  Rows strength;
  Rows to;
  Address rates;
  Address decay_bias;
  Address skip;
  Address state;
  int tokens;
  int heads;
  int key_heads;
  int key_width;
  int value_width;
  int is_tiled;
};

// Attention.

const int kPageSlots = 32;
const int kTileQueries = kBlockGroups;
const int kWidestHead = 512;

/// A ring of pages. A page has keys as [head][element][slot], and then values as
/// [slot][head][element], so that neighbouring threads read neighbouring elements of each.
struct Cache {
  Address start;
  int dtype;
  int slots;
  int heads;
  int head_width;
  int latent_width;  ///< Above 0, a page has only keys, and so many of their elements are values.
  int unused;
};

struct AppendJob {
  Cache cache;
  Rows keys;
  Rows values;
  RotateJob key_turn;    ///< Of `keys`, in place, before they are stored. 0 pairs: there is none.
  RotateJob query_turn;  ///< Of the same tokens' queries, which only share the launch.
  int first_position;
  int tokens;
};

/// The jobs of one or more sequences, each of which has the same number of blocks.
struct AppendBatch {
  AppendJob first;
  Address all;  ///< An array of them. 0: the first is the only one.
  int blocks_each;
  int unused;
};

struct AttentionJob {
  Cache cache;
  Rows queries;
  Rows to;
  Address key_mask;
  Address last_keys;
  Address sinks;
  Address scores;  ///< `[heads · tokens, keys]`, where attention runs in three steps.
  int tokens;
  int heads;
  int first_position;
  int window;
  float scale;
  float cap;
  /// With several splits, f32 `[tokens · heads, splits, head_width + 2]`: each one's weighted sums,
  /// and then its largest score and the sum of its weights.
  Address partials;
  int splits;      ///< Blocks that share a query's keys.
  int split_keys;  ///< A multiple of kBlockThreads.
};

/// As AppendBatch.
struct AttentionBatch {
  AttentionJob first;
  Address all;
  int blocks_each;
  int unused;
};
