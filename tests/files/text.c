// Text as people save it, and numbers as text.
#include <locale.h>
#include <stdlib.h>

#include "tests/files/support.h"
#include "util/decimal.h"

TEST(untidy_text_gives_the_clean_numbers, kOnHost) {
  static const char *const kFiles[] = {
      "1.5,-2\r3,4\r",
      "1.5, -2\n3 , 4",
      "1.5,\t-2\n3,\t4\n",
      "1,5 -2\n3 4\n",
      "\"1,5\",\"-2\"\n3,4\n",
      "1,5\t-2\n3\t4\n",
      "sep=;\n1,5;-2\n;;\n3;4\n",
      "Results of run 12 today\n\nleft,right\n1.5,-2\n3,4\n",
      "Exported 2026-01-02,,\n,x1,x2\n,1.5,-2\n,,\n,3,4\n",
      "gr\xF6\337e,\xC3\xA9t\xC3\xA9\n1.5,-2,\n3,4,\n",
      "\xEF\xBB\xBF# note\n% note\n// note\n1.5 -2 # note\n3 4\n# end",
      "# note\n[ 1.5 -2\n 3 4 ];\n# end\n",
      "[\n  [\n    1.5,\n    -2\n  ],\n  [3, 4],\n]",
      "[ 1.5 -2\r 3 4 ]\r",
      "#x,y\n#1,2\n1.5,-2 #WOW!\n#TODO\n#IMPORTANT!\n#why? no idea\n#run,2\n3,4\n#########\n",
      "#SEED,42,7,1\n#WARNING! do not edit\n1.5,-2\n#NOTE rows 1, 2\n3,4\n",
      "#RUN 2\n1.5 -2\n3 4\t#checked\n",
      "Date,2026\n\"\",\"\"\ninf_rate,nan_count\n1.5,-2\n\"\"\n3,4\n",
      "Item #,Count\n1.5,-2\n3,4\n",
      "x y\n--- ---\n1.5 -2\n3 4\n",
      "\xCE\xB1,\xCE\xB2\n\"1.5\",\"-2\"\n\"3\",\"4\"\n",
      "15e-1 -2.\n+3 .4E+01\n",
  };
  enter_scratch();
  for (int i = 0; i < COUNT(kFiles); i++) {
    save("m", kFiles[i], strlen(kFiles[i]));
    CHECK_TEXT(show("m", kAsMatrix), "[ 1.5 -2; 3 4 ]");
  }
}

