# Reads the public headers, and by the variable `form` prints one of these:
#
#   reference  the API reference, in Markdown
#   functions  each exported function's type, without the names of its parameters
#   layouts    statements of C that print each struct's layout and each constant's value
#   calls      a line for tests/runtime/misuse.c to call each function of the core library with

function trim(text) {
  gsub(/[ \n]+/, " ", text)
  sub(/^ /, "", text)
  sub(/ $/, "", text)
  return text
}

# Indented lines are code, and the rest is plain text.
function prose(text,   lines, count, i, line, result) {
  gsub(/^\/\* ?| *\*\/\n?$/, "", text)
  count = split(text, lines, "\n")
  for (i = 1; i <= count; i++) {
    line = lines[i]
    sub(/^ \* ?/, "", line)
    if (line ~ /^  /) line = "  " line
    else if (line !~ /`/) gsub(/[*<_]/, "\\\\&", line)
    result = result line "\n"
  }
  return result
}

function describe_function(text,   name, result, list, parameters, count, i, type, word, types, calls) {
  match(text, /Cu[A-Za-z0-9]+_[A-Za-z0-9]+\(/)
  name = substr(text, RSTART, RLENGTH - 1)
  result = trim(substr(text, 1, RSTART - 1))
  list = substr(text, RSTART + RLENGTH)
  sub(/\).*/, "", list)
  count = split(list, parameters, ", ")
  for (i = 1; i <= count; i++) {
    type = parameters[i]
    word = ""
    if (match(type, /[ *][a-z_0-9]+$/)) {
      word = substr(type, RSTART + 1)
      type = trim(substr(type, 1, RSTART))
    }
    types = types (i > 1 ? ", " : "") type
    gsub(/const ?/, "", type)
    gsub(/ ?\* ?/, "_p", type)
    if (word != "") calls = calls (i > 1 ? ", " : "") "give_" type "(" i ", \"" word "\")"
  }
  if (form == "functions") print name ": " result " (" types ")"
  if (form == "calls" && FILENAME !~ /(ivector|mpi|nnet3|speech)\.h$/)
    print (result == "CuStatus" ? "CHECKED(" : "UNCHECKED(") name ", " calls ")"
}

function describe_fields(text,   name, parts, count, i) {
  match(text, /[A-Za-z0-9]+;$/)
  name = substr(text, RSTART, RLENGTH - 1)
  print "SIZE(" name ");"
  gsub(/^.*[{]|; [}].*$|\[[0-9]*\]/, "", text)
  count = split(text, parts, /[;,]/)
  for (i = 1; i <= count; i++) {
    sub(/.*[ *]/, "", parts[i])
    if (parts[i] !~ /private|reserved/) print "FIELD(" name ", " parts[i] ");"
  }
}

function describe(text) {
  while (match(text, /\/\*([^*]|\*[^\/])*\*\//)) text = substr(text, 1, RSTART - 1) substr(text, RSTART + RLENGTH)
  text = trim(text)
  if (text ~ /^typedef struct.*[{]/) {
    if (form == "layouts") describe_fields(text)
  } else if (text ~ /^enum/) {
    for (; form == "layouts" && match(text, /kCu[A-Za-z0-9]+ =/); text = substr(text, RSTART + RLENGTH))
      print "CONSTANT(" substr(text, RSTART, RLENGTH - 2) ");"
  } else if (text ~ /^typedef/) {
    if (form == "functions") print text
  } else if (text !~ /^static/) {
    describe_function(text)
  }
}

function finish_declaration() {
  if (form != "reference") describe(code)
  else if (code !~ /^static inline [^(]*cumatrix_/) {
    if (code ~ /^static/) sub(/ [{]\n.*/, ";\n", code)
    printf "```c\n%s```\n\n%s", code, comment != "" ? prose(comment) "\n" : ""
  }
  code = comment = ""
}

BEGIN { if (form == "reference") print "# API reference\n" }

FNR == 1 {
  depth = 0
  if (form == "reference") {
    name = FILENAME
    sub(/.*\//, "", name)
    print "## " name "\n"
  }
}

code == "" && (in_comment || /^\/\*/) {
  if (!/clang-format/) comment = comment $0 "\n"
  in_comment = !/\*\/$/
  next
}

code == "" && /^(#|CUMATRIX_|$)/ {
  if (form == "reference" && comment != "") print prose(comment)
  comment = ""
  next
}

{
  code = code $0 "\n"
  depth += gsub(/[{]/, "{") - gsub(/[}]/, "}")
  if (depth == 0 && /[;}]( *\/\*.*)?$/) finish_declaration()
}
