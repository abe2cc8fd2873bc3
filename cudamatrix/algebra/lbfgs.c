// L-BFGS with a line search by bisection. It always minimises: to maximise, it negates the values
// and gradients that it is given.
#include "cudamatrix/algebra/algebra.h"

enum { kMaxHistory = 1024, kMaxLengths = 64 };

// The rows of private_vectors. They are followed by the history: pairs of a step and its change in
// gradient.
enum { kProposed, kBest, kBase, kGradient, kDirection, kInverseHessian, kHistory };

typedef struct {
  CuLbfgsOptions options;
  bool has_base, has_hessian;
  double first_value;
  double value, slope;     // at the base point; the slope is along the unit direction
  double step, low, high;  // the line search's current step and bracket
  double flat_step;        // the shortest step that met the curvature condition
  bool keeps_step;         // whether the next line search starts with `step`
  int trials;
  int64_t pairs, measured;  // the steps since the last restart, and in total
  double scale;             // of the inverse Hessian, unless one was given
  double lengths[kMaxLengths];
  double curvatures[];  // step . change for each pair, and then as many for scratch
} state;

static state *state_of(const CuLbfgs *s) { return s->private_state.data; }
static CuVector row(const CuLbfgs *s, int64_t r) { return CuMatrix_Row(s->private_vectors, r); }
static int64_t slot_of(const CuLbfgs *s, int64_t i) { return i % state_of(s)->options.history; }
static CuVector step_at(const CuLbfgs *s, int64_t i) {
  return row(s, kHistory + 2 * slot_of(s, i));
}
static CuVector change_at(const CuLbfgs *s, int64_t i) {
  return row(s, kHistory + 2 * slot_of(s, i) + 1);
}

// ---- Directions ----

static CuStatus scale_first_step(const CuLbfgs *s) {
  state *t = state_of(s);
  double norm = 0;
  CMX_TRY(CuVector_Norm(row(s, kGradient), 2, &norm));
  t->scale = norm == 0                          ? 1
             : t->options.first_step_length > 0 ? t->options.first_step_length / norm
             : t->options.first_step_impr > 0   ? t->options.first_step_impr / norm / norm
                                                : t->options.first_step_learning_rate;
  return kCuOk;
}

// The two-loop recursion, which multiplies the direction by the inverse Hessian.
static CuStatus apply_inverse_hessian(const CuLbfgs *s) {
  state *t = state_of(s);
  const CuVector direction = row(s, kDirection);
  const int64_t oldest = cmx_max(0, t->pairs - t->options.history);
  double *parts = t->curvatures + t->options.history, dot = 0;
  for (int64_t i = t->pairs - 1; i >= oldest; i--) {
    CMX_TRY(CuVector_VecVec(step_at(s, i), direction, &dot));
    parts[slot_of(s, i)] = dot / t->curvatures[slot_of(s, i)];
    CMX_TRY(CuVector_AddVec(direction, -parts[slot_of(s, i)], change_at(s, i), 1));
  }
  CMX_TRY(t->has_hessian ? CuVector_MulElements(direction, row(s, kInverseHessian))
                         : CuVector_Scale(direction, t->scale));
  for (int64_t i = oldest; i < t->pairs; i++) {
    CMX_TRY(CuVector_VecVec(change_at(s, i), direction, &dot));
    CMX_TRY(CuVector_AddVec(direction, parts[slot_of(s, i)] - dot / t->curvatures[slot_of(s, i)],
                            step_at(s, i), 1));
  }
  return kCuOk;
}

// Directions have unit length, so that no slope overflows or underflows the vectors' type.
static CuStatus normalise_direction(const CuLbfgs *s, double *length) {
  double norm = 0;
  CMX_TRY(CuVector_Norm(row(s, kDirection), 2, &norm));
  *length *= norm;
  if (norm > 0) CMX_TRY(CuVector_Scale(row(s, kDirection), 1 / norm));
  return CuVector_VecVec(row(s, kGradient), row(s, kDirection), &state_of(s)->slope);
}

