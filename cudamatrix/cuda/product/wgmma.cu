// A layer in large tiles, on Hopper. A block stays on its multiprocessor and takes tile after tile.
// Its four groups of warps each have one job:
//
//   the producer   has the copy engine bring slabs of x and w to shared memory;
//   two consumers  each take 64 rows, and use the tensor cores in turn: while one multiplies, the
//                  other rounds its next slab of x;
//   the finisher   takes a tile's sums through the epilogue, while the next tile is multiplied.
//
// Where tiles are few, the blocks of a cluster each take a part of the sum. Their finishers then
// read each other's shared memory, in a fixed order.
#include "cudamatrix/cuda/product/epilogue.cuh"
#include "cudamatrix/cuda/product/hopper.cuh"

namespace cmx {
namespace {

constexpr int kRows = kCmxGroupTileRows, kThreads = 4 * kGroupThreads;
constexpr int kBoxBytes = kRows * kBoxRowBytes;

// A tile that is wider than 128 goes to the finisher in two halves. A spare pack in each row of
// their sums spreads a consumer's rows over the banks.
__host__ __device__ constexpr int handovers_for(int cols) { return cols > 128 ? 2 : 1; }
__host__ __device__ constexpr int packs_in_a_row(int cols) {
  return cols / handovers_for(cols) / 4 + 1;
}

// A consumer has let go of the weights of one slab when it takes x of the next. So with one more
// stage for them, the barriers of x serve both.
constexpr int kXStages = 2, kWStages = kXStages + 1;

struct Shared {
  char x[kXStages][2 * kBoxBytes];
  // The stages of w from the start, and the sums at the end. No tile needs more than one of 256.
  char rest[kWStages * 256 * kBoxRowBytes + kRows * packs_in_a_row(256) * sizeof(float4)];
  Barrier full[kXStages], empty[kXStages], turns[2], sums_full, sums_empty;

  __device__ char *w(int stage, int rows) { return rest + stage * rows * kBoxRowBytes; }
  __device__ float4 *sums(int cols, int row) {
    return reinterpret_cast<float4 *>(rest + sizeof rest) - (kRows - row) * packs_in_a_row(cols);
  }
};
static_assert(kWStages * 2 * 160 * kBoxRowBytes + kRows * packs_in_a_row(160) * sizeof(float4) <=
              sizeof(Shared::rest));

// Counts a block's slabs.
struct Ring {
  unsigned count = 0, w = 0;

  __device__ unsigned x() const { return count % kXStages; }
  __device__ unsigned phase() const { return count / kXStages; }
  __device__ void advance() { count++, w = w + 1 == kWStages ? 0 : w + 1; }
};

struct Maps {
  CUtensorMap x[kCmxMostProducts], w[kCmxMostProducts];
};

// ---- The order of the work, which all the groups follow ----

struct Tiles {
  int cols;  // of each
  int down, across;

  // They go down bands of rows, so that those under way share their slabs in the L2 cache.
  __device__ int2 top_and_left(int tile) const {
    constexpr int kBand = 16;
    const int band = tile / (kBand * across), within = tile % (kBand * across);
    const int high = min(kBand, down - band * kBand);
    return {(band * kBand + within % high) * kRows, within / high * cols};
  }

  template <class Body>
  __device__ void for_each(Body body) const {
#pragma unroll 1
    for (int tile = blockIdx.x; tile < down * across; tile += gridDim.x) body(tile);
  }

