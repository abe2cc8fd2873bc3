// Reading and writing archives and script files, in order and by key.
#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/files/support.h"

static const char kThree[] = "a [ 1 ]\nc [ 3 ]\ne [ 5 ]\n";

TEST(an_archive_and_its_script_have_kaldis_bytes, kOnEachDevice) {
  enter_scratch();
  const blob archive = load("tables/feats.ark"), script = load("tables/feats.scp");
  save("in", archive.data, archive.size);
  CHECK(unlink("tables") == 0 && symlink(".", "tables") == 0);
  CHECK_OK(copy_file("ark:in", "ark,scp:tables/feats.ark,tables/feats.scp", kAsMatrix, 0));
  check_same_bytes("feats.ark", "in");
  CHECK_TEXT(load("feats.scp").data, script.data);
  // Overwrites the archive that it is reading through the script.
  CHECK_OK(copy_file("scp:feats.scp", "ark,scp:tables/feats.ark,tables/feats.scp", kAsMatrix, 0));
  check_same_bytes("feats.ark", "in");
}

TEST(ranges_include_both_ends, kOnEachDevice) {
  enter_scratch();
  SAVE("a.ark", "s [ 0\n1\n2\n3\n4\n5 ]\n");
  SAVE("s.scp", "s a.ark:2[3:5]\nt a.ark:2[ 0:+0]\n");
  CHECK_TEXT(show("scp:s.scp", kAsMatrix), "s [ 3; 4; 5 ] t [ 0 ]");
  CHECK_TEXT(show("scp:s.scp", kAsVector), "s [ 3 4 5 ] t [ 0 ]");
  CHECK_TEXT(show("scp:s.scp", kAsIntegers), "ERROR");
  static const char *const kBad[] = {"1:",   ":2",   "1",           "",   ",0:0", "0:1,",
                                     "-1:2", "0:1 ", "0:0,0:0,0:0", "0:9"};
  for (int i = 0; i < COUNT(kBad); i++) {
    CHECK_ERROR(copy_file(format("scp,p:echo 'k a.ark:2[%s]' |", kBad[i]), "ark:out", kAsMatrix, 0),
                kCuErrorRange, "key 'k'");
  }
}

TEST(offsets_pass_four_gibibytes, kOnHost) {
  enter_scratch();
  const int file = open("big", O_WRONLY | O_CREAT, 0600);
  CHECK(pwrite(file, "k [ 1 2 ]\n", 10, 5000000000) == 10 && close(file) == 0);
  CHECK_TEXT(show("scp:echo k big:5000000002 |", kAsVector), "k [ 1 2 ]");
  CHECK_TEXT(show("ark:big:5000000000", kAsVector), "k [ 1 2 ]");
}

TEST(the_wrong_reader_names_the_key_and_both_kinds, kOnHost) {
  static const char *const kCases[][2] = {
      {"ark:tables/vectors.ark", "key 'spk1', byte 10: found a vector where a matrix was wanted"},
      {"ark:tables/ali.ark", "key 'utt1', byte 7: found an int32 vector where a matrix was wanted"},
      {"ark:tables/ali.txt.ark", "key 'utt1', line 1: found integers where"},
      {"ark:tables/feats.scp", "is this an scp file?"},
      {"scp:tables/feats.ark", "this is an archive"},
      {"scp:tables/feats.txt.ark", "this is an archive"},
      {"ark:objects/fm.txt", "one object with no key"},
      {"ark:npy/f4.npy", "one object with no key"},
      {"ark:gzip -c <tables/feats.ark |", "gunzip"},
  };
  enter_scratch();
  for (int i = 0; i < COUNT(kCases); i++) {
    CHECK_TEXT(show(kCases[i][0], kAsMatrix), "ERROR");
    if (strstr(copy_error(), kCases[i][1]) == NULL) FAIL("%s", copy_error());
  }
  CHECK_TEXT(show("ark:tables/ali.ark", kAsInteger), "utt1 6; ERROR");
  CHECK_TEXT(show("ark:tables/ali.txt.ark", kAsInteger), "ERROR");
}

