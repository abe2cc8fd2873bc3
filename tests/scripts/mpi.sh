#!/usr/bin/env bash
# Tests the MPI collectives and gmm-train, on several processes of this machine.
# shellcheck source=tests/scripts/tap.sh
source "$(dirname "$0")/tap.sh"

# Open MPI's settings for a container with few cores.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
export PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_btl=self,vader OMPI_MCA_pml=ob1
export OMPI_MCA_btl_vader_single_copy_mechanism=none OMPI_MCA_plm=isolated OMP_NUM_THREADS=1

on_ranks() {
  configured CMX_HAVE_MPI || skip "the build is not --with-mpi"
  timeout 100 mpirun -np "$@" >out 2>err || fail "$* failed: $(cat out err)"
}

test_the_collectives_work() { on_ranks 3 "$build/tests/cu-mpi-test" '[host]'; }
test_the_collectives_work_on_a_gpu() { needs_gpu && on_ranks 3 "$build/tests/cu-mpi-test" '[gpu]'; }

# train RANKS USE-GPU: leaves the log and the model in files named after the ranks.
train() {
  on_ranks "$1" gmm-train --use-gpu="$2" --num-gauss=4 --num-iters=5 scp:feats.scp g.vec m.mat v.mat
  cp out "log$1"
  { cu-copy-vector --exact --double --binary=false g.vec - &&
    for matrix in m.mat v.mat; do cu-copy-matrix --exact --double --binary=false $matrix -; done; } 2>err >"model$1"
}

check_training() {
  succeeds cu-copy-matrix "ark:$source_dir/tests/data/files/pipeline/1-mfcc.ark" ark,scp:feats.ark,feats.scp
  train 1 no
  for ranks in 3 4; do # with 4, one has no data
    train $ranks "$1"
    agree 1e-9 model1 model$ranks
    agree 2e-6 log1 log$ranks
  done
  awk 'NR > 1 && $4 <= last { exit 1 } { last = $4 } END { if (NR != 5) exit 1 }' log1 || fail "the log-likelihood did not rise in every pass: $(cat log1)"
}

test_any_number_of_ranks_trains_the_same_model() { check_training no; }
test_any_number_of_ranks_trains_the_same_model_on_a_gpu() { needs_gpu && check_training yes; }

run_tests