  __device__ int count_for_block() const {
    return (down * across - 1 - blockIdx.x) / gridDim.x + 1;
  }
};

__device__ int first_slab_of(const cmx_layer &layer, unsigned part) {
  return layer.slabs * part / gridDim.y;
}

// Calls `body` with each product, and the range of its slabs that falls to this block.
template <class Body>
__device__ void for_each_product(const cmx_layer &layer, Body body) {
  int first = first_slab_of(layer, blockIdx.y), end = first_slab_of(layer, blockIdx.y + 1);
#pragma unroll 1
  for (int p = 0; p < layer.products; p++) {
    const int slabs = layer.of[p].slabs;
    body(p, max(first, 0), min(end, slabs));
    first -= slabs, end -= slabs;
  }
}

// The scales of N neighbouring columns, or any others if they are outside the layer.
template <int N>
__device__ Pack<float, N> scales_at(const cmx_layer &layer, int product, int col) {
  return *reinterpret_cast<const Pack<float, N> *>(layer.of[product].w.scales +
                                                   (col < layer.cols ? col : 0));
}

// ---- The producer ----

__device__ void produce(Shared &shared, const cmx_layer &layer, const Tiles &tiles,
                        const Maps &maps) {
  const int planes = cmx_planes_of(layer.method), x_boxes = layer.of[0].x.dtype == kCuFloat ? 2 : 1;
  const int bytes = x_boxes * kBoxBytes + planes * tiles.cols * kBoxRowBytes;
  const int plane_rows = int(cmx_round_up(layer.cols, kCmxPanel));
  Ring ring;
  tiles.for_each([&](int tile) {
    const int2 corner = tiles.top_and_left(tile);
    const int top = corner.x, left = corner.y;
    for_each_product(layer, [&](int p, int first, int end) {
#pragma unroll 1
      for (int term = first * kCmxSlab; term < end * kCmxSlab; term += kCmxSlab, ring.advance()) {
        Barrier &full = shared.full[ring.x()];
        char *x = shared.x[ring.x()], *w = shared.w(ring.w, planes * tiles.cols);
        shared.empty[ring.x()].await(ring.phase() - 1);
        full.arrive_and_expect(bytes);
        fetch_box(x, maps.x[p], top, term, full);
        if (x_boxes == 2) fetch_box(x + kBoxBytes, maps.x[p], top, term + kCmxSlab / 2, full);
        fetch_box(w, maps.w[p], left, term, full);
        if (planes == 2)
          fetch_box(w + tiles.cols * kBoxRowBytes, maps.w[p], plane_rows + left, term, full);
      }
    });
  });
}

// ---- The consumers ----

__device__ void arrive_for_warp(Barrier &barrier) {
  __syncwarp();
  if (threadIdx.x % kWarp == 0) barrier.arrive();
}

// A lane's view of the ring. It loads each slab of x while the one before is still being
// multiplied.
struct Consumer {
  Shared &shared;
  const CuDtype type;    // of x
  const unsigned slabs;  // that the block will have in all
  const int group = same_in_warp(threadIdx.x / kGroupThreads % 2), quarter = threadIdx.x % 4;
  // The first of its two rows. Half a warp has the even ones, which lie in different banks.
  const int row =
      threadIdx.x / kWarp % 8 * kCmxWarpRows + threadIdx.x / 4 % 4 * 2 + threadIdx.x / 16 % 2;
  Ring ring = {};
  Slab loaded = {};  // a type of 16 bits fills the first half of each pack

  // The instruction gives a lane two terms of each eight.
  template <class Pair>
  __device__ Pair pair(int stage, int line, int eighth) const {
    const int first = stage * sizeof shared.x[0] + place_in_box(row, quarter * sizeof(Pair));
    const int byte = 4 * eighth * sizeof(Pair);
    return *reinterpret_cast<const Pair *>(shared.x[0] + (first ^ byte % kBoxRowBytes) +
                                           byte / kBoxRowBytes * kBoxBytes +
                                           8 * line * kBoxRowBytes);
  }

  __device__ void load(Ring at) {
    if (at.count < slabs) shared.full[at.x()].await(at.phase());  // or else they go unused
    if (type == kCuFloat) {
      loaded.fill([&](int line, int step) {
        const float2 a = pair<float2>(at.x(), line, 2 * step),
                     b = pair<float2>(at.x(), line, 2 * step + 1);
        return Pack<float>{a.x, a.y, b.x, b.y};
      });
    } else {
      loaded.fill([&](int line, int step) {
        return Pack<float>{pair<float>(at.x(), line, 2 * step),
                           pair<float>(at.x(), line, 2 * step + 1)};
      });
    }
  }

  __device__ void load_next() { load({ring.count + 1}); }