TEST(an_archive_cut_anywhere_but_between_entries_is_an_error, kOnHost) {
  enter_scratch();
  const blob whole = load("special/with-empty.ark");
  int clean_cuts = 0;
  for (size_t size = 0; size <= whole.size; size++) {
    save("cut", whole.data, size);
    clean_cuts += copy_file("ark:cut", "ark:/dev/null", kAsMatrix, 0) == kCuOk;
    CHECK_OK(copy_file("ark,p:cut", "ark:/dev/null", kAsMatrix, 0));
  }
  CHECK_EQUAL(clean_cuts, 4);
}

TEST(untidy_tables_read_like_clean_ones, kOnHost) {
  enter_scratch();
  SAVE("a",
       "\xEF\xBB\xBF"
       "a\t[ 1 ]\r\n\r\n  c\r\n[ 3 ]");
  CHECK_TEXT(show("ark:a", kAsMatrix), "a [ 1 ] c [ 3 ]");
  SAVE("my file:x.csv", "x,y\n1,2\n");
  SAVE("s",
       "\xEF\xBB\xBF"
       "a my file:x.csv\r\n \r\nb npy/f4.npy[0:0,1:1]\r");
  CHECK_TEXT(show("scp:s", kAsMatrix), "a [ 1 2 ] b [ -2.5 ]");
  SAVE("i", "a 1 2\r\nb\r\nc [ 3 ]\r\n");
  CHECK_TEXT(show("ark:i", kAsIntegers), "a 1 2; b; c 3;");
}

TEST(specifiers_are_checked, kOnHost) {
  enter_scratch();
  static const char *const kNotForReading[] = {"x",        "ark,scp:x", "ark,:x", "ark,f:x",
                                               "ark, t:x", "ARK:x",     "ark:x "};
  static const char *const kNotForWriting[] = {"scp,ark:x,y", "ark,s:x", "ark,np:x", "ark,scp:x",
                                               "ark,scp:x,x"};
  CuTableReader *reader = NULL;
  CuTableWriter *writer = NULL;
  for (int i = 0; i < COUNT(kNotForReading); i++) {
    CHECK_ERROR(CuTableReader_Open(&reader, kNotForReading[i], 0), kCuErrorArgument, "");
  }
  for (int i = 0; i < COUNT(kNotForWriting); i++) {
    CHECK_ERROR(CuTableWriter_Open(&writer, kNotForWriting[i], 0), kCuErrorArgument, "");
  }
  CHECK(reader == NULL && writer == NULL && count_files("[xy]") == 0);
  SAVE("a", kThree);
  CHECK_OK(copy_file("t,b,ns,s,ncs,cs,no,o,p,np,bg,ark:a", "b,t,nf,f,ark:out", kAsVector, 0));
  CHECK_TEXT(load("out").data, "a  [ 1 ]\nc  [ 3 ]\ne  [ 5 ]\n");
  CHECK_TEXT(show("ark,bg:cat a; false |", kAsVector), "a [ 1 ] c [ 3 ] e [ 5 ] ERROR");
  CHECK_TEXT(show("ark,p:cat a; false |", kAsVector), "a [ 1 ] c [ 3 ] e [ 5 ]");
}

TEST(a_script_runs_commands_only_when_allowed, kOnHost) {
  enter_scratch();
  CuTableReader *reader = NULL;
  CuMatrix m = {0};
  const char *key = NULL;
  CHECK_OK(CuTableReader_OpenFile(&reader, "scp,p", MEMORY("a touch ran |\nb objects/fm.bin"), 0));
  CHECK_ERROR(CuTableReader_NextMatrix(reader, &key, &m), kCuErrorArgument, "not allowed");
  CHECK(key == NULL && count_files("ran") == 0);
  CHECK_OK(CuTableReader_NextMatrix(reader, &key, &m));
  CHECK(strcmp(key, "b") == 0 && m.rows == 5);
  CHECK_OK(CuTableReader_Close(reader) | CuMatrix_Free(&m));

  CHECK_OK(CuTableReader_Open(&reader, "ark:yes 'k 1' |", kCuFileAllowCommands));
  CHECK_OK(CuTableReader_NextInt32(reader, &key, &(int32_t){0}));
  CHECK_OK(CuTableReader_Close(reader));
}

