# shellcheck shell=bash
# What the benchmark scripts share: it puts every peer on one thread, and otherwise at its best.

export OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1

# These force slower kernels or block sizes, and can nearly double Kaldi's time.
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE BLIS_ARCH_TYPE MKL_CBWR MKL_DEBUG_CPU_TYPE

# A peer may be held to an instruction set only if the library is too.
[[ -n ${CUMATRIX_ISA-} ]] ||
  unset MKL_ENABLE_INSTRUCTIONS ONEDNN_MAX_CPU_ISA DNNL_MAX_CPU_ISA ATEN_CPU_CAPABILITY

# report_blas PROGRAM...: says on stderr which of OpenBLAS's kernels each program selects.
report_blas() {
  local program core
  for program; do
    core=$({ OPENBLAS_VERBOSE=2 "$program" --help 2>&1 || true; } | sed -n 's/^Core: //p')
    echo "BLAS kernels of ${program##*/}: ${core:-not reported}" >&2
  done
}
