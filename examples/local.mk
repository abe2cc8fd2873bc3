noinst_PROGRAMS += examples/gmm-loglikes
examples_gmm_loglikes_LDADD = libcumatrix.la
