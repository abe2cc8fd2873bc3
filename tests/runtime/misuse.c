// Calls every public function with each argument in turn made invalid in each way. None may crash,
// and a null pointer or a freed object must give an error. refusals.c checks which error a wrong
// shape, type or device gives in each operation.
#include <stdlib.h>

#include "tests/files/support.h"

typedef enum { kNull, kFreed, kEmpty, kOtherShape, kOtherType, kOtherDevice, kWild, kFaults } fault;
enum { kMaxParameters = 16, kSide = 4 };

static int victim;
static fault harm;
static const char *spoilt;  // the parameter's name, once it has been made invalid

static bool suffers(int place, const char *name, fault f) {
  if (place != victim || harm != f) return false;
  spoilt = name;
  return true;
}

// What a call may have created, changed or released.
static struct {
  union {
    CuMatrix matrix;
    CuVector vector;
  } objects[kMaxParameters];
  bool is_vector[kMaxParameters];
  CuSparseMatrix sparse[kMaxParameters];
  CuCompressedMatrix codes;
  CuWeights weights;
  CuGraph graph;
  CuOptions *options;
  CuTableReader *reader;
  CuTableLookup *lookup;
  CuTableWriter *writer;
  CuTokenReader *in;
  CuTokenWriter *out;
  CuLbfgs search;
  CuFeatureComputer computer;
  CuFeatureStream pieces;
  CuResampler resampler;
  CuResampleStream signal;
  CuSafetensors *tensors;
  void *stream;
  uint64_t room[kMaxParameters][64];  // for results
} made;

static const char *function;

// Such a function does not read the old object, so it is given none.
static bool creates(void) {
  return strstr(function, "_Init") != NULL || strstr(function, "_End") != NULL;
}

static void release_all(void) {
  if (CuGraph_IsRecording()) CuGraph_End(NULL);
  for (int i = 0; i < kMaxParameters; i++) {
    made.is_vector[i] ? CuVector_Free(&made.objects[i].vector)
                      : CuMatrix_Free(&made.objects[i].matrix);
    CuSparseMatrix_Free(&made.sparse[i]);
  }
  CuCompressedMatrix_Free(&made.codes);
  CuWeights_Free(&made.weights);
  CuGraph_Free(&made.graph);
  CuOptions_Free(made.options);
  CuTableReader_Close(made.reader);
  CuTableLookup_Close(made.lookup);
  CuTableWriter_Close(made.writer);
  CuTokenReader_Close(made.in);
  CuTokenWriter_Close(made.out);
  CuLbfgs_Free(&made.search);
  CuFeatureComputer_Free(&made.computer);
  CuFeatureStream_Free(&made.pieces);
  CuResampler_Free(&made.resampler);
  CuResampleStream_Free(&made.signal);
  CuSafetensors_Close(made.tensors);
  if (made.stream != NULL) CuDevice_DestroyStream(CuDevice_Selected(), made.stream);
  memset(&made, 0, sizeof made);
  CuDevice_Synchronize();
  CuError_TakeFirst(NULL);
}

// ---- Arguments. The generated calls ask for each by its type. ----

#define GIVE(type, suffix)                                     \
  static type give_##suffix(__attribute__((unused)) int place, \
                            __attribute__((unused)) const char *name)
#define SUFFERS(f) suffers(place, name, f)
#define OR_NULL(pointer) (SUFFERS(kNull) ? NULL : (pointer))

#define NUMBER(type, usual, wild)            \
  GIVE(type, type) {                         \
    return SUFFERS(kEmpty)        ? 0        \
           : SUFFERS(kOtherShape) ? (type)-1 \
           : SUFFERS(kWild)       ? (wild)   \
                                  : (usual);       \
  }