TEST(ambiguous_text_is_refused_with_its_line_and_cause, kOnHost) {
  static const char *const kFiles[][2] = {
      {"1,2\n\n3\n", "line 3: the row's length is 1"},
      {"1,two\n3,4\n", "line 1: 'two' is not a number"},
      {"one,2\n3,4\n", "line 1: 'one' is not a number"},
      {"NA,NA\n3,4\n", "line 1: 'NA'"},
      {"1.5x\n2\n", "line 1: '1.5x'"},
      {"1,2\n#N/A,4\n", "line 2: '#N/A'"},
      {"1,2.5\n#SPILL!,3.5\n5,6.5\n", "line 2: '#SPILL!'"},
      {"x,y\n#SPILL!,3.5\n5,6.5\n", "line 2: '#SPILL!'"},
      {"Run 12\n#WOW!\n#CALC!,,3\n5,6,7\n", "line 3: '#CALC!'"},
      {"1\t#SPILL!\t#SPILL!\n2\t#SPILL!\t#SPILL!\n", "line 1: '#SPILL!'"},
      {"1 2\n3 #BEZUG!\n", "line 2: '#BEZUG!'"},
      {"1, #YOK\n2, #YOK\n", "line 1: '#YOK'"},
      {"1\n#\xC2\xA1VALOR!\n3\n", "line 2: '#"},
      {"1\n2\n#\xD0\x9D/\xD0\x94\n", "line 3: '#"},
      {"#NV\n1\n", "line 1: '#NV'"},
      {"\"#NOM?\"\n1\n", "line 1: '#NOM?'"},
      {"1;2\n#GETTING_DATA;3,5\n", "line 2: '#GETTING_DATA'"},
      {"1,2\n#Num!,3\n", "line 2: '#Num!'"},
      {"1,2\n#####,3\n", "line 2: '#####'"},
      {"score\n1.5\n\"\"\n3.5\n", "line 3: a value is missing"},
      {"score\n\"\"\n3.5\n", "line 2: a value is missing"},
      {"1,2\n\"\",\"\"\n", "line 2: a value is missing"},
      {"-nan(ind),-nan(ind)\n3,4\n", "line 1: '-nan(ind)'"},
      {"x\n<NA>\n3\n", "line 2: '<NA>'"},
      {"missing,missing\n3,4\n", "line 1: 'missing'"},
      {"\xE2\x88\x9E,-\xE2\x88\x9E\n3,4\n", "line 1: '"},
      {"0,1,2\n1e-05,0.5,0.25\n", "line 1: 0, 1, ... may be column names"},
      {"0\t1\ninf\t0.5\n", "line 1: 0, 1, ... may be column names"},
      {"\"1\" \"2\"\n5 0.5\n", "may be column names"},
      {"\"V1\" \"V2\"\n\"1\" 0.5 0.25\n", "line 2: the first column has no name"},
      {"V1 V2\n1 0.5 0.25\n2 0.5 0.25\n", "line 2: the first column has no name"},
      {"\"7\",0.5\n\"3\",0.25\n", "line 1: the first column has no name"},
      {"score\n1,5\n3,25\n", "line 1: fewer names than columns"},
      {"mean score\n1,5\n2,25\n", "fewer names"},
      {"x,y\n1,5,2,5\n", "fewer names"},
      {"amount\n1,234.5\n", "fewer names"},
      {"1 2\n3 4%\n", "line 2: '4%'"},
      {"1,2\nTotal,3\n", "line 2: 'Total'"},
      {"a 1 2\nb 3 4\n", "line 1: 'a'"},
      {"0x10 1\n", "'0x10'"},
      {"1\t\t3\n", "column 2 is empty"},
      {"a,b\n1,\n2,\n", "has a name is empty"},
      {",1,2\n3,4,\n", "first column is empty"},
      {",a,b\n0,1.5,2.5\n", "row numbers"},
      {",0,1\n0,1.5,2.5\n", "row numbers"},
      {"0,1\n1.5,2.5\n", "line 1: 0, 1, ... may be column names"},
      {"1;2\n1,024;300\n", "line 2: a comma before three digits"},
      {"\"1,024\",0.5\n", "both commas and full stops"},
      {"1.024,5;3\n", "'1.024,5'"},
      {"1 024;3\n", "'1 024'"},
      {"1\n2,5\n", "decimal comma"},
      {"1,5\n2,05\n", "decimal comma"},
      {"[ 1,5 2,5 ]", "decimal commas"},
      {"[ 1,, 2 ]", "missing"},
      {"[1 2]\n[3 4]\n", "line 2: there is more after"},
      {"[[1 2 ... 9]]", "'...'"},
      {"[[1], []]", "length is 0"},
      {"[[[1]]]", "out of place"},
      {"utt1  [\n  1 2 ]\n", "this is an archive"},
      {"# name: a\n1\n# name: b\n2\n", "second variable"},
      {"# name: a\n# type: sparse matrix\n1 1 5\n", "not a plain matrix"},
      {"# name: a\n# rows: 3\n1\n2\n", "says that it has 3 rows"},
      {"a,b\n", "no row of numbers"},
      {"\x1f\x8b\x08", "gunzip"},
      {"PK\x03\x04", ".npz or .xlsx"},
      {"\xff\xfe"
       "1",
       "UTF-16"},
      {"1 \x1b[2J\n", "'?[2J'"},
  };
  for (int i = 0; i < COUNT(kFiles); i++) {
    CuMatrix m = {0};
    CHECK_ERROR(CuMatrix_Read(&m, CuFile_Memory(kFiles[i][0], strlen(kFiles[i][0])), 0),
                kCuErrorFormat, kFiles[i][1]);
  }
}

static char warnings[1024];

static void note_warning(int32_t level, const char *message, void *context) {
  (void)context;
  const size_t used = strlen(warnings);
  if (level == kCuLogWarning) snprintf(warnings + used, sizeof warnings - used, "%s", message);
}