  // ptxas would drop a plain copy, and then find the next load writing what wgmma reads.
  __device__ Fragments bits() const {
    Fragments x;
#pragma unroll
    for (int i = 0; i < 4 * kSteps; i++)
      x.at[i / 4][i % 4] = hidden_zero() | __float_as_uint(loaded.at[i % 2][i / 4].at[i % 4 / 2]);
    return x;
  }

  __device__ Slab floats() const {
    if (type == kCuFloat) return loaded;
    Slab x;
    x.fill([&](int line, int step) {
      return in_float(bit_cast<Pack<uint16_t, 4>>(loaded.at[line][step]), type);
    });
    return x;
  }

  __device__ Box weights(int rows) const { return Box(shared.w(ring.w, rows)); }

  // It waits only once x is ready, or the tensor cores would idle. The first turn needs no wait.
  __device__ void await_turn(const Fragments &x) const {
    unsigned all = 0;
#pragma unroll
    for (int i = 0; i < 4 * kSteps; i++) all |= x.at[i / 4][i % 4];
    shared.turns[group].await(ring.count + group - 1 + (all & hidden_zero()));
  }

  __device__ void pass_turn() const { arrive_for_warp(shared.turns[1 - group]); }
};

// A thread's part of a tile, in panels of the width of an instruction. Of each eight columns it has
// two.
template <int kPanels, int kPanel>
struct Totals {
  static constexpr int kCols = kPanels * kPanel;
  float at[kPanels][kPanel / 2] = {};

  __device__ float *pair(int row, int eighth) {
    return &at[eighth / (kPanel / 8)][eighth % (kPanel / 8) * 4 + 2 * row];
  }

  template <class Body>
  __device__ void for_each_in_row(int row, Body body) {
#pragma unroll
    for (int i = 0; i < kCols / 4; i++) body(pair(row, i / 2)[i % 2]);
  }

  // These take the type of x. Once closed, the totals lack only their columns' scales.
  __device__ void open(CuDtype) {}
  __device__ void close() {}
  __device__ void reopen(CuDtype) {}
};

// Tensor cores truncate as they add. So each slab is summed apart, and then added to the total in
// float, which also undoes its scale.
template <int kCols>
struct SplitSlab {
  float unscales[2];
  Fragments high, low;
  Box w;  // the rows of the high halves, and then those of the low

  // It returns in the consumer's turn, with a batch open.
  __device__ explicit SplitSlab(const Consumer &me) : w(me.weights(2 * kCols)) {
    Slab x = me.floats();
    x.normalise(unscales);
    high = x.high(), low = x.low();
    me.await_turn(low);
    open_batch();
  }

  template <bool kAdds, int N>
  __device__ void start(float (&sums)[N], const Fragments &x, int w_row) const {
    start_multiply<kAdds>(sums, x.at[0], w.at(w_row, 0));
#pragma unroll
    for (int s = 1; s < kSteps; s++) start_multiply(sums, x.at[s], w.at(w_row, s));
  }

  template <int N>
  __device__ void start_corrections(float (&sums)[N], int col) const {
    start<false>(sums, low, col), start<true>(sums, high, kCols + col);
    close_batch();
  }

  // Where there is no room for both, the main sums go on top of the corrections.
  template <int N>
  __device__ void start_main_on(float (&corrections)[N], int col) const {
#pragma unroll
    for (int i = 0; i < N; i++) corrections[i] *= 1 / kLowScale;
    pin(corrections);
    open_batch();
    start<true>(corrections, high, col);
    close_batch();
  }

