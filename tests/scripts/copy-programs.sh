#!/usr/bin/env bash
# Tests the programs that read and write files, alone and against Kaldi's programs and kaldiio.
# shellcheck source=tests/scripts/tap.sh
source "$(dirname "$0")/tap.sh"

error_status=255
models=$source_dir/tests/data/models

link_samples() { ln -s "$source_dir"/tests/data/files/* .; }
status_of() { "$@" >out 2>err && echo 0 || echo $?; }

test_copying_follows_kaldis_conventions() {
  link_samples
  succeeds cu-copy-matrix --binary=false 'cat objects/fm.bin |' -
  cmp out objects/fm.txt
  holds err "cu-copy-matrix --binary=false 'cat objects/fm.bin |' -"
  holds err "LOG (cu-copy-matrix) Copied matrix to -"
  printf -- '--compress=true\r\n--print_args=false\r\n' >options
  succeeds cu-copy-matrix --config=options --write-num-frames=ark,t:frames ark:- ark:- <tables/feats.ark
  cmp out tables/feats-cm.ark
  equal "$(cat err)" "LOG (cu-copy-matrix) Copied 3 matrices."
  equal "$(xargs <frames)" "utt1 12 utt2 9 utt3 15"
  succeeds cu-copy-vector --change_dim=3 --scale=2 ark:- ark,t:- <<<'k [ -1 2 ]'
  equal "$(cat out)" "k  [ -2 4 0 ]"
  equal "$(cu-copy-vector --binary=false --scale=2 - - <<<'[ 1 2 ]' 2>err)" " [ 2 4 ]"
  equal "$(cu-matrix-dim npy/f4.npy 2>err)" $'3\t4'
  equal "$(cu-matrix-dim scp:tables/feats.scp 2>err | tail -n 1)" $'utt3\t15\t13'
}

test_exit_statuses_are_kaldis() {
  link_samples
  local program
  for program in cu-copy-matrix cu-copy-vector cu-matrix-dim; do
    equal "$(status_of $program --help) $(status_of $program)" "0 1"
    holds err "Usage: $program"
    refuses "no option --nonsense" $program --nonsense a b
  done
  equal "$(status_of cu-copy-matrix ark:/dev/null ark:-)" 1
  refuses "key 'utt3'" cu-copy-matrix ark:damaged/truncated.ark ark:partial
  equal "$(cu-matrix-dim ark:partial 2>err | cut -f 1 | xargs)" "utt1 utt2"
  refuses "both be tables" cu-copy-matrix ark:tables/feats.ark one
  refuses "only one of" cu-copy-matrix --apply-log --apply-exp a b
  refuses "1 to 7" cu-copy-matrix --compression-method=8 a b
  refuses "not allowed" cu-copy-matrix --allow-commands=false scp:tables/files.scp ark:-
}

test_an_outputs_name_can_choose_its_format() {
  link_samples
  succeeds cu-copy-matrix npy/expected.mat m.npy
  cmp m.npy npy/f4.npy
  succeeds cu-copy-matrix --double m.npy m.npy
  cmp m.npy npy/f8.npy
  succeeds cu-copy-matrix typed/semicolon-decimal-comma.csv M.CSV
  cmp M.CSV typed/comma.csv
}

test_htk_files_are_copied() {
  succeeds cu-copy-matrix --htk-in "scp:echo a $models/a.htk |" ark,t:-
  equal "$(xargs <out)" "a [ 1.5 -2 3 4 5 0.006 ]"
  refuses "not a big-endian HTK file" cu-copy-matrix --htk-in "$models/plda.txt" -
  refuses "as a model does: read it with CuTokenReader_Open" cu-copy-matrix "$models/plda" -
}

test_kaldi_reads_the_tables_that_are_written() {
  needs_kaldi
  for form in ark ark,t; do
    succeeds copy-posteriors "ark:$models/post.ark" "$form:ours"
    succeeds "$kaldi_bin/copy-post" ark:ours ark,t:theirs
    succeeds copy-posteriors ark:theirs ark,t:again
    cmp theirs again
    holds theirs "silent [ ] [ 0 0.25 2 0.75 ]"
  done
}

test_a_failure_keeps_the_old_table() {
  link_samples
  cat damaged/truncated.ark >table
  refuses "cut short" cu-copy-matrix ark:table ark:table
  cmp table damaged/truncated.ark
  refuses "two tables" cu-copy-matrix --write-num-frames=ark,t:./table ark:tables/feats.ark ark,scp:other,table
  cmp table damaged/truncated.ark
  equal "$(echo table*)" "table tables"
}

check_example() {
  link_samples
  succeeds gmm-loglikes "$1" pipeline/{transform.mat,gconsts.vec,means_invvars.mat,inv_vars.mat} \
    ark:pipeline/1-mfcc.ark ark,t:ours
  succeeds cu-copy-vector "$1" ark:pipeline/7-frame-loglikes.ark ark,t:theirs
  agree 1e-3 ours theirs
  for model in "$models"/final.dubm{,.txt}; do
    succeeds gmm-loglikes "$1" pipeline/transform.mat "$model" ark:pipeline/1-mfcc.ark ark,t:ours
    agree 1e-3 ours theirs
  done
  equal "$(status_of gmm-loglikes "$1" pipeline/{inv_vars.mat,gconsts.vec,inv_vars.mat,inv_vars.mat} \
    ark:pipeline/1-mfcc.ark ark,t:ours)" 1
  holds err "inner sizes"
}

test_the_example_gives_kaldis_log_likelihoods() { check_example --use-gpu=no; }
test_the_example_gives_kaldis_log_likelihoods_on_a_gpu() { needs_gpu && check_example --use-gpu=yes; }

# The scores are those of Kaldi's ivector-plda-scoring, from speed-tests/scripts/time-plda.sh.
check_plda() {
  local data=$source_dir/tests/data/plda
  succeeds plda-score "$1" --binary=false "$data"/{mean.vec,transform.mat,psi.vec} \
    "ark:$data/enrol.ark" "ark:$data/test.ark" ours
  agree 1e-3 ours <(echo '[' && cut -d ' ' -f 3 "$data/kaldi-scores" && echo ']')
  for model in "$models"/plda{,.txt}; do
    succeeds plda-score "$1" --binary=false "$model" "ark:$data/enrol.ark" "ark:$data/test.ark" whole
    agree 1e-3 whole ours
  done
}

test_plda_scores_are_kaldis() { check_plda --use-gpu=no; }
test_plda_scores_are_kaldis_on_a_gpu() { needs_gpu && check_plda --use-gpu=yes; }

# Matrices of many shapes and spreads, with ties, constant columns and values on a quantisation boundary.
random_archive() {
  awk 'BEGIN { srand(1); for (k = 0; k < 400; k++) {
    rows = 1 + int(rand() ^ 3 * 300); cols = 1 + int(rand() * 9); size = 10 ^ int(rand() * 14 - 7)
    centre = k % 3 ? 0 : 1000 * size; printf "k%d [", k
    for (i = 0; i < rows * cols; i++) {
      x = k % 5 == 0 ? int(rand() * 7) / 2 - 1 : k % 7 == 0 && i % cols == 0 ? 1 : rand() - rand() ^ 9
      printf "%s%.9g", i % cols ? " " : "\n", centre + size * x }
    print " ]" } }'
}

test_kaldi_writes_the_same_bytes_and_reads_ours() {
  needs_kaldi
  random_archive >in
  local how
  for how in --compress=false "--compress=true --compression-method="{1..7}; do
    read -ra options <<<"$how"
    succeeds "$kaldi_bin/copy-feats" "${options[@]}" ark:in ark:theirs
    succeeds cu-copy-matrix "${options[@]}" ark:in ark,scp:ours,ours.scp
    cmp ours theirs
    cmp <("$kaldi_bin/copy-feats" scp:ours.scp ark:- 2>err) <(cu-copy-matrix ark:theirs ark:- 2>err)
    cmp <("$kaldi_bin/copy-feats" ark:ours ark,t:- 2>err) <(cu-copy-matrix ark:theirs ark,t:- 2>err)
  done
  succeeds cu-copy-matrix --compress ark:- ark:empty <<<'a [ ] b [ 1 ]'
  equal "$("$kaldi_bin/copy-feats" ark:empty ark,t:- 2>err | xargs)" "a [ ] b [ 1 ]"
}

test_kaldis_arithmetic_options_mean_the_same() {
  needs_kaldi
  local option
  for option in --apply-{log,exp,softmax-per-row,power=3}; do
    "$kaldi_bin/copy-matrix" --scale=0.5 "$option" ark:- ark,t:theirs <<<'k [ -1 2; 0 3 ]' 2>err
    succeeds cu-copy-matrix --scale=0.5 "$option" ark:- ark,t:ours <<<'k [ -1 2; 0 3 ]'
    agree 1e-5 ours theirs
  done
}

test_kaldiio_and_numpy_read_what_is_written() {
  python3 -c 'import kaldiio' 2>/dev/null || skip "kaldiio is not installed"
  link_samples
  succeeds cu-copy-matrix ark:tables/feats.ark ark,scp:binary,binary.scp
  succeeds cu-copy-matrix --compress ark:tables/feats.ark ark:compressed.ark
  succeeds cu-copy-matrix --exact ark:tables/feats.ark ark,t:text
  succeeds cu-copy-matrix tables/feats.ark:5 first.npy
  succeeds cu-copy-matrix tables/feats.ark:5 first.csv
  python3 - <<'PYTHON'
import kaldiio, numpy
wanted, decoded = (dict(kaldiio.load_ark(f"tables/{n}.ark")) for n in ("feats", "feats-cm.decoded"))
for table, twin, error in ((kaldiio.load_scp("binary.scp"), wanted, 0),
                           (dict(kaldiio.load_ark("text")), wanted, 0),
                           (dict(kaldiio.load_ark("compressed.ark")), decoded, 1e-4)):
    assert list(table) == ["utt1", "utt2", "utt3"]
    assert all(abs(table[key] - twin[key]).max() <= error for key in table)
assert (numpy.load("first.npy") == wanted["utt1"]).all()
assert (numpy.loadtxt("first.csv", "float32", delimiter=",") == wanted["utt1"]).all()
PYTHON
}

test_kaldiios_numpy_entries_are_read() {
  python3 -c 'import kaldiio' 2>/dev/null || skip "kaldiio is not installed"
  python3 -c 'import kaldiio, numpy
kaldiio.save_ark("a", {"i": numpy.eye(2), "o": numpy.ones((300, 99))}, "s", write_function="numpy")'
  equal "$(cu-matrix-dim ark:a 2>err | xargs) $(cu-matrix-dim scp:s 2>err | xargs)" "i 2 2 o 300 99 i 2 2 o 300 99"
}

run_tests
