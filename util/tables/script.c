// Reads Kaldi's script (scp) files, in which each line gives a key and the location of its object.
#include "cumatrix/log.h"
#include "util/tables/tables.h"
#include "util/text.h"

static CuStatus read_line(cmx_input *in, cmx_bytes *line, char **key, char **location) {
  char *text = NULL;
  do {
    // The previous line's end is consumed only now, so that an error in that line had the right
    // line number.
    cmx_accept_line_end(in);
    if (cmx_peek(in) == EOF) return in->error == 0 ? kCuOk : kCuErrorIo;
    line->size = 0;
    CMX_TRY(cmx_read_line(in, kCmxMaxScriptLineLength, line));
    text = cmx_trim(cmx_skip_byte_order_mark(line->data));
  } while (text[0] == '\0');
  const char *word = strsep(&text, " \t");
  if (cmx_check_key(word) != kCuOk) return kCuErrorFormat;
  if (text == NULL) return cmx_malformed("the key '%.100s' has no location", word);
  *key = (char *)word;
  *location = cmx_trim(text);
  if (**location != '[') return kCuOk;
  return cmx_malformed("this is an archive: read it with 'ark:'");
}

CuStatus cmx_read_script_line(cmx_input *in, cmx_bytes *line, char **key, char **location) {
  *key = *location = NULL;
  return cmx_input_locate(in, NULL, read_line(in, line, key, location));
}

CuStatus cmx_fetch(cmx_fetcher *f, const char *location, CuFileFlags flags, cmx_read_spec spec,
                   cmx_destination to) {
  cmx_range range;
  CMX_TRY(cmx_bytes_set_text(&f->location, location));
  CMX_TRY(cmx_split_range(f->location.data, &range));
  if (range.axes == 0 || f->loaded.size == 0 || strcmp(f->loaded.data, f->location.data) != 0 ||
      !cmx_same_spec(f->spec, spec)) {
    f->loaded.size = 0;
    f->spec = spec;
    CMX_TRY(cmx_input_reopen(&f->in, f->location.data, flags));
    CMX_TRY(cmx_read_located_object(&f->in, spec, &f->object));
    CMX_TRY(cmx_bytes_set_text(&f->loaded, f->location.data));
  }
  return cmx_assign_object(to, &f->object, &range);
}

void cmx_fetcher_free(cmx_fetcher *f) {
  cmx_input_close(&f->in, kCuOk);
  cmx_stored_free(&f->object);
  free(f->location.data);
  free(f->loaded.data);
}

bool cmx_skips_error(const cmx_table_options *options, CuStatus status) {
  if (!options->permissive || (status != kCuErrorIo && status != kCuErrorFormat)) return false;
  CuLog_Write(kCuLogWarning, "Skipping an error, because of the option 'p': %s", cmx_cause());
  return true;
}