  template <int N>
  __device__ void add_to(Totals<1, kCols> &totals, const float (&sums)[N], int col,
                         float weight = 1) const {
#pragma unroll
    for (int i = 0; i < N; i++)
      totals.at[0][col / 2 + i] += sums[i] * (unscales[i / 2 % 2] * weight);
  }
};

// Each width has its own order of work, in which the wait for one batch hides behind another.
template <int kCols>
struct SplitTotals : Totals<1, kCols> {
  __device__ void add(Consumer &me);
};

template <>
__device__ __forceinline__ void SplitTotals<80>::add(Consumer &me) {
  const SplitSlab<80> x(me);
  float corrections[40], sums[40];
  x.start_corrections(corrections, 0);
  x.start<false>(sums, x.high, 0), close_batch();
  me.pass_turn();
  await_batch<1>(corrections), x.add_to(*this, corrections, 0, 1 / kLowScale);
  me.load_next();
  await_batch<0>(sums), x.add_to(*this, sums, 0);
}

template <>
__device__ __forceinline__ void SplitTotals<128>::add(Consumer &me) {
  const SplitSlab<128> x(me);
  float left[32], right[32];
  x.start_corrections(left, 0), x.start_corrections(right, 64);
  await_batch<1>(left), x.start_main_on(left, 0);
  me.pass_turn();
  await_batch<1>(right), x.start_main_on(right, 64);
  await_batch<1>(left), x.add_to(*this, left, 0);
  me.load_next();
  await_batch<0>(right), x.add_to(*this, right, 64);
}

// The third panel takes the first one's registers.
template <>
__device__ __forceinline__ void SplitTotals<160>::add(Consumer &me) {
  const SplitSlab<160> x(me);
  float left[28], middle[28], right[24];
  x.start_corrections(left, 0), x.start_corrections(middle, 56);
  await_batch<1>(left), x.start_main_on(left, 0);
  await_batch<1>(middle), x.start_main_on(middle, 56);
  await_batch<1>(left), x.add_to(*this, left, 0);
  pin(at[0]);
  open_batch(), x.start_corrections(right, 112);
  me.pass_turn();
  await_batch<1>(middle), x.add_to(*this, middle, 56);
  await_batch<0>(right), x.start_main_on(right, 112);
  me.load_next();
  await_batch<0>(right), x.add_to(*this, right, 112);
}

template <bool kBFloat16, int kPanels, int kPanel>
__device__ void add_directly(Totals<kPanels, kPanel> &totals, const Fragments &x, Consumer &me) {
  const Box w = me.weights(kPanels * kPanel);
  for (auto &panel : totals.at) pin(panel);
  me.await_turn(x);
  open_batch();
#pragma unroll
  for (int i = 0; i < kPanels * kSteps; i++) {
    const int p = i % kPanels, step = i / kPanels;
    start_multiply<true, kBFloat16>(totals.at[p], x.at[step], w.at(p * kPanel, step));
  }
  close_batch();
  me.pass_turn();
  me.load_next();
  for (auto &panel : totals.at) await_batch<0>(panel);
}

template <int kPanels, int kPanel>
struct BFloat16Totals : Totals<kPanels, kPanel> {
  __device__ void add(Consumer &me) {
    add_directly<true>(*this, me.type == kCuBFloat16 ? me.bits() : me.floats().in_bfloat16(), me);
  }
};

// With no registers to sum a slab apart, a row keeps one scale until a larger peak comes.
template <int kPanels, int kPanel>
struct HalfTotals : Totals<kPanels, kPanel> {
  int exponents[2] = {kUnscaledExponent, kUnscaledExponent};

  // The factor may be too small for one float. All the warp's lanes come here together.
  __device__ void rescale(int row, int exponent) {
#pragma unroll 1
    while (__any_sync(~0U, exponents[row] != exponent)) {
      const int power = max(exponents[row] - exponent, -126);
      this->for_each_in_row(row, [&](float &total) { total *= power_of_two(power); });
      exponents[row] -= power;
    }
  }

  __device__ Fragments scaled(Slab x) {
    constexpr int kHeadroom = 3;  // makes a larger peak rare
    const int needed[] = {x.exponent(0), x.exponent(1)};
    if (__any_sync(~0U, needed[0] > exponents[0] || needed[1] > exponents[1])) {
#pragma unroll
      for (int row = 0; row < 2; row++)
        rescale(row, needed[row] > exponents[row] ? needed[row] + kHeadroom : exponents[row]);
    }
    x.scale(0, exponents[0]), x.scale(1, exponents[1]);
    return x.high();
  }

  __device__ void add(Consumer &me) {
    add_directly<false>(*this, me.type == kCuHalf ? me.bits() : scaled(me.floats()), me);
  }

  __device__ void open(CuDtype type) {
    if (type != kCuHalf) exponents[0] = exponents[1] = kLeastExponent;
  }

