# Turns a program's --help into its manual page. The variables `name` and `version` must be set.

function escaped(text) {
  gsub(/\\/, "\\e", text)
  gsub(/-/, "\\-", text)
  return "\\&" text
}

/^ *Usage:/ { part = "usage" }
/^Options:/ { part = "options"; next }
/^$/ { next }
part == "" { description = description escaped($0) (/^ / || /:$/ ? "\n.br\n" : "\n") }
part == "usage" { sub(/^ *(Usage|or): /, ""); synopsis = synopsis escaped($0) "\n" }
part == "options" { option = $1; $1 = ""; options = options ".TP\n.B " escaped(option) "\n" escaped(substr($0, 2)) "\n" }

END {
  if (options == "") exit 1
  printf ".TH %s 1 \"\" \"cumatrix %s\"\n.SH NAME\n%s \\- a program of cumatrix\n", toupper(name), version, name
  printf ".SH SYNOPSIS\n.nf\n%s.fi\n.SH DESCRIPTION\n%s.SH OPTIONS\n%s", synopsis, description, options
}
