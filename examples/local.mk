noinst_PROGRAMS += examples/gmm-loglikes examples/plda-score examples/tdnnf-forward
EXTRA_DIST += examples/example.h
examples_gmm_loglikes_LDADD = examples/libmodels.la libcumatrix.la
examples_plda_score_LDADD = libcumatrix.la
examples_tdnnf_forward_LDADD = examples/libmodels.la libcumatrix.la

# The speed tests time these too.
noinst_LTLIBRARIES += examples/libmodels.la
examples_libmodels_la_SOURCES = examples/gmm.c examples/gmm.h examples/tdnnf.c examples/tdnnf.h