// What each lookup gives: the value, '-' if there is none, or '!' for an error.
static const char *look_up(const char *specifier, const char *keys) {
  CuTableLookup *lookup = NULL;
  CuVector v = {0};
  char *results = format("%s", keys);
  if (CuTableLookup_Open(&lookup, specifier, kCuFileAllowCommands) != kCuOk) return "unopened";
  for (char *p = results; *p != '\0'; p++) {
    bool found = true;
    const CuStatus status = CuTableLookup_FindVector(lookup, (char[]){*p, '\0'}, &v, &found);
    *p = (char)(status != kCuOk ? '!' : found ? '0' + (int)vector_sum(v) : '-');
  }
  CHECK((CuTableLookup_Close(lookup) != kCuOk) == (results[strlen(results) - 1] == '!'));
  CHECK_OK(CuVector_Free(&v));
  return results;
}

TEST(lookups_follow_the_options_on_files_and_pipes, kOnEachDevice) {
  static const char *const kCases[][4] = {
      {"ark", "sorted", "cabecaz", "31-531-"},
      {"ark,s", "sorted", "bacdea", "-13-51"},
      {"ark,s,cs", "sorted", "bccdfa", "-33--!"},
      {"ark,cs", "mixed", "ace", "135"},
      {"ark,o", "sorted", "caec", "315!"},
      {"ark,s", "mixed", "ce", "3!"},
      {"ark", "repeated", "aca", "1!1"},
      {"ark", "cut", "aca", "1!1"},
      {"ark,p", "cut", "cac", "-1-"},
      {"scp", "script", "cabxc", "31!-3"},
      {"scp,p", "script", "ba", "-1"},
      {"scp", "twice", "a", "unopened"},
  };
  enter_scratch();
  SAVE("sorted", kThree);
  SAVE("mixed", "c [ 3 ]\na [ 1 ]\ne [ 5 ]\n");
  SAVE("repeated", "a [ 1 ]\na [ 2 ]\nc [ 3 ]\n");
  SAVE("cut", "a [ 1 ]\nc [ 3");
  SAVE("script", "c sorted:10\n\nb missing\na sorted:2\n");
  SAVE("twice", "a sorted:2\na sorted:10\n");
  for (int i = 0; i < COUNT(kCases); i++) {
    CHECK_TEXT(look_up(format("%s:%s", kCases[i][0], kCases[i][1]), kCases[i][2]), kCases[i][3]);
    CHECK_TEXT(look_up(format("%s:cat %s |", kCases[i][0], kCases[i][1]), kCases[i][2]),
               kCases[i][3]);
  }
  CHECK_TEXT(look_up("ark:cat sorted; false |", "ez"), "5!");

  CuTableLookup *lookup = NULL;
  CuMatrix m = {0};
  CHECK_OK(CuTableLookup_Open(&lookup, "ark:special/with-empty-cm.ark", 0));
  for (const char *key = "bacb"; *key != '\0'; key++) {
    CHECK_OK(CuTableLookup_FindMatrix(lookup, format("%c", *key), &m, NULL));
    CHECK_EQUAL(matrix_sum(m), *key == 'a' ? 3 : *key == 'c' ? 7 : 0);
  }
  CHECK_ERROR(CuTableLookup_FindInt32(lookup, "a", &(int32_t){0}, NULL), kCuErrorType,
              "another kind");
  CHECK_ERROR(CuTableLookup_FindMatrix(lookup, "z", &m, NULL), kCuErrorRange, "key 'z'");
  CHECK_ERROR(CuTableLookup_Close(lookup), kCuErrorRange, "no such entry");
}

