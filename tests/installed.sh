#!/usr/bin/env bash
# Usage: tests/installed.sh PREFIX
# Uses the installation in PREFIX as an outside project would. The build tree should be gone.
# shellcheck source=tests/scripts/tap.sh
source "$(dirname "$0")/scripts/tap.sh"

prefix=$(cd "$1" && pwd)
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
first=$source_dir/examples/first.c

runs() {
  succeeds "$@"
  holds out "sums to 1.0000"
}

links_no_shared_cumatrix() { ! readelf --dynamic "$1" | grep libcumatrix || fail "$1 is not static"; }

test_the_speed_test_runs() {
  succeeds "$prefix/bin/cu-vector-speed-test" --seconds=0.001
  holds out "Tests succeeded."
}

test_each_program_has_a_manual_page() {
  for program in "$prefix"/bin/*; do holds "$prefix/share/man/man1/${program##*/}.1" '\-\-help'; done
}

test_pkg_config_links_the_shared_library() {
  read -ra flags < <(pkg-config --cflags --libs cumatrix)
  succeeds cc -std=c99 -pedantic -Werror "$first" "${flags[@]}" -Wl,-rpath,"$prefix/lib"
  runs ./a.out
}

test_pkg_config_links_the_static_library() {
  read -ra flags < <(pkg-config --static --cflags --libs cumatrix)
  succeeds cc -std=c99 -pedantic -Werror "$first" "${flags[@]/#-lcumatrix/-l:libcumatrix.a}"
  links_no_shared_cumatrix a.out
  runs ./a.out
}

test_pkg_config_links_a_wholly_static_program() {
  read -ra flags < <(pkg-config --static --cflags --libs cumatrix)
  succeeds cc -static "$first" "${flags[@]}"
  runs ./a.out
}

test_pkg_config_links_the_mpi_library() {
  pkg-config --exists cumatrix-mpi || skip "the build is not --with-mpi"
  read -ra flags < <(pkg-config --cflags --libs cumatrix-mpi)
  succeeds cc -D_GNU_SOURCE -I"$source_dir" "$source_dir"/{examples/gmm-train.c,tools/program.c} "${flags[@]}" -lm
}

# Writes speech.c, a whole program that transcribes a second of noise.
write_speech_program() {
  [[ -f $prefix/include/cumatrix/speech.h ]] || skip "the build has no Jansson"
  cat >speech.c <<'PROGRAM'
#include <cumatrix/speech.h>
#include <stdio.h>
static void print(void *unused, const CuSpeechSegment *s) { printf("heard %s\n", s->text); }
int main(int argc, char **argv) {
  static float samples[16000];
  for (int i = 0; i < 16000; i++) samples[i] = (float)(i * i % 997) / 997;
  const CuAudioClip clip = {samples, 16000, 16000};
  CuSpeechModel *model;
  return CuSpeechModel_Open(&model, argv[1], NULL) ||
         CuSpeechModel_Transcribe(model, &clip, 1, &(CuTranscribeOptions){.on_segment = print}) ||
         CuSpeechModel_Close(model);
}
PROGRAM
}

transcribes() {
  succeeds "$1" "$source_dir/tests/data/wav2vec2"
  holds out "heard "
}

test_pkg_config_links_the_speech_library() {
  write_speech_program
  read -ra flags < <(pkg-config --cflags --libs cumatrix-speech)
  succeeds cc -std=c99 -pedantic -Werror speech.c "${flags[@]}" -Wl,-rpath,"$prefix/lib"
  transcribes ./a.out
  read -ra flags < <(pkg-config --static --cflags --libs cumatrix-speech)
  succeeds cc -static speech.c "${flags[@]}"
  transcribes ./a.out
}

test_cmake_finds_the_speech_library() {
  write_speech_program
  cat >CMakeLists.txt <<LISTS
cmake_minimum_required(VERSION 3.16)
project(outside C)
find_package(cumatrix REQUIRED)
add_executable(speech speech.c)
target_link_libraries(speech cumatrix::speech)
LISTS
  succeeds cmake -S . -B made -DCMAKE_PREFIX_PATH="$prefix"
  succeeds cmake --build made
  transcribes made/speech
}

build_with_cmake() {
  cat >CMakeLists.txt <<LISTS
cmake_minimum_required(VERSION 3.16)
project(outside C)
find_package(cumatrix 0.1 REQUIRED)
foreach(kind cumatrix static)
  add_executable(with-\${kind} "$first")
  target_link_libraries(with-\${kind} cumatrix::\${kind})
endforeach()
LISTS
  succeeds cmake -S . -B made -DCMAKE_PREFIX_PATH="$1"
  succeeds cmake --build made
  links_no_shared_cumatrix made/with-static
  runs made/with-cumatrix
  runs made/with-static
}

test_cmake_finds_both_libraries() { build_with_cmake "$prefix"; }

test_cmake_follows_a_moved_prefix() {
  mkdir moved
  cp -a "$prefix"/{include,lib} moved
  build_with_cmake "$PWD/moved"
  ! grep -rE "$prefix/(lib|include)" made || fail "the build still uses $prefix"
}

run_tests