  __device__ void close() { rescale(0, kUnscaledExponent), rescale(1, kUnscaledExponent); }

  // The next product's x may be far smaller, so this goes as low as the totals allow.
  __device__ void reopen(CuDtype type) {
    constexpr int kHighest = 127 + 100;
    if (type == kCuHalf) return;
#pragma unroll
    for (int row = 0; row < 2; row++) {
      float peak = 0;
      this->for_each_in_row(row, [&](float total) { peak = fmaxf(peak, fabsf(total)); });
      const int room = kHighest - exponent_of(peak_among_four(peak));
      rescale(row, max(kUnscaledExponent - room, kLeastExponent));
    }
  }
};

// Each product's weights have their own scales. The finisher applies those of the last. A lane
// works out the ratios of two columns in each 64. One that underflows becomes NaN, to be mended.
template <class T>
__device__ void change_scales(T &totals, const cmx_layer &layer, int product, int left) {
  const int lane = threadIdx.x % kWarp;
  float ratios[(T::kCols + 63) / 64][2];
  bool same = true;
#pragma unroll
  for (int n = 0; 64 * n < T::kCols; n++) {
    const int col = left + 64 * n + 2 * lane;
    const auto before = scales_at<2>(layer, product, col),
               after = scales_at<2>(layer, product + 1, col);
    for (int i = 0; i < 2; i++) {
      const float ratio = before.at[i] * quick_reciprocal_of(after.at[i]);
      ratios[n][i] = ratio >= FLT_MIN ? ratio : NAN;
      same &= ratio == 1;
    }
  }
  if (__all_sync(~0U, same)) return;
  totals.close();
#pragma unroll
  for (int n = 0; n < T::kCols / 4; n++) {
    const int eighth = n / 2, i = n % 2;
    const float ratio = __shfl_sync(~0U, ratios[eighth / 8][i], eighth % 8 * 4 + lane % 4);
    totals.pair(0, eighth)[i] *= ratio, totals.pair(1, eighth)[i] *= ratio;
  }
  totals.reopen(layer.of[0].x.dtype);
}

// One lane speaks for its warp, to every block that shares the sum.
__device__ void arrive_in_all_parts(Barrier &barrier) {
  __syncwarp();
  if (threadIdx.x % kWarp < gridDim.y) barrier.arrive_in_peer(threadIdx.x % kWarp);
}

template <class T>
__device__ void hand_over(Shared &shared, T &totals, unsigned &handed, const Consumer &me) {
  constexpr int kHalves = handovers_for(T::kCols), kEighths = T::kCols / kHalves / 8;
#pragma unroll
  for (int half = 0; half < kHalves; half++, handed++) {
    shared.sums_empty.await(handed - 1);
#pragma unroll
    for (int i = 0; i < 2 * kEighths; i++) {
      const float *pair = totals.pair(i % 2, half * kEighths + i / 2);
      auto *row = reinterpret_cast<float2 *>(shared.sums(T::kCols, me.row + i % 2 * 8));
      row[i / 2 * 4 + me.quarter] = {pair[0], pair[1]};
    }
    if (gridDim.y > 1) release_to_peers();
    arrive_in_all_parts(shared.sums_full);
  }
}

template <class T>
__device__ __forceinline__ void consume_as(Shared &shared, const cmx_layer &layer,
                                           const Tiles &tiles) {
  const unsigned slabs = first_slab_of(layer, blockIdx.y + 1) - first_slab_of(layer, blockIdx.y);
  Consumer me = {shared, layer.of[0].x.dtype, slabs * tiles.count_for_block()};
  unsigned handed = 0;
  me.load(me.ring);
  tiles.for_each([&](int tile) {
    T totals;
    totals.open(me.type);
    for_each_product(layer, [&](int p, int first, int end) {
#pragma unroll 1
      for (int slab = first; slab < end; slab++, me.ring.advance()) {
        arrive_for_warp(shared.empty[me.ring.x()]);
        totals.add(me);
      }
      if (p + 1 < layer.products) change_scales(totals, layer, p, tiles.top_and_left(tile).y);
    });
    totals.close();
    hand_over(shared, totals, handed, me);
  });
  shared.sums_empty.await(handed - 1);  // the peers read this block's memory until then
}

template <template <int, int> class T>
__device__ __forceinline__ void consume_directly(Shared &shared, const cmx_layer &layer,
                                                 const Tiles &tiles) {
  switch (tiles.cols) {
    case 80: return consume_as<T<1, 80>>(shared, layer, tiles);
    case 128: return consume_as<T<1, 128>>(shared, layer, tiles);
    case 160: return consume_as<T<2, 80>>(shared, layer, tiles);
    default: return consume_as<T<2, 128>>(shared, layer, tiles);
  }
}

__device__ __forceinline__ void consume(Shared &shared, const cmx_layer &layer,
                                        const Tiles &tiles) {
  if (layer.method == kCmxInHalf) return consume_directly<HalfTotals>(shared, layer, tiles);
  if (layer.method == kCmxInBFloat16) return consume_directly<BFloat16Totals>(shared, layer, tiles);
  if (tiles.cols == 80) return consume_as<SplitTotals<80>>(shared, layer, tiles);
  if (tiles.cols == 128) return consume_as<SplitTotals<128>>(shared, layer, tiles);
  consume_as<SplitTotals<160>>(shared, layer, tiles);
}

// ---- The finisher ----

// A lane's column of packs in the sums that have been handed over.
struct SumColumn {
  const float4 *top;
  int step;
  Pack<float> scales;