NUMBER(double, 1, NAN)
NUMBER(float, 1, NAN)
NUMBER(uint32_t, 1, UINT32_MAX)
NUMBER(int64_t, 1, INT64_MAX)
NUMBER(int32_t, 1, INT32_MIN)
NUMBER(int, 1, -9)
NUMBER(uint64_t, 1, UINT64_MAX)
NUMBER(size_t, 1, 2)
NUMBER(CuStatus, kCuOk, 99)
NUMBER(CuDtype, kCuFloat, 99)
NUMBER(CuDevice, CuDevice_Selected(), 99)
NUMBER(CuTranspose, kCuNoTrans, 99)
NUMBER(CuInitFlags, 0, 1 << 20)
NUMBER(CuFileFlags, 0, 1 << 20)
NUMBER(CuMathMode, kCuMathFull, 99)
NUMBER(CuSpCopyType, kCuTakeLower, 99)
NUMBER(CuCodeType, kCuCodeInt8, 99)
NUMBER(CuWeightFormat, kCuWeightsHalf, 99)
NUMBER(CuFeatureKind, kCuFeaturesMfcc, 99)
GIVE(bool, bool) { return false; }
GIVE(CuComplex, CuComplex) { return (CuComplex){1, SUFFERS(kWild) ? NAN : 0}; }
GIVE(CuTimer, CuTimer) { return CuTimer_Start(); }
GIVE(CuErrorHandler, CuErrorHandler) { return NULL; }
GIVE(CuLogHandler, CuLogHandler) { return NULL; }

static CuDtype type_for(int place, const char *name) {
  const bool indexes =
      strstr(" indexes ids pairs columns row_starts offsets positions ranges targets ",
             format(" %s ", name)) != NULL;
  return SUFFERS(kOtherType) ? kCuComplexInt8 : indexes ? kCuInt32 : kCuFloat;
}

static CuDevice device_for(int place, const char *name) {
  return SUFFERS(kOtherDevice) ? kCuHost : CuDevice_Selected();
}

// Leaves *object as a copy of one that has been freed.
#define STALE(object, free_it)              \
  if (SUFFERS(kFreed)) {                    \
    __typeof__(*(object)) copy = *(object); \
    free_it(&copy);                         \
  }

static CuMatrix *matrix_for(int place, const char *name) {
  CuMatrix *m = &made.objects[place].matrix;
  if (creates() || SUFFERS(kEmpty)) return m;
  CuMatrix_InitOn(m, SUFFERS(kOtherShape) ? 3 : kSide, kSide, type_for(place, name),
                  device_for(place, name), 0);
  CuMatrix_SetUnit(*m);
  STALE(m, CuMatrix_Free)
  return m;
}

static CuVector *vector_for(int place, const char *name) {
  CuVector *v = &made.objects[place].vector;
  made.is_vector[place] = true;
  if (creates() || SUFFERS(kEmpty)) return v;
  CuVector_InitOn(v, SUFFERS(kOtherShape) ? 3 : kSide, type_for(place, name),
                  device_for(place, name), 0);
  STALE(v, CuVector_Free)
  return v;
}

static CuSparseMatrix *sparse_for(int place, const char *name) {
  CuSparseMatrix *z = &made.sparse[place];
  if (creates() || SUFFERS(kEmpty)) return z;
  CuSparseMatrix_InitOn(z, SUFFERS(kOtherShape) ? 3 : kSide, kSide,
                        SUFFERS(kOtherType) ? kCuDouble : kCuFloat, device_for(place, name));
  CuSparseMatrix_SetRandn(z, 0);
  STALE(z, CuSparseMatrix_Free)
  return z;
}

static CuCompressedMatrix *codes_for(int place, const char *name) {
  if (creates() || SUFFERS(kEmpty)) return &made.codes;
  CuCompressedMatrix_Init(&made.codes, kCuCodeInt8, 1, true);
  CuCompressedMatrix_CopyFromMat(&made.codes,
                                 new_matrix_on(device_for(place, name), kSide, kSide, kCuFloat));
  STALE(&made.codes, CuCompressedMatrix_Free)
  return &made.codes;
}

static CuWeights *weights_for(int place, const char *name) {
  if (creates() || SUFFERS(kEmpty)) return &made.weights;
  const int64_t rows = SUFFERS(kOtherShape) ? 3 : kSide;
  CuWeights_Init(&made.weights, new_matrix_on(device_for(place, name), rows, kSide, kCuFloat),
                 kCuWeightsInt8);
  STALE(&made.weights, CuWeights_Free)
  return &made.weights;
}

static CuGraph *graph_for(int place, const char *name) {
  if (creates()) CuGraph_Begin();
  if (creates() || SUFFERS(kEmpty)) return &made.graph;
  CuGraph_Begin();
  CuGraph_End(&made.graph);
  STALE(&made.graph, CuGraph_Free)
  return &made.graph;
}

