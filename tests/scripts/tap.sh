# shellcheck shell=bash
# The harness of the shell tests. A test is a function named test_*. It runs in an empty folder and
# ends at its first failing command. The script that sources this ends with `run_tests`.

build=$PWD
source_dir=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
PATH=$build/speed-tests:$build/tools:$build/examples:$build/tests/hosts:$source_dir/speed-tests/scripts:$PATH
readonly skipped=77
error_status=1 # the exit status that `refuses` expects

skip() {
  echo "$1"
  exit $skipped
}

fail() {
  echo "$1"
  exit 1
}

# Whether configure defined a macro.
configured() { grep -q "^#define $1 " "$build/config.h"; }

needs_gpu() {
  cu-vector-speed-test --use-gpu=yes --sizes=1 --seconds=0.0001 &>/dev/null && return
  [[ ${CUMATRIX_REQUIRE_GPU-} != 1 ]] || fail "there is no GPU"
  skip "there is no GPU"
}

# These leave the command's output in the files `out` and `err`.
succeeds() { "$@" >out 2>err || fail "$* failed: $(cat err)"; }

refuses() {
  local phrase=$1 status=0
  shift
  "$@" >out 2>err || status=$?
  ((status == error_status)) || fail "$* gave status $status"
  holds err "$phrase"
}

holds() { grep -qF -- "$2" "$1" || fail "$1 lacks '$2': $(cat "$1")"; }
equal() { [[ $1 == "$2" ]] || fail "got '$1', not '$2'"; }

# agree TOLERANCE FILE FILE: the same words, with numbers no further apart than that.
agree() {
  paste <(xargs -n 1 <"$2") <(xargs -n 1 <"$3") | awk -v most="$1" '
    $1 ~ /^-?[0-9]/ && $2 ~ /^-?[0-9]/ { numbers++; if (($1 - $2) ^ 2 <= most ^ 2) next }
    $1 != $2 { print "word " NR ": " $0; exit 1 }
    END { if (!numbers) exit 1 }' || fail "$2 and $3 differ"
}

# close TOLERANCE FILE FILE: the text tables have the same keys, and are within that relative Frobenius distance.
close() {
  paste <(tr -s ' \n' '\n' <"$2") <(tr -s ' \n' '\n' <"$3") | awk -v most="$1" '
    $1 ~ /^-?[0-9]/ && $2 ~ /^-?[0-9]/ { distance += ($1 - $2) ^ 2; size += $2 ^ 2; next }
    $1 != $2 { print "word " NR ": " $0; size = 0; exit }
    END { if (size > 0) print "distance " sqrt(distance / size); exit !(size > 0 && distance <= most ^ 2 * size) }' ||
    fail "$2 and $3 differ"
}

# peak COMMAND...: prints the command's peak memory in kilobytes.
peak() {
  ASAN_OPTIONS=quarantine_size_mb=0 python3 -c 'import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)' "$@"
}

# stays_flat ENTRY COMMAND...: the command takes no more memory for ten times as many entries.
stays_flat() {
  command -v python3 >/dev/null || skip "there is no Python"
  local few many
  for ((i = 0; i < 5000; i++)); do echo "utterance$i $1"; done >many.scp
  head -n 500 many.scp >few.scp
  few=$(peak "${@:2}" scp:few.scp ark:/dev/null) && many=$(peak "${@:2}" scp:many.scp ark:/dev/null)
  ((many < few + 1024)) || fail "$2 grew from $few KB to $many KB"
}

# Prints a variable of the Makefile, which must be on one line.
made_with() { sed -n "s/^$1 = *//p" "$build/Makefile"; }

kaldi_bin=$(sed -n 's|^KALDI_LDFLAGS = -L\(.*\)/lib .*|\1/bin|p' "$build/Makefile" 2>/dev/null)
needs_kaldi() { [[ -x $kaldi_bin/copy-feats ]] || skip "the build is not --with-kaldi"; }

run_tests() {
  local name number=0 output
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  for name in $(compgen -A function test_); do
    mkdir "$scratch/$name"
    output=$(set -e && cd "$scratch/$name" && exec 2>&1; "$name")
    case $? in
      0) echo "ok $((++number)) - ${name#test_}" ;;
      "$skipped") echo "ok $((++number)) - ${name#test_} # SKIP $output" ;;
      *) printf 'not ok %d - %s\n# %s\n' $((++number)) "${name#test_}" "${output//$'\n'/$'\n# '}" ;;
    esac
  done
  echo "1..$number"
}