  template <int P>
  __device__ void read(Pack<float> (&sums)[P], int row) const {
    const auto at = [&](int p) { return top + (row + p) * step; };
    if (gridDim.y == 1) {
#pragma unroll
      for (int p = 0; p < P; p++) sums[p] = bit_cast<Pack<float>>(*at(p));
    } else {
      for (Pack<float> &sum : sums) sum = {};
#pragma unroll 1
      for (unsigned part = 0; part < gridDim.y; part++) {
#pragma unroll
        for (int p = 0; p < P; p++) {
          const auto theirs = bit_cast<Pack<float>>(read_in_peer(part, at(p)));
          for (int i = 0; i < 4; i++) sums[p].at[i] += theirs.at[i];
        }
      }
    }
#pragma unroll
    for (int n = 0; n < 4 * P; n++) sums[n / 4].at[n % 4] *= scales.at[n % 4];
  }
};

// A lane keeps to a column of packs. The warps of all the parts take its strips in turn.
template <class Epilogue>
__device__ void finish(Shared &shared, const cmx_layer &layer, const Tiles &tiles,
                       const Epilogue &epilogue) {
  constexpr int P = Epilogue::kStripRows;
  const int thread = threadIdx.x % kGroupThreads, pack = thread % kWarp;
  const int halves = handovers_for(tiles.cols), width = tiles.cols / halves;
  const int first_row = (thread / kWarp * gridDim.y + blockIdx.y) * P,
            hop = kGroupWarps * gridDim.y * P;
  const int handovers = halves * tiles.count_for_block();
  // It finds each one's corner a turn early, so that what the epilogue reads has time to come.
  const auto foresee = [&](int n) {
    int2 corner = tiles.top_and_left(blockIdx.x + n / halves * gridDim.x);
    corner.y += n % halves * width;
    const int row = corner.x + thread,
              end = row < layer.rows ? min(corner.y + width, layer.cols) : 0;
#pragma unroll 1
    for (int col = corner.y; col < end; col += 32) epilogue.prefetch(row, col);
    return corner;
  };
  int2 next = foresee(0);
#pragma unroll 1
  for (int taken = 0; taken < handovers; taken++) {
    const int top = next.x, rows = min(kRows, layer.rows - top);
    const int col = next.y + 4 * pack, count = min(next.y + width, layer.cols) - col;
    const auto columns = epilogue.load_columns(col, count);
    const SumColumn sums = {shared.sums(tiles.cols, 0) + pack, packs_in_a_row(tiles.cols),
                            scales_at<4>(layer, layer.products - 1, col)};
    shared.sums_full.await(taken);
    if (gridDim.y > 1) acquire_from_peers();
    if (taken + 1 < handovers) next = foresee(taken + 1);
    // From a strip that is cut short, or not finite, it goes on a row at a time.
    int row = first_row;
#pragma unroll 1
    for (; row + P <= rows && count > 0; row += hop) {
      const Strip<P> strip = {top + row, col, count};
      Pack<float> loaded[P], values[P];
      epilogue.load(strip, loaded);
      sums.read(values, row);
      if (!surely_finite(values)) break;
      epilogue.run(strip, columns, loaded, values);
    }
#pragma unroll 1
    for (; row < rows && count > 0; row += row % P < P - 1 ? 1 : hop - P + 1) {
      const Strip<1> place = {top + row, col, count};
      Pack<float> loaded[1], values[1];
      epilogue.load(place, loaded);
      sums.read(values, row);
      mend(layer, place, values);
      epilogue.run(place, columns, loaded, values);
    }
    arrive_in_all_parts(shared.sums_empty);
  }
}

template <class Epilogue>
__global__ __launch_bounds__(kThreads,
                             1) void layer_by_wgmma(const __grid_constant__ Maps maps,
                                                    const __grid_constant__ cmx_layer layer,
                                                    const __grid_constant__ Tiles tiles,
                                                    const __grid_constant__ Epilogue epilogue) {
  extern __shared__ __align__(1024) char memory[];
  Shared &shared = *reinterpret_cast<Shared *>(memory);
  if (threadIdx.x == 0) {
    for (int i = 0; i < kXStages; i++)
      shared.full[i].init(1), shared.empty[i].init(2 * kGroupWarps);
    for (Barrier &turn : shared.turns) turn.init(kGroupWarps);
    shared.sums_full.init(2 * kGroupWarps * gridDim.y);
    shared.sums_empty.init(kGroupWarps * gridDim.y);
    for (int p = 0; p < layer.products; p++) prefetch_map(maps.x[p]), prefetch_map(maps.w[p]);
  }
  open_barriers();
  await_earlier_work();
  const int group = same_in_warp(threadIdx.x / kGroupThreads);
  if (group == 0) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
    if (threadIdx.x == 0) produce(shared, layer, tiles, maps);
  } else if (group == 1) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 104;");
    finish(shared, layer, tiles, epilogue);
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 192;");
    consume(shared, layer, tiles);
  }
}