TEST(memory_is_flat_in_order_and_with_sorted_lookups, kOnHost) {
  static const char kCommand[] = "ark,s,cs:seq 100000 129999 | sed 's/.*/& &/' |";
  CuTableReader *reader = NULL;
  CuTableLookup *lookup = NULL;
  CHECK_OK(CuTableReader_Open(&reader, kCommand, kCuFileAllowCommands));
  CHECK_OK(
      CuTableLookup_OpenFile(&lookup, "ark,s,cs", CuFile_Path(kCommand + 9), kCuFileAllowCommands));
  size_t early = 0;
  for (int32_t i = 0, x = 0, y = 0; i < 30000; i++) {
    const char *key = NULL;
    CHECK_OK(CuTableReader_NextInt32(reader, &key, &x));
    if (i % 3 != 0) CHECK(CuTableLookup_FindInt32(lookup, key, &y, NULL) == kCuOk && y == x);
    if (i == 3000) early = mallinfo2().uordblks;
  }
  CHECK(mallinfo2().uordblks < early + 10000);
  CHECK_OK(CuTableReader_Close(reader) | CuTableLookup_Close(lookup));
}

TEST(a_refused_entry_adds_nothing, kOnEachDevice) {
  CuTableWriter *writer = NULL;
  blob b;
  const CuMatrix one = MATRIX(1, 1, kCuFloat, 1);
  CHECK_OK(CuTableWriter_OpenFile(&writer, "ark,t", CuFile_NewMemory(&b.data, &b.size),
                                  kCuCompressAuto));
  CHECK_ERROR(CuTableWriter_WriteMatrix(writer, "two words", one), kCuErrorArgument, "after 'two'");
  CHECK_ERROR(CuTableWriter_WriteMatrix(writer, "", one), kCuErrorArgument, "empty");
  CHECK_ERROR(CuTableWriter_WriteMatrix(writer, format("%04097d", 0), one), kCuErrorArgument,
              "4096");
  CHECK_ERROR(CuTableWriter_WriteMatrix(writer, "k", MATRIX(1, 1, kCuFloat, NAN)), kCuErrorArgument,
              "key 'k'");
  CHECK_OK(CuTableWriter_WriteMatrix(writer, "\xC3\xA9", one));
  CHECK_OK(CuTableWriter_Close(writer));
  const char *written = format("%s", b.data);
  free(b.data);
  CHECK_TEXT(written, "\xC3\xA9  [\n  1 ]\n");
}

TEST(an_old_table_stays_until_the_new_one_is_whole, kOnHost) {
  enter_scratch();
  SAVE("old", "precious");
  CuTableWriter *writer = NULL;
  CHECK_OK(CuTableWriter_Open(&writer, "ark,t,f,scp:new,old", 0));
  CHECK_OK(CuTableWriter_WriteInt32(writer, "k", 1));
  CHECK_TEXT(load("new").data, "k 1 \n");
  CuTableWriter_Abandon(writer);
  CHECK_ERROR(copy_file("ark:tables/feats.ark", "ark,scp:old,/dev/full", kAsMatrix, 0), kCuErrorIo,
              "No space");
  CHECK_ERROR(copy_file("ark:tables/feats.ark", "ark,f,scp:/dev/full,old", kAsMatrix, 0),
              kCuErrorIo, "No space");
  CHECK_TEXT(load("old").data, "precious");
  CHECK_EQUAL(count_files("old*"), 1);
}

TEST(a_script_can_say_where_to_write, kOnHost) {
  enter_scratch();
  SAVE("a", kThree);
  SAVE("places", "e | cat >five\na one\n");
  CHECK_ERROR(copy_file("ark:a", "scp:places", kAsVector, 0), kCuErrorRange, "key 'c'");
  CHECK_OK(copy_file("ark:a", "scp,p,t:places", kAsVector, 0));
  CHECK_TEXT(format("%s%s", load("one").data, load("five").data), " [ 1 ]\n [ 5 ]\n");
  CHECK_OK(copy_file("ark:a", "ark,scp:| cat >piped,offsets", kAsVector, 0));
  CHECK(strncmp(load("offsets").data, "a | cat >piped:-1\n", 18) == 0);
}