#define OBJECT(type, source)                                \
  GIVE(type, type) { return *(type *)source(place, name); } \
  GIVE(type *, type##_p) { return OR_NULL((type *)source(place, name)); }
OBJECT(CuMatrix, matrix_for)
OBJECT(CuSpMatrix, matrix_for)
OBJECT(CuTpMatrix, matrix_for)
OBJECT(CuVector, vector_for)
OBJECT(CuSparseMatrix, sparse_for)
OBJECT(CuCompressedMatrix, codes_for)
OBJECT(CuWeights, weights_for)
OBJECT(CuGraph, graph_for)

GIVE(CuBlocks, CuBlocks) {
  return (CuBlocks){*matrix_for(place, name), kSide, kSide, SUFFERS(kWild) ? -1 : 0, 0};
}

// An object that this build cannot open is NULL, so it is never passed as a freed one.
#define OPAQUE(type, field, open, close)                          \
  GIVE(type **, type##_p_p) { return OR_NULL(&made.field); }      \
  GIVE(type *, type##_p) {                                        \
    open;                                                         \
    if (made.field != NULL && SUFFERS(kFreed)) close(made.field); \
    return OR_NULL(made.field);                                   \
  }
OPAQUE(CuOptions, options, CuOptions_Create(&made.options, ""), CuOptions_Free)
OPAQUE(CuTableReader, reader, CuTableReader_Open(&made.reader, "ark:tables/feats.ark", 0),
       CuTableReader_Close)
OPAQUE(CuTableLookup, lookup, CuTableLookup_Open(&made.lookup, "ark:tables/feats.ark", 0),
       CuTableLookup_Close)
OPAQUE(CuTableWriter, writer, CuTableWriter_Open(&made.writer, "ark:written", 0),
       CuTableWriter_Close)

OPAQUE(CuTokenReader, in, CuTokenReader_Open(&made.in, MEMORY("[ 1 ]"), 0), CuTokenReader_Close)
OPAQUE(CuTokenWriter, out, CuTokenWriter_Open(&made.out, CuFile_Path("written"), 0),
       CuTokenWriter_Close)

OPAQUE(CuSafetensors, tensors,
       CuSafetensors_Open(&made.tensors, CuFile_Path("safetensors/mixed.safetensors")),
       CuSafetensors_Close)

static CuStatus read_entry(CuTokenReader *in, __attribute__((unused)) void *object) {
  return CuTokenReader_ReadBytes(in, &(char){0}, 1);
}
static CuStatus write_entry(CuTokenWriter *out, __attribute__((unused)) const void *object) {
  return CuTokenWriter_WriteBool(out, true);
}
GIVE(CuEntryReader, CuEntryReader) { return OR_NULL(read_entry); }
GIVE(CuEntryWriter, CuEntryWriter) { return OR_NULL(write_entry); }

GIVE(CuLbfgs *, CuLbfgs_p) {
  if (creates() || SUFFERS(kEmpty)) return OR_NULL(&made.search);
  CuLbfgs_Init(&made.search, new_vector(kSide, kCuFloat), NULL);
  STALE(&made.search, CuLbfgs_Free)
  return OR_NULL(&made.search);
}

GIVE(CuLbfgsOptions *, CuLbfgsOptions_p) {
  static CuLbfgsOptions options;
  options.history = give_int32_t(place, name);
  return &options;
}

GIVE(CuConv1dOptions *, CuConv1dOptions_p) {
  static CuConv1dOptions options;
  options.stride = options.dilation = options.groups = options.sequences =
      give_int64_t(place, name);
  return &options;
}

GIVE(CuRotaryOptions *, CuRotaryOptions_p) {
  static CuRotaryOptions options;
  options.heads = give_int64_t(place, name), options.rotary_dim = options.heads & ~INT64_C(1);
  options.base = give_double(place, name);
  return &options;
}

GIVE(CuAttentionOptions *, CuAttentionOptions_p) {
  static CuAttentionOptions options;
  options.heads = options.key_heads = options.sequences = options.left_context =
      give_int64_t(place, name);
  options.bias = give_CuMatrix(place, name);
  return &options;
}

GIVE(CuNamedTensor *, CuNamedTensor_p) {
  static CuNamedTensor tensor = {.name = "name"};
  tensor.matrix = give_CuMatrix(place, name);
  tensor.rank = SUFFERS(kWild) ? 99 : 0;
  return OR_NULL(&tensor);
}

// So that kSide samples give kSide frames of kSide features.
static CuFeatureOptions tiny_features(void) {
  CuFeatureOptions o = CuFeatureOptions_Default(kCuFeaturesFbank);
  o.frame_shift = 1 / 16.0, o.num_mel_bins = kSide, o.snip_edges = false;
  return o;
}

GIVE(CuFeatureOptions *, CuFeatureOptions_p) {
  static CuFeatureOptions options;
  options = SUFFERS(kEmpty) ? (CuFeatureOptions){0} : tiny_features();
  options.window_type = SUFFERS(kWild) ? NULL : options.window_type;
  return OR_NULL(&options);
}

GIVE(CuFeatureComputer *, CuFeatureComputer_p) {
  const CuFeatureOptions options = tiny_features();
  if (creates() || SUFFERS(kEmpty)) return OR_NULL(&made.computer);
  CuFeatureComputer_Init(&made.computer, &options, device_for(place, name));
  STALE(&made.computer, CuFeatureComputer_Free)
  return OR_NULL(&made.computer);
}

GIVE(CuFeatureStream *, CuFeatureStream_p) {
  const CuFeatureOptions options = CuFeatureOptions_Default(kCuFeaturesFbank);
  CuFeatureComputer other;
  CuMatrix none = {0};
  CuFeatureComputer_Init(&other, &options, CuDevice_Selected());
  CuFeatureStream_Accept(&made.pieces, &none, new_vector(kSide, kCuFloat), false, &other);
  CuFeatureComputer_Free(&other);
  STALE(&made.pieces, CuFeatureStream_Free)
  return OR_NULL(&made.pieces);
}

GIVE(CuOnlineCmvnOptions *, CuOnlineCmvnOptions_p) {
  static CuOnlineCmvnOptions options = {.norm_means = true};
  options.cmn_window = options.global_frames = give_int64_t(place, name);
  return &options;
}

GIVE(CuSlidingCmvnOptions *, CuSlidingCmvnOptions_p) {
  static CuSlidingCmvnOptions options;
  options.cmn_window = options.min_cmn_window = give_int64_t(place, name);
  return &options;
}

GIVE(CuVadOptions *, CuVadOptions_p) {
  static CuVadOptions options = {.proportion_threshold = 0.5};
  options.frames_context = give_int64_t(place, name);
  return &options;
}

GIVE(CuResamplerOptions *, CuResamplerOptions_p) {
  static CuResamplerOptions options;
  options.num_zeros = give_int64_t(place, name);
  return &options;
}

// Its rates are equal, so that kSide samples give kSide.
GIVE(CuResampler *, CuResampler_p) {
  if (creates() || SUFFERS(kEmpty)) return OR_NULL(&made.resampler);
  CuResampler_Init(&made.resampler, 1, 1, NULL, device_for(place, name));
  STALE(&made.resampler, CuResampler_Free)
  return OR_NULL(&made.resampler);
}

GIVE(CuResampleStream *, CuResampleStream_p) {
  CuResampler other;
  CuVector none = {0};
  CuResampler_Init(&other, 1, 1, NULL, CuDevice_Selected());
  CuResampleStream_Accept(&made.signal, &none, new_vector(kSide, kCuFloat), false, &other);
  CuResampler_Free(&other);
  STALE(&made.signal, CuResampleStream_Free)
  return OR_NULL(&made.signal);
}

#define RESULT(type, suffix) \
  GIVE(type *, suffix) { return OR_NULL((type *)made.room[place]); }
RESULT(double, double_p)
RESULT(float, float_p)
RESULT(const char *const *, char_p_p_p)
RESULT(const CuTensorInfo *, CuTensorInfo_p_p)
RESULT(bool, bool_p)
RESULT(int32_t, int32_t_p)
RESULT(int64_t, int64_t_p)
RESULT(size_t, size_t_p)
RESULT(CuDifference, CuDifference_p)
RESULT(CuGraphStats, CuGraphStats_p)
RESULT(CuMemoryUsage, CuMemoryUsage_p)
RESULT(CuProfileEntry, CuProfileEntry_p)
RESULT(CuProfileNode, CuProfileNode_p)
RESULT(CuDeviceProperties, CuDeviceProperties_p)

// No call can know that a list is shorter than its count, so a null token ends this one.
GIVE(void *, char_p_p) {
  static const char *text[2];
  text[0] = "text";
  return OR_NULL(text);
}

GIVE(char *, char_p) {
  char *usual = strcmp(name, "specifier") == 0 ? "ark:written"
                : strcmp(name, "options") == 0 ? "ark"
                                               : "utt1";
  return OR_NULL(SUFFERS(kEmpty) ? "" : usual);
}

GIVE(void *, void_p) { return strcmp(name, "data") == 0 ? OR_NULL(made.room[place]) : NULL; }
GIVE(void **, void_p_p) { return OR_NULL(&made.stream); }

GIVE(FILE *, FILE_p) {
  static FILE *sink;
  if (sink == NULL) sink = fopen("/dev/null", "w");
  return OR_NULL(sink);
}

GIVE(CuFile, CuFile) {
  if (SUFFERS(kNull)) return CuFile_Path(NULL);
  if (SUFFERS(kEmpty)) return (CuFile){0};
  if (SUFFERS(kWild)) return CuFile_Stream(NULL);
  if (SUFFERS(kOtherType)) return CuFile_NewMemory(NULL, NULL);
  return strstr(function, "Write") != NULL ? CuFile_Path("written") : MEMORY("[ 1 ]");
}

// ---- The calls ----

// The headers of these functions say that NULL is allowed.
static bool may_be_null(void) {
  static const char kOptional[] = " sign raised gain iterations found message ";
  return strstr(kOptional, format(" %s ", spoilt)) != NULL || strstr(function, "_Close") != NULL ||
         strstr(" CuCpu_SetInstructionSet CuVector_ApplyFloorVec CuError_Report CuOptions_Create ",
                format(" %s ", function)) != NULL ||
         strcmp(spoilt, "help") == 0;
}

static int accepted;

static void judge(CuStatus status) {
  if (spoilt == NULL || status != kCuOk) return;
  if (harm == kFreed || (harm == kNull && !may_be_null()))
    printf("# %d: %s took a %s %s\n", ++accepted, function, harm == kNull ? "null" : "freed",
           spoilt);
}

#define CHECKED(name, ...) \
  static void call_##name(void) { judge(name(__VA_ARGS__)); }
#define UNCHECKED(name, ...) \
  static void call_##name(void) { (void)name(__VA_ARGS__); }
#pragma GCC diagnostic ignored "-Wformat-security"
#include "tests/every-call.h"
#undef CHECKED
#undef UNCHECKED

#define CHECKED(name, ...) {#name, call_##name, #__VA_ARGS__},
#define UNCHECKED CHECKED
static const struct {
  const char *name;
  void (*call)(void);
  const char *arguments;
} kCalls[] = {
#include "tests/every-call.h"
};

static void restore_settings(CuDevice d) {
  CuDevice_ClearThreadSelection();
  CuDevice_SelectGpuId(d == kCuHost ? "no" : format("%d", CuDevice_GpuIndex(d)));
  CuCpu_SetInstructionSet(NULL);
  CuLog_SetVerbosity(0);
}

TEST(no_misuse_crashes_and_null_or_freed_arguments_are_errors, kOnEachDevice) {
  const CuDevice d = CuDevice_Selected();
  int done = accepted = 0;
  enter_scratch();
  for (int i = 0; i < COUNT(kCalls); i++) {
    function = kCalls[i].name;
    if (strcmp(function, "CuLog_ToStderr") == 0) continue;  // it would only fill the log
    for (victim = 0; victim == 0 || strstr(kCalls[i].arguments, format("(%d,", victim)) != NULL;
         victim++) {
      for (harm = 0; harm < (victim == 0 ? 1 : kFaults); harm++) {
        spoilt = NULL;
        kCalls[i].call();
        done += spoilt != NULL;
        release_all();
      }
    }
    restore_settings(d);
    fixtures_end();
  }
  CHECK_EQUAL(accepted, 0);
  CHECK(COUNT(kCalls) > 350 && done > 4000);
}
