#!/usr/bin/env bash
# The porting table and the case table against the API.
# shellcheck source=tests/tap.sh
source "$(dirname "$0")/tap.sh"

porting=$source_dir/docs/porting-from-kaldi.md

functions_in() { grep -ohE '\bCu[A-Z][A-Za-z]*_[A-Z][A-Za-z0-9]*' "$@" | sort -u; }

test_every_function_that_the_docs_name_is_in_a_header() {
  functions_in "$source_dir"/{README.md,docs/*.md} >named
  (($(wc -l <named) > 200)) || fail "too few names were found"
  equal "$(comm -23 named <(functions_in "$source_dir"/include/cumatrix/*.h))" ""
}

test_every_operation_of_kaldi_has_a_row() {
  awk -F '|' '/^## / { class = substr($0, 4) }
    /^\|/ { count = split($2, names, ","); for (i = 1; i <= count; i++) print class, names[i] }' \
    "$porting" | awk '{ print $1, $2 }' | sort -u >listed
  awk 'NR > 1 { print $1, $2 }' \
    "$source_dir/tests/data/kaldi-operations.tsv" | sort -u >wanted
  (($(wc -l <wanted) > 200)) || fail "too few operations were found"
  equal "$(comm -23 wanted listed)" ""
}

test_every_function_is_called_by_a_test() {
  equal "$(comm -23 <(functions_in "$source_dir"/include/cumatrix/*.h) \
    <(functions_in -r --include='*.[ch]' "$source_dir"/{tests,tools}))" ""
}

run_tests
