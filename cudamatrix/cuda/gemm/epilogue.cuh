// The epilogues of a fused GEMM: what a thread does with a few packs of the products' sum.
//
// An epilogue has three parts, so that a kernel can issue its loads before the sums are ready.
// load_columns() loads what depends only on the column, load() what depends on the row too, and
// run() computes and stores.
#pragma once

#include "cudamatrix/cuda/gemm/operands.cuh"
#include "cudamatrix/cuda/kernels/common/steps.cuh"

namespace cmx {

// A pack of four columns in each of P neighbouring rows. `count` of the columns are in the result.
template <int P>
struct Strip {
  int row, col, count;

  __device__ Spot spot(int p) const { return {row + p, col, count}; }

  // For an operand whose rows are contiguous.
  template <class Stored>
  __device__ void load_as(const StepOperand<float> &from, Pack<Stored, 4> (&packs)[P]) const {
    const Stored *at = reinterpret_cast<const Stored *>(from.data) + row * from.row_step + col;
    if (from.aligned && count >= 4) {
#pragma unroll
      for (int p = 0; p < P; p++, at += from.row_step)
        packs[p] = load_pack<4>(at, 1, true, 4, Stored{});
    } else {
#pragma unroll
      for (int p = 0; p < P; p++, at += from.row_step)
        packs[p] = load_pack<4>(at, 1, false, count, Stored{});
    }
  }

  template <class Stored>
  __device__ void store_as(const StepOperand<float> &to, const Pack<Stored, 4> (&packs)[P]) const {
    using Whole = std::conditional_t<sizeof(Stored) == 2, float2, float4>;
    Stored *at = reinterpret_cast<Stored *>(to.data) + row * to.row_step + col;
    if (to.aligned && count >= 4) {
#pragma unroll
      for (int p = 0; p < P; p++, at += to.row_step)
        __stwb(reinterpret_cast<Whole *>(at), bit_cast<Whole>(packs[p]));
    } else {
#pragma unroll
      for (int p = 0; p < P; p++, at += to.row_step) store_pack(at, 1, false, count, packs[p]);
    }
  }

  // Converts all the packs at once, so that the type is tested once.
  __device__ static void widen(Pack<float> (&values)[P], const Pack<uint16_t, 4> (&bits)[P],
                               CuDtype type) {
    const auto wide = in_float(bit_cast<Pack<uint16_t, 4 * P>>(bits), type);
    memcpy(values, &wide, sizeof wide);
  }

  template <bool kConverts = true>
  __device__ void load_rows(const StepOperand<float> &from, Pack<float> (&values)[P]) const {
    if (!kConverts || from.dtype == kCuFloat) return load_as(from, values);
    Pack<uint16_t, 4> bits[P];
    load_as(from, bits);
    widen(values, bits, from.dtype);
  }

  // For an operand that may be absent, or have any stride along its rows.
  __device__ void load(const StepOperand<float> &from, Pack<float> (&values)[P]) const {
    if (from.dtype == kCuFloat) {
#pragma unroll
      for (int p = 0; p < P; p++) values[p] = from.load(spot(p));
      return;
    }
    const Operand<uint16_t, 4> stored = from.as<uint16_t>();
    Pack<uint16_t, 4> bits[P];
#pragma unroll
    for (int p = 0; p < P; p++) bits[p] = stored.load(spot(p));
    widen(values, bits, from.dtype);
  }

  template <bool kConverts = true>
  __device__ void store(const StepOperand<float> &to, const Pack<float> (&values)[P]) const {
    if (!kConverts || to.dtype == kCuFloat) return store_as(to, values);
    const auto stored = narrowed(bit_cast<Pack<float, 4 * P>>(values), to.dtype);
    Pack<uint16_t, 4> bits[P];
    memcpy(bits, &stored, sizeof bits);
    store_as(to, bits);
  }
};

// Adds up partial sums, in a fixed order.
__device__ inline Pack<float> sum_of(const Pack<float> *first, int count, int stride) {
  Pack<float> sum = *first;
#pragma unroll 4
  for (int n = 1; n < count; n++) {
    const Pack<float> next = first[n * stride];
    for (int i = 0; i < 4; i++) sum.at[i] += next.at[i];
  }
  return sum;
}

// ---- Any steps, through their interpreter ----

struct GeneralEpilogue {
  static constexpr bool kLean = false;
  static constexpr int kStripRows = 2;
  Steps<float> steps;
  StepOperand<float> sum;
  float alpha, beta;
  bool stores_sum;

  explicit GeneralEpilogue(const cmx_fused_task &task)
      : steps(task, true),
        sum(*cmx_fused_sum(&task)),
        alpha(float(task.alpha)),
        beta(float(task.beta)),
        stores_sum(task.stores_sum) {}

  struct Columns {};