cudaError_t describe(Maps &maps, const cmx_layer &layer, int tile_cols) {
  for (int p = 0; p < layer.products; p++) {
    const cmx_factors &f = layer.of[p];
    const int64_t rows = cmx_planes_of(layer.method) * cmx_round_up(layer.cols, kCmxPanel);
    const cmx_view w = cmx_view_tight(f.w.data, rows, f.w.row_bytes / 2, kCuHalf, f.x.device);
    CMX_CUDA_TRY(cmx_cuda_describe_boxes(&maps.x[p], &f.x, kRows));
    CMX_CUDA_TRY(cmx_cuda_describe_boxes(&maps.w[p], &w, tile_cols));
  }
  return cudaSuccess;
}

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_layer_by_wgmma(const cmx_cuda_target *target, const cmx_layer *layer,
                                    cmx_tiling tiling, const cmx_fused_task *task) {
  using namespace cmx;
  const Tiles tiles = {tiling.cols, int(cmx_ceil_div(layer->rows, kRows)),
                       int(cmx_ceil_div(layer->cols, tiling.cols))};
  const int count = tiles.down * tiles.across;
  const Grid grid = {min(count, cmx_clusters_at_once(target->gpu, tiling.parts)), kThreads,
                     tiling.parts, tiling.parts > 1, sizeof(Shared)};
  Maps maps = {};
  CMX_CUDA_TRY(describe(maps, *layer, tiling.cols));
  return with_epilogue(*task, [&](const auto &epilogue) {
    constexpr auto kKernel = layer_by_wgmma<std::decay_t<decltype(epilogue)>>;
    CMX_CUDA_TRY(allow_all_shared_memory<kKernel>(*target));
    return launch(*target, grid, kKernel, maps, *layer, tiles, epilogue);
  });
}
