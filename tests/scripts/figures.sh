#!/usr/bin/env bash
# Tests the docs' tables against their CSV files, and the checker of the speed targets.
# shellcheck source=tests/scripts/tap.sh
source "$(dirname "$0")/tap.sh"
export PYTHONDONTWRITEBYTECODE=1

measured=$source_dir/docs/figures/h100-operations.csv
slow_down_cholesky='s/^(Cholesky,float,2048x2048,.*,21,)[0-9.]+,/\1777777,/'

needs_python() {
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null || skip "there is no Python 3.10"
}

copy_docs() { cp -r "$source_dir"/{README.md,docs} . && chmod -R u+w .; }

# targets LINE...: each is "OPERATION,SHAPE,MEASURE,TARGET,BASELINE".
targets() {
  grep '^set,' "$source_dir/speed-tests/scripts/targets.csv" >targets.csv
  printf '%s\n' "$@" | sed -E 's/([^,]*),([^,]*),/gpu,gpu,\1,float,\2,,padded,cumatrix,/' >>targets.csv
}

# results ROW...: each is "OPERATION SHAPE IMPLEMENTATION MICROSECONDS", and does 10^6 operations with
# an error of a thousandth of its time. The limit is 8.
results() {
  head -n 1 "$measured" >results.csv
  printf '%s\n' "$@" | awk '{ printf "%s,float,%s,,padded,warm,%s,gpu,G,no,%g,21,%g,0,1,%g,1,1,%g\n",
    $1, $2, $3, $4 / 1e3, $4, 1e3 / $4, 8 / $4 }' >>results.csv
}

check() { check_targets.py gpu results.csv --targets=targets.csv; }

# fails_with PHRASE COMMAND...: the check fails, and its report has the phrase.
fails_with() {
  local status=0
  "${@:2}" >out 2>err || status=$?
  ((status == 1)) || fail "${*:2} gave status $status: $(cat err)"
  holds out "$1"
}

test_the_tables_are_those_of_the_csv_files() {
  needs_python
  make_tables.py --check
}

test_a_changed_figure_is_noticed_and_rewritten() {
  needs_python
  copy_docs
  sed -i -E "$slow_down_cholesky" docs/figures/h100-operations.csv
  refuses "tables differ" make_tables.py --check --source=.
  cmp docs/performance.md "$source_dir/docs/performance.md"
  succeeds make_tables.py --source=.
  equal "$(diff docs/performance.md "$source_dir/docs/performance.md" | grep '^<' | cut -d '|' -f 2,3)" \
    " Cholesky | 777,777 "
}

test_a_lost_row_or_table_is_explained() {
  needs_python
  copy_docs
  sed -i '/table: headlines/d' README.md
  refuses "no page has the tables: headlines" make_tables.py --source=.
  sed -i '/^Cholesky,/d' docs/figures/h100-operations.csv
  refuses "there is no row with" make_tables.py --source=.
}

test_each_measure_allows_five_percent_and_no_more() {
  needs_python
  for bound in "us,10," "tops,0.1," times,1.25,limit speed-up,0.8,limit times,0.5,implementation=peer \
    speed-up,2,implementation=peer us-more,6,shape=2 error-times,2.5,shape=2; do
    targets "Sum,1,$bound"
    results "Sum 1 cumatrix 10.49" "Sum 1 peer 20" "Sum 2 cumatrix 4"
    succeeds check
    equal "$(cat out)" "1 met, 0 missed, 0 with no row"
    results "Sum 1 cumatrix 10.51" "Sum 1 peer 20" "Sum 2 cumatrix 4"
    fails_with "missed: gpu Sum float 1 " check
  done
}

test_a_target_with_no_row_fails() {
  needs_python
  results "Sum 1 cumatrix 1"
  for line in "Sum,1 2,us,10," "Sum,1,times,1,shape=2" "*,2,us,10,"; do
    targets "$line"
    fails_with "no row: gpu ${line%%,*} float 2 " check
  done
}

test_a_general_target_leaves_out_what_has_its_own() {
  needs_python
  results "Sum 1 cumatrix 8" "Pow 1 cumatrix 99" "Copy 1 cumatrix 16"
  targets "Pow,1,times,none,limit" "Copy,1,times,2,limit" "*,1,times,1,limit"
  succeeds check
  equal "$(cat out)" "2 met, 0 missed, 0 with no row"
}

test_a_miss_planted_in_the_real_figures_is_found() {
  needs_python
  check_targets.py gpu "$measured" --all >out || true
  grep -q '^met: gpu Cholesky ' out
  sed -E "$slow_down_cholesky" "$measured" >results.csv
  fails_with "missed: gpu Cholesky " check_targets.py gpu results.csv
}

test_a_bad_file_is_explained() {
  needs_python
  error_status=2
  refuses "cannot read 'targets.csv'" check
  targets "Sum,1,us,10,"
  refuses "cannot read 'results.csv'" check
  results "Sum 1 cumatrix 1" "Sum 2 cumatrix 1"
  refuses "has no set 'cpu', only: gpu" check_targets.py cpu results.csv --targets=targets.csv
  sed -i '3s/,G,/,H,/' results.csv
  refuses "both 'G' and 'H'" check
  while read -r bound phrase; do
    targets "Sum,1,$bound"
    refuses "line 2: $phrase" check
  done <<'END'
ms,10, measure is 'ms'
us,nan, target is 'nan'
us,0, target is '0'
times,1, the measure 'times' takes a 'baseline'
times,1,peer baseline has 'peer'
us,1,5,more it has 12 fields
END
}

# The speed tests are stubs here, except the one whose output the script has to parse.
test_measuring_ends_with_the_check() {
  needs_python
  mkdir speed-tests
  for name in sum matrix graph fft; do ln -s "$(type -P true)" "speed-tests/cu-$name-speed-test"; done
  printf '#!/bin/sh\nexec cu-vector-speed-test "$@" --seconds=0.0001\n' >speed-tests/cu-vector-speed-test
  chmod +x speed-tests/cu-vector-speed-test
  fails_with "no row: cpu/1 Sum float 16 " measure-targets.sh cpu results.csv
  if grep '^no row: .* VecVecOne .* cumatrix' out; then fail "VecVecOne has no row"; fi
  error_status=2 refuses "Usage" measure-targets.sh cpu
}

run_tests