  __device__ Columns load_columns(int, int) const { return {}; }
  __device__ void prefetch_columns(int) const {}
  __device__ void prefetch(int, int) const {}

  template <int P>
  __device__ void load(const Strip<P> &strip, Pack<float> (&old)[P]) const {
    if (beta != 0) return strip.load_rows(sum, old);
    for (Pack<float> &pack : old) pack = {};
  }

  template <int P>
  __device__ void run(const Strip<P> &strip, Columns, const Pack<float> (&old)[P],
                      Pack<float> (&values)[P]) const {
#pragma unroll
    for (int n = 0; n < 4 * P; n++) {
      float &x = values[n / 4].at[n % 4];
      x = alpha * x + beta * old[n / 4].at[n % 4];
    }
    if (stores_sum) strip.store(sum, values);
    steps.run(strip, values);
  }
};

// ---- The epilogue of most networks' layers ----

// Any of these, in this order: a bias, an activation, a batch norm's scale and offset, and a
// residual, which may instead come before the activation. Its loads need not wait for each other.
//
// A short kernel takes a third longer if it holds code that it never runs. So the lean form, which
// is all that a TDNN needs, is compiled without 16-bit operands, smooth activations or convolution.
template <bool kIsLean>
struct BiasActivationEpilogue {
  static constexpr bool kLean = kIsLean;
  static constexpr int kStripRows = 4;
  StepOperand<float> bias = {}, scale = {}, offset = {}, residual = {};  // absent vectors read as 1
  float alpha, bias_weight = 0, floor = -INFINITY, scale_weight = 1, offset_weight = 0,
               residual_weight = 0;
  cmx_map activation = kCmxMapFloor;
  bool goes_past_bias = false;       // to any of the floor, the scale and the offset
  bool is_gated = false;             // the residual multiplies the result instead, as in SwiGLU
  bool adds_residual_early = false;  // along with the bias
  StepOperand<float> out;

  // Takes on the task, and returns true, if it is of this form. Unless beta is 0, the old result is
  // the residual.
  bool take(const cmx_fused_task &task) {
    const cmx_view &sum = *cmx_fused_sum(&task);
    const bool is_float = sum.dtype == kCuFloat && cmx_fused_a_and_b(&task, 0)->dtype == kCuFloat;
    if (kLean && (!is_float || task.taps.count > 0)) return false;
    alpha = float(task.alpha);
    out = StepOperand<float>(sum);
    if (task.beta != 0) residual = out, residual_weight = float(task.beta);
    if (task.steps == 0) return true;
    return !task.stores_sum && take(Steps<float>(task, true));
  }

  bool take(const Steps<float> &steps) {
    const Step<float> *next = steps.at, *end = steps.at + steps.count;
    const auto step = [&](cmx_map formula, bool of_row) {
      const bool is_unary = cmx_arity_of(formula).inputs == 1;
      const bool found =
          next < end && next->formula == formula && next->loaded == (is_unary ? 0 : 2) &&
          (next + 1 == end) == (next->out.data != nullptr) &&
          (of_row ? next->in[1].row_step == 0 : is_unary || next->in[1].col_step == 1);
      return found ? next++ : nullptr;
    };
    // Each of these takes a step that adds something to a multiple of the result so far.
    const auto add_row = [&](StepOperand<float> &row, float &weight, auto multiply) {
      const auto *s = weight == 0 ? step(kCmxMapCombine, true) : nullptr;
      if (s != nullptr) multiply(s->alpha), row = s->in[1], weight = s->beta;
    };
    const auto add_residual = [&](auto multiply) {
      const auto *s = residual.data == nullptr ? step(kCmxMapCombine, false) : nullptr;
      if (s != nullptr) multiply(s->alpha), residual = s->in[1], residual_weight = s->beta;
    };
    const auto multiply_early = [&](float by) {
      alpha *= by, bias_weight *= by, residual_weight *= by;
    };
    add_row(bias, bias_weight, multiply_early);
    if (next < end && next->in[1].row_step != 0) add_residual(multiply_early);
    add_row(bias, bias_weight, multiply_early);
    adds_residual_early = residual.data != nullptr && next != end;

    for (const cmx_map smooth : {kCmxMapGelu, kCmxMapSilu}) {
      if (!kLean && activation == kCmxMapFloor && step(smooth, false)) activation = smooth;
    }
    const Step<float> *after_activation = next;
    const auto multiply_late = [&](float by) { scale_weight *= by, offset_weight *= by; };
    if (const auto *s = step(kCmxMapFloor, false)) floor = s->alpha;
    if (const auto *s = step(kCmxMapMultiply, true)) scale = s->in[1];
    add_row(offset, offset_weight, multiply_late);
    goes_past_bias = next != after_activation;
    add_residual(multiply_late);
    goes_past_bias |= scale_weight != 1;
    if (const auto *s = !kLean && residual.data == nullptr ? step(kCmxMapMultiply, false) : nullptr)
      residual = s->in[1], is_gated = true;
    out = end[-1].out;
    return next == end && !(kLean && adds_residual_early);
  }

