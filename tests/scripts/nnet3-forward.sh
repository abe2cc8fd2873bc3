#!/usr/bin/env bash
# Tests nnet3-forward, and the examples that follow it, against Kaldi's results. make.sh generates
# those in tests/data/speech and in tests/data/recipes.
# shellcheck source=tests/scripts/tap.sh
source "$(dirname "$0")/tap.sh"

data=$source_dir/tests/data/speech
device=--use-gpu=no
ivectors=--ivectors=ark:$data/ivectors.txt
online=(--online-ivectors=ark:ivectors.ark --online-ivector-period=10)

needs_audio() { configured CMX_HAVE_SNDFILE || skip "there is no libsndfile"; }
link_recipes() { ln -sfn "$source_dir"/tests/data/recipes/* .; }

forward() { nnet3-forward "$device" "${@:2}" "$1" "ark:$data/feats-8.ark" ark,t:-; }
chain() { nnet3-forward "$device" --frame-subsampling-factor=3 "$@"; }
xvectors() { nnet3-forward "$device" --xvector "${@:2}" "$data/xvector.raw" "$1" ark,t:-; }

# lengths 'FRAMES...': prints an rspecifier of utterances of those lengths.
lengths() { echo "ark:awk -v lengths='$1' -f $source_dir/tests/data/recipes/lengths.awk |"; }

# ---- Kaldi's results ----

test_models_give_kaldis_outputs_whole_and_streamed() {
  for chunk in --chunk={0,1,7}; do
    for factor in 1 3; do
      for model in chain.mdl chain.txt; do
        succeeds forward "$data/$model" "$ivectors" "$chunk" --frame-subsampling-factor=$factor
        close 1e-4 out "$data/chain-$factor.txt"
      done
      succeeds forward "$data/tdnn.raw" "$chunk" --frame-subsampling-factor=$factor
      close 1e-4 out "$data/tdnn-$factor.txt"
    done
    succeeds forward "$data/xvector.raw" "$chunk" --xvector --min-chunk-size=5 --pad-input=false
    holds err "Skipping one"
    close 1e-4 out "$data/xvector.txt"
  done
}

test_lower_precision_weights_stay_close() {
  for pair in half:3e-3 bfloat16:3e-2 int8:5e-2; do
    succeeds forward "$data/chain.mdl" "$ivectors" "--weights=${pair%:*}"
    close "${pair#*:}" out "$data/chain-1.txt"
    if (close 1e-5 out "$data/chain-1.txt"); then fail "${pair%:*} was not used"; fi
  done
}

test_chunks_are_those_of_nnet3_compute() {
  link_recipes
  for chunk in --chunk={0,4}; do
    succeeds chain "$chunk" "${online[@]}" --use-priors final.mdl ark:feats.ark ark,t:-
    close 1e-4 out scores.txt
    succeeds chain "$chunk" --frames-per-chunk=21 --extra-left-context=7 --extra-right-context=4 \
      --extra-left-context-initial=0 --extra-right-context-final=2 birnn.raw ark:feats.ark ark,t:-
    close 1e-4 out birnn.txt
  done
}

test_a_bidirectional_model_cuts_a_long_utterance_by_default() {
  link_recipes
  succeeds chain --frames-per-chunk=3000 --extra-{left,right}-context=100 --extra-left-context-initial=0 \
    --extra-right-context-final=0 birnn.raw "$(lengths '2999 6500')" ark:wanted
  succeeds chain birnn.raw "$(lengths '2999 6500')" ark:-
  cmp out wanted
}

test_long_and_short_xvectors_are_the_recipes() {
  link_recipes
  succeeds xvectors "$(lengths '20000 20 12 10010 1')"
  for key in u{1..5}; do close 1e-4 <(grep "^$key " out) <(grep "^$key " xvectors.txt); done
  succeeds xvectors "$(lengths '70 10 71')" --chunk-size=30 --min-chunk-size=11 --pad-input=false
  holds err "Skipping u2"
  close 1e-4 out xvectors-unpadded.txt
}

test_a_models_own_configs_lead_from_audio_to_kaldis_scores() {
  needs_audio
  link_recipes
  local audio=(--config=conf/online.conf --segments=segments --utt2spk=ark:utt2spk)
  succeeds chain "${audio[@]}" --use-priors final.mdl scp:wav.scp ark,t:-
  close 1e-4 out scores.txt
  succeeds chain "${audio[@]}" --frames-per-chunk=20 --cmvn-config=conf/online_cmvn.conf \
    --global-cmvn-stats=ivector/global_cmvn.stats final.mdl scp:wav.scp ark,t:-
  close 1e-4 out scores-cmvn.txt
}

test_two_wav_files_give_kaldis_plda_scores() {
  needs_audio
  link_recipes
  succeeds nnet3-forward "$device" --xvector --mfcc-config=conf/mfcc.conf --vad-config=conf/vad.conf \
    --cmn-window=100 "$data/xvector.raw" scp:wav.scp ark:both
  succeeds plda-score "$device" --binary=false --mean=mean.vec --lda=transform.mat plda ark:both ark:both -
  close 1e-4 <(tr -d '][' <out | xargs) <(cut -d ' ' -f 3 plda-scores.txt | xargs)
}

# ---- Batches ----

# The lengths make batches of many utterances and of one, and a batch that needs several calls. A GPU
# has larger batches, and gets three.
test_batches_change_neither_the_outputs_nor_their_order() {
  link_recipes
  cu-copy-matrix "$(lengths "$(echo 1 2 3{,,}{,,}{,,}{,,}{,,}{,} 900 800 50 7000 5 1536 9000 4000 9)")" ark:many
  for model in "$data/tdnn.raw" birnn.raw; do
    succeeds chain "$model" ark:many ark,t,f:alone
    succeeds chain "$model" ark:many ark,t:together
    close 1e-5 together alone
  done
}

# In binary, an utterance of over 16384 frames is written in parts.
test_a_long_utterance_is_the_same_in_binary_and_in_text() {
  cu-copy-matrix "$(lengths '9 16400 5')" ark:long
  for options in --chunk=0 --frames-per-chunk=150 '--frames-per-chunk=900 --chunk=400'; do
    read -ra options <<<"$options"
    succeeds chain "${options[@]}" "$data/tdnn.raw" ark:long ark,t:text
    succeeds chain "${options[@]}" "$data/tdnn.raw" ark:long ark,scp:binary,binary.scp
    cu-copy-matrix scp:binary.scp ark,t:converted
    close 1e-5 converted text
  done
}

test_a_flushed_output_does_not_wait_for_the_next_utterance() {
  mkfifo questions answers
  nnet3-forward "$device" --xvector "$data/xvector.raw" ark:- ark,t,f:- <questions >answers 2>err &
  exec 3>questions 4<answers
  cu-copy-matrix "$(lengths 30)" ark:- >&3
  read -r -t 60 key _ <&4 || fail "there was no answer"
  equal "$key" u1
  exec 3>&-
  wait $!
}

test_everything_matches_on_a_gpu() {
  needs_gpu
  device=--use-gpu=yes
  test_models_give_kaldis_outputs_whole_and_streamed
  test_lower_precision_weights_stay_close
  test_chunks_are_those_of_nnet3_compute
  test_long_and_short_xvectors_are_the_recipes
  test_batches_change_neither_the_outputs_nor_their_order
  test_a_long_utterance_is_the_same_in_binary_and_in_text
  if configured CMX_HAVE_SNDFILE; then
    test_a_models_own_configs_lead_from_audio_to_kaldis_scores
    test_two_wav_files_give_kaldis_plda_scores
  fi
}

# This catches the host reading GPU memory, and operands on different devices, without a GPU.
test_the_librarys_gpu_cases_pass_on_a_fake_gpu() {
  CUMATRIX_FAKE_GPU=1 CUMATRIX_REQUIRE_GPU=1 srcdir=$source_dir succeeds "$build/tests/cu-nnet3-test" '[gpu]'
  holds out "ok 1 - each_family_gives_kaldis_outputs"
}

test_memory_stays_flat_over_ten_times_the_utterances() {
  stays_flat "$data/feats-8.ark:5" nnet3-forward "$device" --chunk=20 "$data/tdnn.raw"
}

# The features take 64 bytes a frame, and the scores would take 2000.
test_a_long_utterance_needs_memory_only_for_its_features() {
  command -v python3 >/dev/null || skip "there is no Python"
  local peaks=()
  printf '%s\n' '<Nnet3>' 'input-node name=input dim=13' \
    "output-node name=output input=Append($(printf 'input, %.0s' {1..39})input)" '' \
    '<NumComponents> 0 </Nnet3>' >wide.raw
  for frames in 20000 60000; do
    cu-copy-matrix "$(lengths $frames)" ark:long
    peaks+=("$(peak nnet3-forward "$device" wide.raw ark:long ark:/dev/null)")
  done
  ((peaks[1] - peaks[0] < 40000 * 200 / 1024)) || fail "it grew from ${peaks[0]} KB to ${peaks[1]} KB"
}

test_short_pieces_do_not_put_all_of_an_xvectors_chunks_in_memory() {
  command -v python3 >/dev/null || skip "there is no Python"
  local whole pieces command=(nnet3-forward "$device" --xvector --chunk-size=1000 "$data/xvector.raw" ark:long ark:/dev/null)
  cu-copy-matrix "$(lengths 60000)" ark:long
  whole=$(peak "${command[@]}") pieces=$(peak "${command[0]}" --chunk=10 "${command[@]:1}")
  ((pieces < whole + 4096)) || fail "it grew from $whole KB to $pieces KB"
}

# ---- Bad input ----

test_unsupported_parts_of_a_model_are_refused_by_name() {
  edited() { sed "$2" "$data/chain.txt" >model && refuses "$1" forward model "$ivectors"; }
  edited "<MaxpoolingComponent>, which is not supported" s/RectifiedLinear/Maxpooling/g
  edited "Failover is not supported" 's/input=Sum(/input=Failover(/'
  edited "ReplaceIndex is supported only for the i-vector" 's/input=lda$/input=ReplaceIndex(lda, t, 0)/'
  edited "is recurrent" 's/input=t1.affine$/input=t2.noop/'
  edited "no node named 'nothing'" 's/input=lda$/input=nothing/'
  edited "lda does not fit its input" 's/name=input dim=13/name=input dim=14/'
  head -c 9000 "$data/chain.mdl" >model
  refuses "model, byte 9000" forward model "$ivectors"
}

test_an_utterance_that_gives_no_statistics_is_skipped() {
  local nnet3=$source_dir/tests/data/nnet3
  succeeds nnet3-forward "$device" "$nnet3/xvector.raw" "ark:$nnet3/feats.ark" ark,t:-
  holds err "Skipping one: it is shorter than the model's context"
  equal "$(grep -o '^[a-z]*' out | xargs)" "long short"
}

test_options_that_do_not_fit_are_named() {
  link_recipes
  while IFS=\| read -r phrase line; do
    read -ra options <<<"$line"
    refuses "$phrase" chain "${options[@]}" final.mdl ark:feats.ark ark:-
  done <<CASES
see --ivectors|
only one of|$ivectors ${online[*]}
needs --online-ivector-period|${online[0]}
check --online-ivector-period|${online[0]} --online-ivector-period=1
cannot be used with online i-vectors|${online[*]} --cmn-window=300
must be given together|${online[*]} --cmvn-config=conf/online_cmvn.conf
must be mfcc or fbank|${online[*]} --feature-type=plp
--chunk must be|--chunk=-1
--chunk-size must be|--chunk-size=0
alice-1: it has no i-vector|$ivectors
CASES
  refuses "has 23 features, but the model takes 13" nnet3-forward "$data/tdnn.raw" "ark:$data/feats-1.ark" ark:-
}

test_a_failed_run_leaves_the_old_output_and_no_other_file() {
  mkdir folder
  echo old | tee folder/scores.ark >folder/scores.scp
  cu-copy-matrix "$(lengths '2000 2000 2000')" ark:good
  cat good "$data/feats-1.ark" >wide
  head -c -9 good >short
  for input in wide:'has 23 features' short:u3; do
    refuses "${input#*:}" chain "$data/tdnn.raw" "ark:${input%:*}" ark,scp:folder/scores.ark,folder/scores.scp
    equal "$(cat folder/* | xargs)" "old old"
  done
  for frames in 9 17000; do refuses "No space left" chain "$data/tdnn.raw" "$(lengths $frames)" ark:/dev/full; done
}

# ---- Kaldi's decoders ----

search=(--acoustic-scale=1 --determinize-lattice=false)

# A loop over eight phones, each of which is a word. Phone p has the transition ids 2p - 1 and 2p.
prepare_decoding() {
  needs_kaldi
  link_recipes
  PATH=$PATH:$kaldi_bin
  for p in {1..8}; do printf '%s\n' "0 $p $((2 * p)) $p 0.1" "$p $p $((2 * p - 1)) 0" "$p 0 0 0"; done |
    cat - <(echo 0) | fstcompile - HCLG.fst
}

# kaldi_decodes OPTION...: writes the words that Kaldi finds on its own to the file `wanted`.
kaldi_decodes() {
  succeeds nnet3-latgen-faster "${search[@]}" --frame-subsampling-factor=3 "$@" final.mdl HCLG.fst \
    ark:feats.ark ark:/dev/null ark,t:wanted
  (($(wc -w <wanted) > 9)) || fail "the graph gives too few words to compare"
}

test_the_pipe_into_latgen_faster_mapped_gives_kaldis_words() {
  needs_audio
  prepare_decoding
  kaldi_decodes "${online[@]}"
  chain --config=conf/online.conf --segments=segments --utt2spk=ark:utt2spk --use-priors final.mdl scp:wav.scp ark:- |
    latgen-faster-mapped "${search[@]}" final.mdl HCLG.fst ark:- ark:/dev/null ark,t:words
  cmp words wanted
}

test_a_decodable_interface_gives_kaldis_words() {
  prepare_decoding
  printf '%s [ 0.5 -1 2 %s ]\n' alice-1 0 alice-2 1 bob-1 -1 >fixed
  kaldi_decodes --ivectors=ark:fixed
  succeeds kaldi-decode final.mdl HCLG.fst ark:feats.ark ark:fixed
  equal "$(xargs <out)" "$(xargs <wanted)"
}

run_tests
