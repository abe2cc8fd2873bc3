EXTRA_DIST += docs/figures scripts/manual-page.awk scripts/read-headers.awk \
  docs/adding-a-primitive.md docs/adding-an-operation.md docs/architecture.md docs/building.md \
  docs/embedding.md docs/files.md docs/gemm.md docs/graphs.md docs/mpi.md docs/nnet3-forward.md \
  docs/nnet3.md docs/performance.md \
  docs/porting-from-kaldi.md docs/profiling.md docs/rules.md docs/speech.md \
  docs/speed-tests.md docs/transcribing.md docs/types.md

.PHONY: docs
docs: api-reference.md
api-reference.md: $(pkginclude_HEADERS) scripts/read-headers.awk
	$(AM_V_GEN)$(AWK) -v form=reference -f $(srcdir)/scripts/read-headers.awk $(public_headers) >$@
CLEANFILES += api-reference.md

if CAN_RUN
manual_pages = $(bin_PROGRAMS:$(EXEEXT)=.1)
man1_MANS = $(manual_pages)
CLEANFILES += $(manual_pages)

$(manual_pages): $(bin_PROGRAMS) scripts/manual-page.awk
	$(AM_V_GEN)$(@:.1=) --help 2>&1 | $(AWK) -v name=`basename $@ .1` -v version=$(VERSION) \
	  -f $(srcdir)/scripts/manual-page.awk >$@.new && mv $@.new $@
endif