static CuStatus choose_steepest_descent(const CuLbfgs *s, double *length) {
  *length = 1;
  CMX_TRY(CuVector_AddVec(row(s, kDirection), -1, row(s, kGradient), 0));
  return normalise_direction(s, length);
}

static CuStatus choose_direction(const CuLbfgs *s, double *length) {
  state *t = state_of(s);
  CMX_TRY(choose_steepest_descent(s, length));
  CMX_TRY(apply_inverse_hessian(s));
  CMX_TRY(normalise_direction(s, length));
  if (t->slope < 0 && isnormal(*length)) return kCuOk;
  t->pairs = 0;
  CMX_TRY(choose_steepest_descent(s, length));
  *length = fmin(fmax(*length * t->scale, FLT_MIN), FLT_MAX);
  return kCuOk;
}

static CuStatus propose(const CuLbfgs *s) {
  CMX_TRY(CuVector_CopyFromVec(s->proposed, row(s, kBase)));
  return CuVector_AddVec(s->proposed, state_of(s)->step, row(s, kDirection), 1);
}

// Starts a line search from the proposed point.
static CuStatus move_base(const CuLbfgs *s, double value, CuVector gradient) {
  state *t = state_of(s);
  CMX_TRY(CuVector_CopyFromVec(row(s, kBase), s->proposed));
  CMX_TRY(CuVector_CopyFromVec(row(s, kGradient), gradient));
  if (t->scale == 0) CMX_TRY(scale_first_step(s));
  double length = 0;
  CMX_TRY(choose_direction(s, &length));
  if (!t->keeps_step) t->step = length;
  t->has_base = true, t->keeps_step = false, t->value = value;
  t->low = 0, t->high = t->flat_step = INFINITY, t->trials = 0;
  return propose(s);
}

// ---- Steps ----

static void note_step_length(CuLbfgs *s, double length) {
  state *t = state_of(s);
  double sum = 0;
  t->lengths[t->measured++ % t->options.avg_step_length] = length;
  const int64_t count = cmx_min(t->measured, t->options.avg_step_length);
  for (int64_t i = 0; i < count; i++) sum += t->lengths[i];
  s->recent_step_length = length > 0 ? sum / (double)count : 0;
}

// Rounding can give a step no positive curvature, which would corrupt later directions. In that
// case the history is cleared.
static CuStatus accept(CuLbfgs *s, double value, CuVector gradient) {
  state *t = state_of(s);
  const CuVector step = step_at(s, t->pairs), change = change_at(s, t->pairs);
  double length = 0, curvature = 0, norm = 0;
  CMX_TRY(CuVector_CopyFromVec(step, s->proposed));
  CMX_TRY(CuVector_AddVec(step, -1, row(s, kBase), 1));
  CMX_TRY(CuVector_Norm(step, 2, &length));
  note_step_length(s, length);
  CMX_TRY(CuVector_CopyFromVec(change, gradient));
  CMX_TRY(CuVector_AddVec(change, -1, row(s, kGradient), 1));
  CMX_TRY(CuVector_VecVec(step, change, &curvature));
  CMX_TRY(CuVector_Norm(change, 2, &norm));
  t->curvatures[slot_of(s, t->pairs)] = curvature;
  t->pairs = curvature > 0 && isfinite(curvature) ? t->pairs + 1 : 0;
  if (t->pairs > 0) t->scale = curvature / norm / norm;
  return move_base(s, value, gradient);
}

// Restarts from the best point, with no history. A restart is not a step, so it records no step
// length, which a caller could mistake for convergence.
static CuStatus restart(CuLbfgs *s) {
  state *t = state_of(s);
  t->has_base = false, t->pairs = 0, t->keeps_step = isnormal(t->step);
  return CuVector_CopyFromVec(s->proposed, s->best);
}

// Called when no step along the gradient lowers the value. At a minimum the cause is rounding: the
// slope flattens within a step that is too short to matter.
static CuStatus stop(CuLbfgs *s) {
  const state *t = state_of(s);
  double norm = 0;
  CMX_TRY(restart(s));
  CMX_TRY(CuVector_Norm(s->best, 2, &norm));
  const double gain = t->flat_step * -t->slope,
               values = fabs(t->value) + (t->first_value - t->value);
  if (!(t->flat_step <= 1e-3 * norm || gain <= 1e-5 * values))
    return cmx_fail(kCuErrorNoConvergence,
                    "no step along the gradient improves the value, though the slope is %g; the "
                    "gradient may be wrong, or the best point out of bounds",
                    fabs(t->slope));
  note_step_length(s, 0);
  return kCuOk;
}

