// cuFFT's and FFTW's forward real transforms. They write n / 2 + 1 complex numbers out of place,
// and converting those to Kaldi's packing is not timed.
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "config.h"
#include "speed-tests/peers/peer.h"
#include "tools/program.h"

#ifdef CMX_HAVE_CUDA
#include <cufft.h>
#endif
#ifdef CMX_HAVE_FFTW
#include <fftw3.h>
#endif

typedef struct {
  CuMatrix spectra;
  int points, rows, stride;
  int cufft;
  void *fftw;
} plan;

static plan *start_plan(const call *c) {
  const CuMatrix m = c->out.m;
  if (strcmp(c->p.op->name, "RealFftPerRow") != 0 || c->p.variant != 0 || m.dtype != kCuFloat ||
      m.rows * m.cols == 0 || m.rows * (m.stride + 2) > INT_MAX || m.stride % 2 != 0 ||
      (uintptr_t)m.data % 8 != 0)
    return NULL;
  plan *p = malloc(sizeof *p);
  if (p == NULL) return NULL;
  *p = (plan){.points = (int)m.cols, .rows = (int)m.rows, .stride = (int)m.stride};
  CuMatrix_InitOn(&p->spectra, m.rows, m.cols + 2, kCuFloat, m.device, kCuStrideEqualNumCols);
  return p;
}

static void end_plan(plan *p) {
  CuMatrix_Free(&p->spectra);
  free(p);
}

static void collect(call *c, void *state) {
  const plan *p = state;
  CuMatrix_CopyFromMat(c->out.m, CuMatrix_ColRange(p->spectra, 0, p->points), kCuNoTrans);
  CuMatrix_CopyColFromVec(c->out.m, CuMatrix_Col(p->spectra, p->points), 1);
}

#ifdef CMX_HAVE_CUDA
static void check(cufftResult result) {
  if (result != CUFFT_SUCCESS) program_fail("cuFFT failed with status %d", (int)result);
}

static bool prepare_cufft(call *c, void **state) {
  plan *p = *state = start_plan(c);
  if (p != NULL)
    check(cufftPlanMany(&p->cufft, 1, &p->points, &p->stride, 1, p->stride, &p->points, 1,
                        p->points / 2 + 1, CUFFT_R2C, p->rows));
  return p != NULL;
}

static void run_cufft(call *c, void *state) {
  const plan *p = state;
  check(cufftExecR2C(p->cufft, c->out.m.data, p->spectra.data));
}

static void release_cufft(void *state) {
  check(cufftDestroy(((plan *)state)->cufft));
  end_plan(state);
}

const peer kCufftPeer = {"cuFFT",   kGpuOnly,      prepare_cufft,
                         run_cufft, release_cufft, .collect = collect};
#endif

#ifdef CMX_HAVE_FFTW
static bool prepare_fftw(call *c, void **state) {
  plan *p = *state = start_plan(c);
  if (p == NULL) return false;
  p->fftw = fftwf_plan_many_dft_r2c(1, &p->points, p->rows, c->out.m.data, NULL, 1, p->stride,
                                    p->spectra.data, NULL, 1, p->points / 2 + 1, FFTW_MEASURE);
  return true;
}

static void run_fftw(CMX_UNUSED call *c, void *state) { fftwf_execute(((plan *)state)->fftw); }

static void release_fftw(void *state) {
  fftwf_destroy_plan(((plan *)state)->fftw);
  end_plan(state);
}

const peer kFftwPeer = {"FFTW",   kHostOnly,    prepare_fftw,
                        run_fftw, release_fftw, .collect = collect};
#endif
