noinst_PROGRAMS += examples/gmm-loglikes examples/plda-score
EXTRA_DIST += examples/example.h
examples_gmm_loglikes_LDADD = libcumatrix.la
examples_plda_score_LDADD = libcumatrix.la