// Searches for a step that meets the two Wolfe conditions.
static CuStatus search_line(CuLbfgs *s, double value, CuVector gradient) {
  state *t = state_of(s);
  double slope = -INFINITY;
  if (isfinite(value)) CMX_TRY(CuVector_VecVec(gradient, row(s, kDirection), &slope));
  const bool falls_enough = value <= t->value + t->options.c1 * t->step * t->slope,
             flattens = slope >= t->options.c2 * t->slope;
  if (falls_enough && flattens) return accept(s, value, gradient);
  if (flattens) t->flat_step = fmin(t->flat_step, t->step);
  // If the change in value is within its rounding error, the slope is the better guide.
  const bool is_short =
      falls_enough || (!flattens && fabs(value - t->value) <= 1e-6 * fabs(t->value));
  *(is_short ? &t->low : &t->high) = t->step;
  const bool has_improved = (t->options.maximize ? -s->best_value : s->best_value) < t->value,
             is_stuck = t->high - t->low <= 1e-9 * t->low || !isnormal(t->step);
  if (has_improved && (++t->trials > t->options.max_line_search_iters || is_stuck))
    return restart(s);
  if (is_stuck) return t->pairs > 0 ? restart(s) : stop(s);
  t->step = isinf(t->high) ? t->step * t->options.d
            : t->low == 0  ? t->step / t->options.d
                           : (t->low + t->high) / 2;
  return propose(s);
}

static CuStatus take_hessian(const CuLbfgs *s, CuVector diagonal, double sign) {
  double extreme = 0;
  CMX_TRY(sign > 0 ? CuVector_Min(diagonal, &extreme) : CuVector_Max(diagonal, &extreme));
  if (!(sign * extreme > 0))
    return cmx_fail(kCuErrorArgument, "the diagonal must be %s",
                    sign > 0 ? "positive" : "negative");
  CMX_TRY(CuVector_AddVec(row(s, kInverseHessian), sign, diagonal, 0));
  state_of(s)->has_hessian = true;
  return CuVector_InvertElements(row(s, kInverseHessian));
}

static CuStatus take_value(CuLbfgs *s, double value, CuVector given, const CuVector *diagonal) {
  const double sign = state_of(s)->options.maximize ? -1 : 1;
  const CuVector gradient = cmx_vector_copy_of(given);
  const bool inside = isfinite(value);
  CMX_TRY(cmx_composite_status());
  if (!inside && !state_of(s)->has_base)
    return cmx_fail(kCuErrorNotFinite, "the value at the start is not finite");
  if (!inside) return search_line(s, INFINITY, gradient);
  CMX_TRY(cmx_check_finite(cmx_as_row(gradient), "the gradient"));
  if (diagonal != NULL) CMX_TRY(take_hessian(s, *diagonal, sign));
  CMX_TRY(CuVector_Scale(gradient, sign));
  if (isinf(s->best_value)) state_of(s)->first_value = sign * value;
  if (sign * value < sign * s->best_value) {
    CMX_TRY(CuVector_CopyFromVec(s->best, s->proposed));
    s->best_value = value;
  }
  return state_of(s)->has_base ? search_line(s, sign * value, gradient)
                               : move_base(s, sign * value, gradient);
}

static CuStatus do_step(CuLbfgs *s, double value, CuVector gradient, const CuVector *diagonal) {
  const cmx_view kept = VEC(s->private_state);
  CMX_TRY(cmx_check_operand(&kept));
  if (kept.data == NULL) return cmx_fail(kCuErrorArgument, "the search has not been started");
  CMX_TRY(cmx_prepare_host_access());
  return CMX_DEFERRED(gradient.device, take_value(s, value, gradient, diagonal));
}

