#include "speed-tests/layer-suite.h"

#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "tools/program.h"

static const layer_suite *suite;
static double seconds = 0.05;
static machine machines[2];
static int machine_count;

CuMatrix layer_matrix(int64_t rows, int64_t cols, CuDtype t) {
  CuMatrix m;
  CuMatrix_InitOn(&m, rows, cols, t, CuDevice_Selected(), kCuStrideEqualNumCols);
  CuMatrix_SetRandn(m);
  return m;
}

// ---- One implementation ----

typedef struct {
  const layer_job *job;
  void *state;  // the peer's, if it is the one that runs
} performer;

static void perform(void *context, int64_t index) {
  (void)index;
  const performer *p = context;
  p->state != NULL ? suite->cudnn->run(p->job, p->state) : suite->run(p->job);
}

// Of a few rows from the first to the last.
static double error_beside_definition(const layer_job *job) {
  enum { kChecked = 5 };
  CuMatrix in[CMX_COUNT(job->in)], out = copy_in_doubles(job->out), wanted;
  const CuMatrix got =
      CuMatrix_EveryNthRow(out, out.rows > kChecked ? (out.rows - 1) / (kChecked - 1) : 1);
  CuDifference difference;
  for (int i = 0; i < CMX_COUNT(in); i++) in[i] = copy_in_doubles(job->in[i]);
  CuMatrix_InitOn(&wanted, got.rows, got.cols, kCuDouble, kCuHost, kCuUndefined);
  for (int64_t r = 0; r < got.rows; r++)
    suite->define(row_in(wanted, r), r * (got.stride / out.stride), job, in);
  CuMatrix_Difference(got, wanted, &difference);
  for (int i = 0; i < CMX_COUNT(in); i++) CuMatrix_Free(&in[i]);
  CuMatrix_Free(&out), CuMatrix_Free(&wanted);
  return difference.frobenius;
}

static double allowed_error(CuDtype t) { return t == kCuFloat ? 2e-5 : t == kCuHalf ? 2e-3 : 2e-2; }

static void measure_one(result *row, performer p) {
  CuMatrix_Set(p.job->out, NAN);
  perform(&p, 0);
  row->error = error_beside_definition(p.job);
  if (!(row->error <= allowed_error(p.job->out.dtype)))
    program_fail("%s is wrong, by %g", row->implementation, row->error);
  row->time = time_work(&(timed_work){perform, &p, .samples = 0}, seconds);
  csv_add(row);
}

// It is the oracle for the whole of our result, too.
static void measure_peer(result *row, const layer_job *job) {
  void *state =
      suite->cudnn != NULL && job->out.device != kCuHost ? suite->cudnn->prepare(job) : NULL;
  if (state == NULL) {
    row->on = NULL;
    return;
  }
  CuMatrix ours = layer_matrix(job->out.rows, job->out.cols, job->out.dtype);
  CuDifference difference;
  CuMatrix_CopyFromMat(ours, job->out, kCuNoTrans);
  measure_one(row, (performer){job, state});
  CuMatrix_Difference(ours, job->out, &difference);
  if (!(difference.frobenius <= allowed_error(ours.dtype)))
    program_fail("cuDNN differs by %g", difference.frobenius);
  CuMatrix_Free(&ours);
  suite->cudnn->release(state);
}

// ---- One problem ----

static double bytes_of(CuMatrix m) { return (double)(m.rows * m.cols * CuDtype_Size(m.dtype)); }

static void measure_problem(layer_job job, const case_type *type, bool is_first) {
  const char *const variants[] = {job.variant, NULL};
  operation op = {suite->operation, kProduct, .form = "#split", .variants = variants};
  result rows[2][CMX_COUNT(machines)] = {0};
  for (int i = 0; i < machine_count; i++) {
    CuDevice_SelectForThread(machines[i].device);
    suite->create(&job, type->in);
    const int64_t *s = job.sizes;
    const problem p = {&op,
                       type,
                       {s[0], s[1], s[2]},
                       .bytes = bytes_of(job.out) + bytes_of(job.in[0]) + bytes_of(job.in[1]) +
                                bytes_of(job.in[2])};
    op.flops = job.flops / (double)s[0] / (double)s[1] / (double)s[2];
    rows[0][i] = rows[1][i] = (result){p, "tight", "cumatrix", .on = &machines[i]};
    rows[1][i].implementation = "cuDNN";
    measure_one(&rows[0][i], (performer){&job, NULL});
    measure_peer(&rows[1][i], &job);
    CuMatrix_Free(&job.out), CuWeights_Free(&job.weights);
    for (int k = 0; k < CMX_COUNT(job.in); k++) CuMatrix_Free(&job.in[k]);
  }
  if (is_first) table_begin(machines, machine_count, &rows[0][0].p);
  table_add(rows[0], rows[0], machine_count);
  if (rows[1][machine_count - 1].on != NULL) table_add(rows[1], rows[0], machine_count);
}

static const char *read_sizes(layer_job *job, const char *text) {
  for (int i = 0; i < suite->size_count; i++) {
    char *end = NULL;
    job->sizes[i] = strtoll(text, &end, 10);
    const bool ends_well = i + 1 < suite->size_count ? *end == 'x' : *end == ',' || *end == '\0';
    if (job->sizes[i] < 1 || job->sizes[i] > 1 << 24 || !ends_well)
      program_fail("each of --sizes must be %d numbers from 1 to 2^24, joined by x",
                   suite->size_count);
    text = end + (*end != '\0');
  }
  return text;
}

static void measure_type(const char *name, const char *sizes) {
  const case_type *type = kCaseTypes;
  while (type < kCaseTypes + kFloatingCaseTypes &&
         (strcmp(type->name, name) != 0 || type->in == kCuDouble))
    type++;
  if (type == kCaseTypes + kFloatingCaseTypes)
    program_fail("--types: '%s' is not float, half or bfloat16", name);
  for (const char *at = sizes; *at != '\0';) {
    layer_job job = {0};
    const bool is_first = at == sizes;
    at = read_sizes(&job, at);
    measure_problem(job, type, is_first);
  }
}

int layer_suite_main(const layer_suite *chosen, int argc, char **argv) {
  const char *types = "float,half", *sizes = chosen->sizes;
  suite = chosen;
  CuOptions *options = program_start((program_info){suite->name, suite->usage, .use_gpu = NULL});
  CuOptions_RegisterString(options, "sizes", &sizes, "The problems, with commas between");
  CuOptions_RegisterString(options, "types", &types, "Any of float, half and bfloat16");
  machine_count = table_parse_and_start(machines, options, argc, argv, &seconds);
  char *list = strdup(types);
  for (char *rest = list; rest != NULL;) measure_type(strsep(&rest, ","), sizes);
  free(list);
  csv_close();
  return program_finish(true);
}
