// Fails each allocation in turn, on the host and the GPU. Every call must give kCuErrorOutOfMemory
// or else the right result, leak nothing, and on failure leave its operands as they were.
#include "tests/runtime/starvation.h"

#include <errno.h>
#include <stdlib.h>

#include "config.h"
#include "tests/cases/cases.h"
#include "tests/exact-programs.h"
#include "tests/files/support.h"

#ifdef CMX_HAVE_JANSSON
#include <jansson.h>
#endif

// ---- The allocator ----

enum { kMaxBlocks = 4096 };

static _Thread_local struct {
  bool on;
  int failures;              // how many fail in a row
  int until_failure;         // negative once it has come
  void *blocks[kMaxBlocks];  // allocated while tracking was on, and not yet freed
  int block_count;
} famine;

static bool fails(void) {
  if (!famine.on) return false;
  const int left = famine.until_failure--;
  if (left > 0 || left <= -famine.failures) return false;
  errno = ENOMEM;
  return true;
}

static void *noted(void *block) {
  if (famine.on && block != NULL && famine.block_count < kMaxBlocks)
    famine.blocks[famine.block_count++] = block;
  return block;
}

static void forget(uintptr_t block) {
  for (int i = 0; i < famine.block_count; i++) {
    if ((uintptr_t)famine.blocks[i] == block)
      famine.blocks[i--] = famine.blocks[--famine.block_count];
  }
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
#define WRAP(type, name, parameters, arguments) \
  type __real_##name parameters;                \
  type __wrap_##name parameters { return fails() ? NULL : noted(__real_##name arguments); }
WRAP(void *, malloc, (size_t size), (size))
WRAP(void *, calloc, (size_t count, size_t size), (count, size))
WRAP(char *, strdup, (const char *text), (text))
WRAP(char *, strndup, (const char *text, size_t size), (text, size))

int __real_posix_memalign(void **block, size_t alignment, size_t size);
int __wrap_posix_memalign(void **block, size_t alignment, size_t size) {
  const int error = fails() ? ENOMEM : __real_posix_memalign(block, alignment, size);
  if (error == 0) noted(*block);
  return error;
}

void *__real_realloc(void *block, size_t size);
void *__wrap_realloc(void *block, size_t size) {
  if (fails()) return NULL;
  forget((uintptr_t)block);
  return noted(__real_realloc(block, size));
}

void __real_free(void *block);
void __wrap_free(void *block) {
  forget((uintptr_t)block);
  __real_free(block);
}

#ifdef CMX_HAVE_CUDA
enum { kCudaErrorMemoryAllocation = 2 };

int __real_cudaMallocFromPoolAsync(void **block, size_t size, void *pool, void *stream);
int __wrap_cudaMallocFromPoolAsync(void **block, size_t size, void *pool, void *stream) {
  const int error = fails() ? kCudaErrorMemoryAllocation
                            : __real_cudaMallocFromPoolAsync(block, size, pool, stream);
  if (error == 0) noted(*block);
  return error;
}

int __real_cudaFreeAsync(void *block, void *stream);
int __wrap_cudaFreeAsync(void *block, void *stream) {
  forget((uintptr_t)block);
  return __real_cudaFreeAsync(block, stream);
}
#endif
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

void *tracked_malloc(size_t size) { return noted(__real_malloc(size)); }

void begin_famine(void) { famine.on = true; }

CuStatus end_famine(CuStatus status) {
  famine.on = false;
  return status;
}

static const int kFailures[] = {1, 2, INT32_MAX};  // the second also fails the retry

static CuStatus run_trial(const char *name, int n, CuStatus (*attempt)(void *), void *context) {
  famine.until_failure = n / COUNT(kFailures);
  famine.failures = kFailures[n % COUNT(kFailures)];
  famine.block_count = 0;
  const CuStatus status = attempt(context);
  CHECK_OK(CuDevice_TrimMemory(kCuHost));
  if (status != kCuOk && (status != kCuErrorOutOfMemory || famine.until_failure >= 0))
    FAIL("%s, allocation %d: %s %s", name, n / COUNT(kFailures), CuStatus_Name(status),
         CuError_Message());
  if (status != kCuOk && famine.failures == 1 && !CuDevice_Enabled())
    FAIL("%s does not try allocation %d again", name, n / COUNT(kFailures));
  return status;
}

int starve(const char *name, CuStatus (*attempt)(void *), void *context) {
  int refused = 0;
  famine.until_failure = INT32_MAX;
  CHECK_OK(attempt(context));
  CHECK_OK(CuDevice_TrimMemory(kCuHost));
  for (int n = 0, came = true; came; n++) {
    CuStatus status = run_trial(name, n, attempt, context);
    // A failure can lead to a kernel that has not run before, and the CUDA runtime keeps what it
    // allocates to load one. A real leak would recur.
    if (famine.block_count > 0 && CuDevice_Enabled()) status = run_trial(name, n, attempt, context);
    came = famine.until_failure < 0;
    if (famine.block_count > 0)
      FAIL("%s leaks when allocation %d fails", name, n / COUNT(kFailures));
    refused += status != kCuOk;
  }
  return refused;
}

// ---- The case table ----

static int complaints;

static bool defers;

static CuStatus run_row(call *c) {
  if (!defers) return c->p.op->run(c);
  const CuStatus begun = CuDefer_Begin();
  if (begun != kCuOk) return begun;
  const CuStatus status = c->p.op->run(c), ended = CuDefer_End();
  return status != kCuOk ? status : ended;
}

static CuStatus attempt_row(void *context) {
  call *c = context;
  CHECK_OK(call_reset_output(c));
  const int count = c->count;
  const double *before[kMaxOperands];
  for (int k = 0; k < count; k++) before[k] = matrix_values(c->operands[k].m);
  const CuStatus status = STARVED(run_row(c));
  const char *complaint = status == kCuOk ? call_verify(c, (thoroughness){5, 64, 1}) : NULL;
  for (int k = 0; k < count && status != kCuOk && !defers; k++) {
    const CuMatrix m = c->operands[k].m;
    if (memcmp(before[k], matrix_values(m), (size_t)(m.rows * m.cols) * sizeof(double)) != 0)
      complaint = "an operand changed";
  }
  if (complaint != NULL)
    printf("# %d: %s %s: %s\n", ++complaints, c->p.op->name, problem_variant(&c->p), complaint);
  fixtures_end();
  return status;
}

// The second shape is long enough for the kernels that need scratch memory. A factorisation keeps
// its shape, but stays on the GPU the second time.
static void starve_every_operation(bool deferred) {
  defers = deferred;
  int refused = complaints = 0;
  FOR_EACH_OPERATION(op) {
    for (int i = 0; i < 2 * operation_variants(op); i++) {
      problem p = {op, kCaseTypes, {14, 47, 5}, i / 2, .alpha = 0.5};
      if (i % 2 == 1 && !operation_has_trait(op, "#cubic"))
        p.sizes[op->lines != kVector] = op->lines == kVector ? 200003 : 5003;
      call c;
      CHECK_OK(call_create(&c, &p, (layout){0}, (layout){0}));
      call_randomise(&c, kAnyValid);
      CuDevice_SetGenericKernels(i % 2 == 1 && operation_factorises(op));
      refused += starve(op->name, attempt_row, &c);
      CuDevice_SetGenericKernels(false);
      call_free(&c);
    }
  }
  CHECK(complaints == 0 && refused > (CuDevice_Enabled() || CuBuild_Lapack() != NULL ? 100 : 30));
}

TEST(every_operation_survives_each_failed_allocation, kOnEachDevice) {
  starve_every_operation(false);
}

// An error may then be found late, when other parts of the operation have run.
TEST(every_deferred_operation_survives_each_failed_allocation, kOnEachDevice) {
  starve_every_operation(true);
}

// ---- Files, lifetimes and graphs ----

static CuStatus read_into(const char *name, CuMatrix *m) {
  CuSpMatrix *s = (CuSpMatrix *)m;
  CuTableReader *reader = NULL;
  CuTableLookup *lookup = NULL;
  CuSparseMatrix z = {0};
  const char *key = NULL;
  CuStatus status = kCuOk;
  if (strstr(name, "/sm.") != NULL) {
    status = CuSparseMatrix_Read(&z, CuFile_Path(name), 0);
    CuSparseMatrix_Free(&z);
    return status != kCuOk ? status : CuMatrix_Resize(m, 2, 2, kCuCopyData);
  }
  if (strstr(name, "/fp.") != NULL) return CuSpMatrix_Read(s, CuFile_Path(name), 0);
  if (!CuTable_IsSpecifier(name)) return CuMatrix_Read(m, CuFile_Path(name), 0);
  if (strstr(name, ",s:") != NULL) {
    status = CuTableLookup_Open(&lookup, name, 0);
    if (status == kCuOk) status = CuTableLookup_FindMatrix(lookup, "utt3", m, NULL);
    CuTableLookup_Close(lookup);
    return status;
  }
  status = CuTableReader_Open(&reader, name, 0);
  if (status == kCuOk) status = CuTableReader_NextMatrix(reader, &key, m);
  CuTableReader_Close(reader);
  return status;
}

static CuStatus attempt_read(void *name) {
  CuMatrix m;
  CHECK_OK(CuMatrix_Init(&m, 1, 1, kCuFloat));
  CHECK_OK(CuMatrix_Set(m, 7));
  const CuStatus status = STARVED(read_into(name, &m));
  if (status != kCuOk) CHECK_MATRIX(m, 0, 7);
  if (status == kCuOk && m.rows == 1) FAIL("nothing was read from %s", (char *)name);
  CHECK_OK(CuMatrix_Free(&m));
  return status;
}

TEST(the_readers_survive_each_failed_allocation, kOnEachDevice) {
  static char *const kSources[] = {"objects/fm.bin",
                                   "objects/fm.txt",
                                   "objects/dm.bin[0:1,0:1]",
                                   "npy/f8.npy",
                                   "typed/semicolon-decimal-comma.csv",
                                   "objects/fp.bin",
                                   "objects/fp.txt",
                                   "objects/sm.bin",
                                   "objects/sm.txt",
                                   "ark:tables/feats.ark",
                                   "scp:tables/feats.scp",
                                   "scp,p:tables/feats.scp",
                                   "ark,s:tables/feats.ark",
                                   "scp,s:tables/feats.scp",
                                   "ark:pipeline/1-mfcc.ark"};
  enter_scratch();
  for (int i = 0; i < COUNT(kSources); i++)
    CHECK(starve(kSources[i], attempt_read, kSources[i]) > 0);
}

static CuStatus write_table(CuMatrix m) {
  CuTableWriter *writer = NULL;
  CuStatus status = CuTableWriter_Open(&writer, "ark,scp:old,list", kCuCompressSpeech);
  if (status == kCuOk) status = CuTableWriter_WriteMatrix(writer, "key", m);
  if (status == kCuOk) return CuTableWriter_Close(writer);
  CuTableWriter_Abandon(writer);
  return status;
}

static CuStatus attempt_write(void *as_table) {
  const CuMatrix m = new_matrix(9, 3, kCuDouble);
  SAVE("old", "precious");
  const CuStatus status = STARVED(
      as_table != NULL ? write_table(m) : CuMatrix_Write(m, CuFile_Path("old"), kCuFileText));
  CHECK((strcmp(load("old").data, "precious") == 0) == (status != kCuOk) &&
        count_files("old*") == 1);
  return status;
}

TEST(the_writers_keep_the_old_file_through_each_failed_allocation, kOnEachDevice) {
  enter_scratch();
  CHECK(starve("a file", attempt_write, NULL) > 0);
  CHECK(starve("a table", attempt_write, "") > 0);
}

static CuStatus attempt_write_to_memory(void *unused) {
  (void)unused;
  const CuMatrix m = new_matrix(300, 300, kCuFloat);
  char *data = NULL;
  size_t size = 0;
  const CuStatus status = STARVED(CuMatrix_Write(m, CuFile_NewMemory(&data, &size), 0));
  const bool is_whole =
      status == kCuOk ? size == 15 + 4 * 300 * 300 && data[size] == 0 : data == NULL;
  free(data);
  CHECK(is_whole);
  return status;
}

TEST(writing_to_memory_survives_each_failed_allocation, kOnEachDevice) {
  CHECK(starve("memory", attempt_write_to_memory, NULL) > 0);
}

static CuStatus copy_entries(CuSparseMatrix *z) {
  CuTableLookup *lookup = NULL;
  CuTableWriter *writer = NULL;
  CuTokenReader *in = NULL;
  CuVector mean = {0};
  CuError_TakeFirst(NULL);
  CuTableLookup_Open(&lookup, "ark:cat Kaldi/post.ark |", kCuFileAllowCommands);
  CuTableLookup_FindPosterior(lookup, "silent", z, 0, NULL);
  CuTableLookup_Close(lookup);
  CuTableLookup_Open(&lookup, "ark:Kaldi/post.ark.txt", 0);
  CuTableLookup_FindTokens(lookup, "silent", &(const char *const *){NULL}, &(int64_t){0}, NULL);
  CuTableLookup_Close(lookup);
  CuTableWriter_Open(&writer, "ark:new", 0);
  CuTableWriter_WritePosterior(writer, "key", *z);
  CuTableWriter_Close(writer);
  CuTokenReader_Open(&in, CuFile_Path("Kaldi/plda"), 0);
  CuTokenReader_ExpectToken(in, "<Plda>");
  CuTokenReader_ReadVector(in, &mean);
  CuTokenReader_Close(in);
  CuVector_Free(&mean);
  return CuError_TakeFirst(NULL);
}

static CuStatus attempt_entries(void *unused) {
  (void)unused;
  CuSparseMatrix z = {0};
  const CuStatus status = STARVED(copy_entries(&z));
  if (status == kCuOk) CHECK_VECTOR(z.values, 0, 0.25, 0.75);
  CHECK_OK(CuSparseMatrix_Free(&z));
  return status;
}

TEST(models_and_other_entries_survive_each_failed_allocation, kOnEachDevice) {
  enter_scratch();
  CHECK(starve("entries", attempt_entries, NULL) > 40);
}

static CuStatus copy_tensor(CuMatrix *m) {
  CuSafetensors *file = NULL;
  CuStatus status = CuSafetensors_Open(&file, CuFile_Path("safetensors/mixed.safetensors"));
  if (status == kCuOk) status = CuSafetensors_ReadMatrix(file, "ids", m);
  CuSafetensors_Close(file);
  return status != kCuOk
             ? status
             : CuSafetensors_Write(&(CuNamedTensor){"ids", .matrix = *m}, 1, CuFile_Path("new"));
}

static CuStatus attempt_tensors(void *unused) {
  (void)unused;
  CuMatrix m = {0};
  const CuStatus status = STARVED(copy_tensor(&m));
  if (status == kCuOk) CHECK_MATRIX(m, 0, -7, 70000);
  CHECK_OK(CuMatrix_Free(&m));
  return status;
}

TEST(safetensors_survive_each_failed_allocation, kOnEachDevice) {
  if (!CuBuild_HasSafetensors()) test_skip("this build has no Jansson");
  enter_scratch();
#ifdef CMX_HAVE_JANSSON
  json_set_alloc_funcs(malloc, free);  // these are the wrapped ones, which can fail
#endif
  CHECK(starve("safetensors", attempt_tensors, NULL) > 5);
}

static CuStatus attempt_weights(void *unused) {
  (void)unused;
  const CuMatrix m = new_matrix(20, 30, kCuFloat);
  CuWeights w;
  const CuStatus status = STARVED(CuWeights_Init(&w, m, kCuWeightsInt8));
  CHECK_EQUAL(w.rows, status == kCuOk ? m.rows : 0);
  CHECK_OK(CuWeights_Free(&w));
  return status;
}

TEST(weights_survive_each_failed_allocation, kOnEachDevice) {
  CHECK(starve("weights", attempt_weights, NULL) > 0);
}

static CuStatus stream_features(CuFeatureStream *stream, CuMatrix *features, CuVector samples) {
  const CuFeatureOptions options = CuFeatureOptions_Default(kCuFeaturesMfcc);
  CuFeatureComputer computer;
  CuStatus status = CuFeatureComputer_Init(&computer, &options, samples.device);
  if (status == kCuOk) status = CuFeatureStream_Accept(stream, features, samples, false, &computer);
  CuFeatureComputer_Free(&computer);
  return status;
}

static CuStatus attempt_features(void *unused) {
  (void)unused;
  const CuVector samples = new_vector(600, kCuInt16);
  CuFeatureStream stream = {0};
  CuMatrix features = {0};
  const CuStatus status = STARVED(stream_features(&stream, &features, samples));
  CHECK(features.rows == (status == kCuOk ? 2 : 0) && stream.frames == features.rows);
  CHECK_OK(CuFeatureStream_Free(&stream) || CuMatrix_Free(&features));
  return status;
}

TEST(features_survive_each_failed_allocation, kOnEachDevice) {
  CHECK(starve("features", attempt_features, NULL) > 5);
}

static CuStatus normalise_and_detect(CuMatrix x, CuMatrix stats, CuVector voiced) {
  CuStatus status = CuMatrix_OnlineCmvn(x, x, stats, stats, NULL);
  if (status == kCuOk) status = CuMatrix_SlidingWindowCmvn(x, x, NULL);
  return status == kCuOk ? CuVector_ComputeVadEnergy(voiced, x, NULL) : status;
}

static CuStatus attempt_windows(void *unused) {
  (void)unused;
  const CuMatrix x = normal_matrix(40, 1), stats = MATRIX(2, 2, kCuDouble, 0, 1, 1, 0);
  const CuVector voiced = new_vector(40, kCuFloat);
  return STARVED(normalise_and_detect(x, stats, voiced));
}

TEST(windowed_cmvn_and_vad_survive_each_failed_allocation, kOnEachDevice) {
  CHECK(starve("windows", attempt_windows, NULL) > 5);
}

static CuStatus stream_resampled(CuResampleStream *stream, CuVector *output, CuVector input) {
  CuResampler resampler;
  CuStatus status = CuResampler_Init(&resampler, 44100, 16000, NULL, input.device);
  if (status == kCuOk) status = CuResampleStream_Accept(stream, output, input, false, &resampler);
  CuResampler_Free(&resampler);
  return status;
}

static CuStatus attempt_resampling(void *unused) {
  (void)unused;
  const CuVector input = new_vector(600, kCuInt16);
  CuResampleStream stream = {0};
  CuVector output = {0};
  const CuStatus status = STARVED(stream_resampled(&stream, &output, input));
  CHECK((output.dim > 0) == (status == kCuOk) && stream.output_samples == output.dim);
  CHECK_OK(CuResampleStream_Free(&stream) || CuVector_Free(&output));
  return status;
}

TEST(resampling_survives_each_failed_allocation, kOnEachDevice) {
  CHECK(starve("resampling", attempt_resampling, NULL) > 5);
}

static CuStatus square_and_add_one(CuMatrix m) {
  CuMatrix square;
  const CuStatus created = CuMatrix_Init(&square, 1, 1, kCuFloat);
  if (created != kCuOk) return created;
  CuMatrix_AddMatMat(square, 1, m, kCuNoTrans, m, kCuTrans, 1);
  CuMatrix_Add(square, 1);
  CuMatrix_CopyFromMat(m, square, kCuNoTrans);
  return CuMatrix_Free(&square);
}

static CuStatus record_and_replay(CuMatrix m) {
  CuGraph graph = {0};
  CuStatus status = CuGraph_Begin();
  if (status != kCuOk) return status;
  const CuStatus created = square_and_add_one(m);
  status = CuGraph_End(&graph);
  if (status == kCuOk)
    status = created != kCuOk ? created : CuGraph_GetStats(graph, &(CuGraphStats){0});
  if (status == kCuOk) CuGraph_Optimize(graph);  // the graph still works if this fails
  if (status == kCuOk) status = CuGraph_Replay(graph);
  CuGraph_Free(&graph);
  return status;
}

static CuStatus attempt_graph(void *unused) {
  (void)unused;
  const CuMatrix m = MATRIX(1, 1, kCuFloat, 3);
  const CuStatus status = STARVED(record_and_replay(m));
  CHECK_MATRIX(m, 0, status == kCuOk ? 10 : 3);
  return status;
}

TEST(a_graph_survives_each_failed_allocation, kOnEachDevice) {
  CHECK(starve("a graph", attempt_graph, NULL) > 20);
}

// ---- Deferred programs ----

typedef struct {
  uint64_t seed;
  CuMatrix start, all, wanted;
  bool starved;
} program;

static void note_starvation(CuStatus status, const char *message, void *p) {
  (void)message;
  ((program *)p)->starved |= status == kCuErrorOutOfMemory;
}

static CuStatus defer_program(program *p) {
  const bool begun = CuDefer_Begin() == kCuOk;
  exact_program_run(p->all, p->seed);
  if (begun) CuDefer_End();
  return p->starved ? kCuErrorOutOfMemory : kCuOk;
}

static CuStatus attempt_program(void *context) {
  program *p = context;
  p->starved = false;
  CHECK_OK(CuMatrix_CopyFromMat(p->all, p->start, kCuNoTrans));
  CuRand_Seed(p->seed);
  const CuStatus status = STARVED(defer_program(p));
  CuDifference difference;
  CHECK_OK(CuMatrix_Difference(p->all, p->wanted, &difference));
  CHECK(p->starved || difference.absolute == 0);
  return status;
}

TEST(deferred_random_programs_survive_each_failed_allocation, kOnEachDevice) {
  static program p;
  CuError_SetHandler(note_starvation, &p);
  for (p.seed = 1; p.seed <= 40; p.seed++) {
    p.start = exact_program_input(p.seed);
    p.all = new_matrix(p.start.rows, p.start.cols, p.start.dtype);
    p.wanted = new_matrix(p.start.rows, p.start.cols, p.start.dtype);
    CHECK_OK(CuMatrix_CopyFromMat(p.wanted, p.start, kCuNoTrans));
    CuRand_Seed(p.seed);
    exact_program_run(p.wanted, p.seed);
    CHECK(starve("a deferred program", attempt_program, &p) >= 3);  // Begin twice, and an Init
    fixtures_end();
  }
  CuError_SetHandler(NULL, NULL);
}

// cuBLAS needs no scratch memory of ours, so it stands in when B cannot be split.
TEST(a_float_product_runs_without_scratch_memory, kOnGpu) {
  const CuMatrix a = normal_matrix(1500, 1500), wanted = new_matrix(1500, 1500, kCuFloat),
                 c = new_matrix(1500, 1500, kCuFloat);
  CHECK_OK(CuMatrix_AddMatMatEx(wanted, (CuComplex){1, 0}, a, kCuNoTrans, a, kCuTrans,
                                (CuComplex){0, 0}, kCuMathFp32));
  famine.until_failure = 0, famine.failures = INT32_MAX;
  CHECK_OK(STARVED(CuMatrix_AddMatMat(c, 1, a, kCuNoTrans, a, kCuTrans, 0)));
  CuDifference difference;
  CHECK_OK(CuMatrix_Difference(c, wanted, &difference));
  CHECK_NEAR(difference.frobenius, 0, 2e-6);
}