CuStatus CuLbfgs_DoStep(CuLbfgs *search, double value, CuVector gradient) {
  CMX_TRY(cmx_report(__func__, cmx_require_pointer(search, "search")));
  return CMX_COMPOSE(do_step(search, value, gradient, NULL), IN(VEC(gradient), "n"),
                     OUT(VEC(search->proposed), "n"));
}

CuStatus CuLbfgs_DoStepWithHessian(CuLbfgs *search, double value, CuVector gradient,
                                   CuVector diagonal) {
  CMX_TRY(cmx_report(__func__, cmx_require_pointer(search, "search")));
  return CMX_COMPOSE(do_step(search, value, gradient, &diagonal), IN(VEC(gradient), "n"),
                     IN(VEC(diagonal), "n"), OUT(VEC(search->proposed), "n"));
}

// ---- Lifetime ----

static CuStatus resolve_options(CuLbfgsOptions *o) {
#define DEFAULT(field, value) o->field = o->field != 0 ? o->field : (value)
  DEFAULT(history, 10), DEFAULT(max_line_search_iters, 50), DEFAULT(avg_step_length, 4);
  DEFAULT(first_step_learning_rate, 1), DEFAULT(c1, 1e-4), DEFAULT(c2, 0.9), DEFAULT(d, 2);
#undef DEFAULT
  const char *rule =
      o->history < 0 || o->history > kMaxHistory ? "history must be from 1 to 1024"
      : o->avg_step_length < 0 || o->avg_step_length > kMaxLengths
          ? "avg_step_length must be from 1 to 64"
      : o->max_line_search_iters < 0 ? "max_line_search_iters must be positive"
      : !(o->first_step_learning_rate > 0 && o->first_step_length >= 0 && o->first_step_impr >= 0)
          ? "the first step's options must be positive"
      : !(0 < o->c1 && o->c1 < o->c2 && o->c2 < 1) ? "0 < c1 < c2 < 1 must hold"
      : !(o->d > 1)                                ? "d must be above 1"
                                                   : NULL;
  return rule == NULL ? kCuOk : cmx_fail(kCuErrorArgument, "%s", rule);
}

static CuStatus fill(CuLbfgs *s, CuVector start, CuLbfgsOptions options) {
  CMX_TRY(cmx_prepare_host_access());
  CMX_TRY(resolve_options(&options));
  const int64_t bytes = (int64_t)(sizeof(state) + 2 * sizeof(double) * (size_t)options.history);
  CMX_TRY(CuVector_InitOn(&s->private_state, bytes, kCuInt8, kCuHost, kCuUndefined));
  CMX_TRY(CuMatrix_InitOn(&s->private_vectors, kHistory + 2 * (int64_t)options.history, start.dim,
                          start.dtype, start.device, kCuUndefined));
  *state_of(s) = (state){options, .has_base = false};
  s->proposed = row(s, kProposed), s->best = row(s, kBest);
  s->best_value = options.maximize ? -INFINITY : INFINITY;
  s->recent_step_length = INFINITY;
  CMX_TRY(CuVector_CopyFromVec(s->proposed, start));
  return CuVector_CopyFromVec(s->best, start);
}

static CuStatus release(CuLbfgs *s) {
  CMX_TRY(cmx_require_pointer(s, "search"));
  CMX_TRY(CuVector_Free(&s->private_state));
  const CuStatus status = CuMatrix_Free(&s->private_vectors);
  *s = (CuLbfgs){0};
  return status;
}

static CuStatus create(CuLbfgs *s, CuVector start, const CuLbfgsOptions *options) {
  const CuStatus status = fill(s, start, options != NULL ? *options : (CuLbfgsOptions){0});
  if (status != kCuOk) release(s);
  return status;
}

CuStatus CuLbfgs_Init(CuLbfgs *search, CuVector start, const CuLbfgsOptions *options) {
  CMX_TRY(cmx_report(__func__, cmx_require_pointer(search, "search")));
  *search = (CuLbfgs){0};
  return CMX_COMPOSE(create(search, start, options), IN(VEC(start), "n"));
}

CuStatus CuLbfgs_Free(CuLbfgs *search) { return CMX_COMPOSE(release(search), kCmxNoArguments); }
