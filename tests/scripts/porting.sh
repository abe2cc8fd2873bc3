#!/usr/bin/env bash
# Checks the API against the docs, against the list of Kaldi's operations, and against the tests.
# shellcheck source=tests/scripts/tap.sh
source "$(dirname "$0")/tap.sh"

porting=$source_dir/docs/porting-from-kaldi.md

functions_in() { grep -ohE '\bCu[A-Z][A-Za-z0-9]*_[A-Z][A-Za-z0-9]*' "$@" | sort -u; }

test_every_function_that_the_docs_name_is_in_a_header() {
  functions_in "$source_dir"/{README.md,docs/*.md} >named
  (($(wc -l <named) > 200)) || fail "too few names were found"
  equal "$(comm -23 named <(functions_in "$source_dir"/include/cumatrix/*.h))" ""
}

# unported PAGE: prints each of Kaldi's operations that has neither a row in the page nor a declared
# function under the naming rule, by which Class::Name is Class_Name and a CuArray is a CuVector.
unported() {
  awk -F '|' '/^## / { class = substr($0, 4) }
    /^\|/ { count = split($2, names, ","); for (i = 1; i <= count; i++) print class, names[i] }' \
    "$1" | awk '{ print $1, $2 }' >ported
  awk -v form=functions -f "$source_dir/scripts/read-headers.awk" "$source_dir"/include/cumatrix/*.h |
    awk -F '[_:]' '/^Cu/ { print $1, $2; if ($1 == "CuVector") print "CuArray", $2 }' >>ported
  awk 'NR > 1 { print $1, $2 }' "$source_dir/tests/data/kaldi-operations.tsv" | sort -u >wanted
  (($(wc -l <wanted) > 200)) || fail "too few operations were found"
  comm -23 wanted <(sort -u ported)
}

test_every_operation_of_kaldi_has_a_row_or_follows_the_naming_rule() {
  equal "$(unported "$porting")" ""
}

test_a_missing_row_is_noticed() {
  grep -v '^| RowData |' "$porting" >page.md
  equal "$(unported page.md)" "CuMatrix RowData"
}

# C without its comments, strings and characters.
only_code() {
  awk '{
    rest = $0
    while (rest != "") {
      if (in_comment) {
        if (!match(rest, /\*\//)) break
        in_comment = 0
      } else if (match(rest, /\/\/.*|\/\*|"([^"\\]|\\.)*"|\047([^\047\\]|\\.)*\047/)) {
        print substr(rest, 1, RSTART - 1)
        in_comment = substr(rest, RSTART, 2) == "/*"
      } else {
        print rest
        break
      }
      rest = substr(rest, RSTART + RLENGTH)
    }
  }'
}

test_a_name_in_a_comment_or_a_string_is_not_a_call() {
  only_code >code <<'C'
CuA_Yes("// \" CuA_String", '"'); CuB_Yes(); // CuA_Line
/* CuA_Block "
   CuB_Block */ CuC_Yes(/* CuC_Block */ CuD_Yes);
C
  equal "$(functions_in code | xargs)" "CuA_Yes CuB_Yes CuC_Yes CuD_Yes"
}

test_every_function_is_called_by_a_test() {
  find "$source_dir"/{tests,tools} -name '*.[ch]' ! -name every-call.h -exec cat {} + | only_code >code
  equal "$(comm -23 <(functions_in "$source_dir"/include/cumatrix/*.h) <(functions_in code))" ""
}

run_tests