TEST(a_guess_gives_a_warning_with_its_line, kOnHost) {
  static const char *const kFiles[][3] = {
      {"1,2\n,\n,\n3,4\n", "[ 1 2; 3 4 ]", "line 2: skipped a blank row"},
      {"1\t2\n\t\n3\t4\n", "[ 1 2; 3 4 ]", "line 2: skipped a blank row"},
      {"1\n\n3\n", "[ 1; 3 ]", "line 2: skipped a blank row"},
      {"1\n#YOK\n3\n", "[ 1; 3 ]", "line 2: '#YOK'"},
      {"x,y\nmm,mm\n1,2\n", "[ 1 2 ]", "line 2: 'mm'"},
      {"x\n\xEF\xBC\x91\n2\n", "[ 2 ]", "line 2: '"},
      {"0,1\n7,0.5\n", "[ 0 1; 7 0.5 ]", "line 1: 0, 1, ..."},
      {"0\n0.5\n", "[ 0; 0.5 ]", "line 1: 0, 1, ..."},
      {"Results\n\n1,2\n", "[ 1 2 ]", "line 1: fewer names"},
      {"Results\n1,2,3\n", "[ 1 2 3 ]", "line 1: fewer names"},
      {",\nx,y\n,\n0,1\n\n1.5,2.5\n,\n", "[ 0 1; 1.5 2.5 ]", NULL},
      {"Loss\n1 0.5\n2 0.25\n", "[ 1 0.5; 2 0.25 ]", "line 1: fewer names"},
      {"\"1\",2\n3,4\n", "[ 1 2; 3 4 ]", NULL},
      {"Results, today\n1,2,3\n", "[ 1 2 3 ]", "line 1: fewer names"},
      {"sep=,\n1,2,3\n", "[ 1 2 3 ]", NULL},
      {"=====\n1\n", "[ 1 ]", NULL},
      {"x, y\n1,2\n", "[ 1 2 ]", NULL},
      {"Results,\n1,2\n", "[ 1 2 ]", NULL},
      {"Item #,Count\n1,5\n#TODO\n2,5\n", "[ 1 5; 2 5 ]", NULL},
      {"Results\n\n1.5,2\n", "[ 1.5 2 ]", NULL},
  };
  enter_scratch();
  for (int i = 0; i < COUNT(kFiles); i++) {
    save("m", kFiles[i][0], strlen(kFiles[i][0]));
    warnings[0] = '\0';
    CuLog_SetHandler(note_warning, NULL);
    const char *shown = show("m", kAsMatrix);
    CuLog_SetHandler(NULL, NULL);
    CHECK_TEXT(shown, kFiles[i][1]);
    if (kFiles[i][2] != NULL ? strstr(warnings, kFiles[i][2]) == NULL : warnings[0] != '\0')
      FAIL("%s gave '%s'", kFiles[i][0], warnings);
  }
}

TEST(endless_text_is_refused_at_a_limit, kOnHost) {
  enter_scratch();
  CHECK_ERROR(copy_file("yes |", "out", kAsMatrix, 0), kCuErrorFormat, "first 50 lines");
  CHECK_ERROR(copy_file("echo [; yes 1 | tr -d '\\n' |", "out", kAsMatrix, 0), kCuErrorFormat,
              "limit of 1023");
  CHECK_ERROR(copy_file("ark:yes | tr -d '\\n' |", "ark:out", kAsMatrix, 0), kCuErrorFormat,
              "limit of 4096");
  CHECK_ERROR(copy_file("scp:yes | tr -d '\\n' |", "ark:out", kAsMatrix, 0), kCuErrorFormat,
              "limit of 1048576");
}

static double awkward_number(void) {
  const double sign = random_below(2) ? 1 : -1, power = pow(10, (double)random_below(60) - 30);
  switch (random_below(4)) {
    case 0: return sign * ((double)random_below(10000000) + 0.5) * power;  // a tie at seven digits
    case 1: return sign * power * (1 - random_between(0, 2e-7));           // carries all the way
    case 2: return (float)(sign * random_between(0, 1) * power);
    default: return sign * ldexp((double)random_below(1 << 25), (int)random_below(40) - 30);
  }
}

TEST(numbers_are_written_and_read_as_the_c_library_does, kOnHost) {
  for (int i = 0; i < 100000; i++) {
    const double x = awkward_number();
    const int digits = i % 2 ? 7 : 1 + (int)random_below(17);
    char ours[kCmxNumberSize], theirs[kCmxNumberSize];
    const int length = cmx_format_digits(ours, x, digits);
    CHECK_EQUAL(length, snprintf(theirs, sizeof theirs, "%.*g", digits, x));
    CHECK_TEXT(ours, theirs);
    double read = 0;
    CHECK(cmx_parse_decimal(ours, kCuDouble, &read) == kCmxIsNumber && read == strtod(ours, NULL));
    CHECK(cmx_parse_decimal(ours, kCuFloat, &read) == kCmxIsNumber && read == strtof(ours, NULL));
  }
  // Rounded to double, this number lies exactly halfway between two floats, although its true value
  // does not.
  double read = 0;
  CHECK(cmx_parse_decimal("8.00000047683716", kCuFloat, &read) == kCmxIsNumber);
  CHECK_EQUAL(read, strtof("8.00000047683716", NULL));
}

TEST(the_locale_does_not_change_numbers, kOnHost) {
  enter_scratch();
  const CuMatrix m = MATRIX(1, 2, kCuDouble, 1.5, 1.25e-200);
  if (system("localedef -i de_DE -f ISO-8859-1 ./comma >/dev/null 2>&1") != 0)
    test_skip("there is no German locale");
  setenv("LOCPATH", ".", 1);
  CHECK(setlocale(LC_NUMERIC, "comma") != NULL);
  const char *half = format("%g", 0.5);
  const CuStatus status = CuMatrix_Write(m, CuFile_Path("m"), kCuFileText) |
                          copy_file("m", "m.csv", kAsDoubleMatrix, kCuFileCsv);
  setlocale(LC_NUMERIC, "C");
  CHECK_OK(status);
  CHECK_TEXT(half, "0,5");
  CHECK_TEXT(load("m.csv").data, "1.5,1.25e-200\n");
}
