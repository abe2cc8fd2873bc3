# Prints a table of 13 features, with an utterance for each number in the variable `lengths`. The
# features drift, so that each part of a long utterance has its own x-vector.
BEGIN {
  for (u = 1; u <= split(lengths, frames, " "); u++) {
    printf "u%d [", u
    for (t = 0; t < frames[u]; t++) {
      print ""
      for (d = 1; d <= 13; d++) printf " %d", (t * d + u) % 17 - 8 + int(t / 1000)
    }
    print " ]"
  }
}