TEST(integers_in_a_file_of_their_own_are_read_however_they_were_written, kOnHost) {
  static const char *const kLists[] = {"",        " 4",     " 0",           " 1 2",
                                       " 4 1024", " 1 2 3", " 4 4 4 4 4 -1"};
  enter_scratch();
  SAVE("s", "k tagged\n");
  SAVE("raw.scp", "k raw\n");
  for (int i = 0; i < 2 * COUNT(kLists); i++) {
    const char *list = kLists[i / 2], *wanted = format("[%s ]", list);
    const CuFileFlags how = i % 2 ? kCuFileText : kCuFileBinary;
    CHECK_OK(copy_file(format("ark:echo k%s |", list), "scp:s", kAsIntegers, how));
    CHECK_TEXT(show("tagged", kAsIntegers), wanted);
    CHECK_TEXT(show("cat tagged |", kAsIntegers), wanted);
    CHECK_OK(copy_file("tagged", "raw", kAsIntegers, how));
    CHECK_TEXT(show("raw", kAsIntegers), wanted);
    CHECK_TEXT(show("scp:raw.scp", kAsIntegers), format("k%s;", list));
    CHECK_TEXT(show("scp:s", kAsIntegers), format("k%s;", list));
  }
  SAVE("raw", "1\n2\n");
  CHECK_TEXT(show("scp:raw.scp", kAsIntegers), "k 1 2;");
}

TEST(kaldiios_numpy_entries_are_read, kOnHost) {
  enter_scratch();
  const blob array = load("npy/f4-1d.npy");
  FILE *file = fopen("a", "wb");
  for (int i = 0; i < 2; i++) {  // the second claims a byte too many
    fprintf(file, "%c NPY\1%c", 'a' + i, (int)array.size + i);
    fwrite(array.data, 1, array.size, file);
  }
  CHECK(fclose(file) == 0);
  CHECK_TEXT(show("a:2", kAsVector), "[ 1 -2.5 0.125 300 ]");
  CHECK_TEXT(show("ark:a", kAsVector), "a [ 1 -2.5 0.125 300 ] ERROR");
  CHECK(strstr(copy_error(), "claims 145 bytes") != NULL);
}

TEST(one_file_cannot_be_written_under_two_names, kOnHost) {
  enter_scratch();
  SAVE("a", kThree);
  SAVE("old", "precious");
  CHECK(symlink(".", "here") == 0 && symlink("new", "to-new") == 0 &&
        symlink("old", "to-old") == 0);
  static const char *const kPairs[] = {"new,./new", "here/new,new", "to-new,new", "old,to-old"};
  for (int i = 0; i < COUNT(kPairs); i++) {
    CHECK_ERROR(copy_file("ark:a", format("ark,scp:%s", kPairs[i]), kAsVector, 0), kCuErrorArgument,
                "cannot both be");
  }
  CHECK_TEXT(load("old").data, "precious");
  CHECK_EQUAL(count_files("new*"), 0);
  SAVE("places", "a new\nc to-new\n");
  CHECK_ERROR(copy_file("ark:a", "scp:places", kAsVector, 0), kCuErrorArgument, "already holds a");
  CHECK_TEXT(show("new", kAsVector), "[ 1 ]");
  SAVE("places", "a ./places\n");
  CHECK_ERROR(copy_file("ark:a", "scp:places", kAsVector, 0), kCuErrorArgument, "holds the script");
}

TEST(shards_share_out_the_entries, kOnHost) {
  enter_scratch();
  SAVE("missing.scp", "a objects/fm.bin\nb nowhere\nc objects/fm.bin\n");
  static const char *const kCases[][3] = {{"ark:tables/feats.ark", "utt1utt3", "utt2"},
                                          {"scp:tables/feats.scp", "utt1utt3", "utt2"},
                                          {"scp:missing.scp", "ac", NULL}};
  for (int i = 0; i < 2 * COUNT(kCases) - 1; i++) {
    CuTableReader *reader = NULL;
    CuMatrix m = {0};
    const char *key = NULL, *keys = "";
    CHECK_OK(CuTableReader_Open(&reader, kCases[i / 2][0], 0));
    CHECK_ERROR(CuTableReader_SetShard(reader, 2, 2), kCuErrorRange, "no shard 2 of 2");
    CHECK_OK(CuTableReader_SetShard(reader, i % 2, 2));
    while (CuTableReader_NextMatrix(reader, &key, &m) == kCuOk && key != NULL)
      keys = format("%s%s", keys, key);
    CHECK_OK(CuTableReader_Close(reader) | CuMatrix_Free(&m));
    CHECK_TEXT(keys, kCases[i / 2][1 + i % 2]);
  }
}