  template <int N>
  struct ColumnsOf {
    Pack<float, N> bias, scale, offset;
  };
  using Columns = ColumnsOf<4>;

  __device__ Columns load_columns(int col, int count) const {
    const auto load = [&](const StepOperand<float> &from, float weight) {
      Pack<float> pack[] = {pack_of<float, 4>(1)};
      if (!kLean && from.aligned && count >= 4) {
        Strip<1>{0, col, 4}.load_rows(from, pack);
      } else if (kLean || from.data != nullptr) {
#pragma unroll
        for (int i = 0; i < 4; i++) {
          if (from.data != nullptr && i < count)
            pack[0].at[i] =
                float_at(from.data, (col + i) * from.col_step, kLean ? kCuFloat : from.dtype);
        }
      }
      for (float &x : pack[0].at) x *= weight;
      return pack[0];
    };
    return {load(bias, bias_weight), load(scale, scale_weight), load(offset, offset_weight)};
  }

  __device__ static void prefetch(const StepOperand<float> &from, int64_t element) {
    if (from.data == nullptr) return;
    prefetch_to_l2(reinterpret_cast<char *>(from.data) +
                   element * (kLean || from.dtype == kCuFloat ? 4 : 2));
  }

  // These bring the cache line that has an element to the L2 cache.
  __device__ void prefetch_columns(int col) const { prefetch(bias, col * bias.col_step); }
  __device__ void prefetch(int row, int col) const {
    prefetch(residual, row * residual.row_step + col);
  }

  template <int P>
  __device__ void load(const Strip<P> &strip, Pack<float> (&residuals)[P]) const {
    if (residual.data != nullptr) strip.template load_rows<!kLean>(residual, residuals);
  }

  template <int P>
  __device__ void run(const Strip<P> &strip, const Columns &columns,
                      const Pack<float> (&residuals)[P], Pack<float> (&values)[P]) const {
    apply(columns, values, [&](Pack<float>(&to)[P]) { memcpy(to, residuals, sizeof to); });
    strip.template store<!kLean>(out, values);
  }

  // Turns the sums of P rows and N columns into results. Only if there are residuals does it call
  // `fetch` to get them.
  template <int P, int N, class Fetch>
  __device__ void apply(const ColumnsOf<N> &columns, Pack<float, N> (&values)[P],
                        Fetch fetch) const {
    const auto update = [&](auto formula) {
#pragma unroll
      for (int n = 0; n < N * P; n++)
        values[n / N].at[n % N] = formula(values[n / N].at[n % N], n / N, n % N);
    };
    update([&](float x, int, int i) { return fmaf(alpha, x, columns.bias.at[i]); });
    const auto combine = [&](auto formula) {
      Pack<float, N> residuals[P];
      fetch(residuals);
      update([&](float x, int p, int i) { return formula(x, residuals[p].at[i]); });
    };
    const auto add_residual = [&](float x, float r) { return fmaf(residual_weight, r, x); };
    const bool is_early = !kLean && adds_residual_early;
    if (is_early) combine(add_residual);
    if (!kLean && activation == kCmxMapGelu)
      update([](float x, int, int) { return activated<kCmxMapGelu>(x); });
    if (!kLean && activation == kCmxMapSilu)
      update([](float x, int, int) { return activated<kCmxMapSilu>(x); });
    if (goes_past_bias) {
      update([&](float x, int, int i) {
        return fmaf(floored(x), columns.scale.at[i], columns.offset.at[i]);
      });
    }
    if (!kLean && is_gated) {
      combine([](float x, float r) { return x * r; });
    } else if (residual.data != nullptr && !is_early) {
      combine(add_residual);
    }
  }

  // NaN propagates.
  __device__ float floored(float x) const {
#if __CUDA_ARCH__ >= 800
    asm volatile("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(floor));
    return x;
#else
    return larger(x, floor);
#endif
  }

  template <cmx_map kFormula>
  __device__ static float activated(float x) {
    evaluate<kFormula>(&x, &x, 0.F, 0.F);
    return x;
  }
};

// Calls `body` with the quickest epilogue that can do the task.
template <bool kMayBeLean = true, class Body>
cudaError_t with_epilogue(const cmx_fused_task &task, Body body) {
  if constexpr (kMayBeLean) {
    if (BiasActivationEpilogue<true> lean; lean.take(task)) return body(lean);
  }
  BiasActivationEpilogue<false> usual;
  return usual.take(task) ? body(usual) : body(GeneralEpilogue(task));
}

}  // namespace cmx
