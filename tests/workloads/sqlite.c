// sqlite SQL_FILE NUMBER: runs the statements on a database in memory, with NUMBER as `?1`.
#include <stdio.h>
#include <stdlib.h>

#include "sqlite3.h"

static char text[1 << 16];

int main(int argc, char **argv) {
    fread(text, 1, sizeof text - 1, fopen(argv[1], "r"));
    sqlite3 *db;
    sqlite3_stmt *statement;
    sqlite3_open(":memory:", &db);
    const char *rest = text;
    while (sqlite3_prepare_v2(db, rest, -1, &statement, &rest) == SQLITE_OK && statement) {
        if (sqlite3_bind_parameter_count(statement)) sqlite3_bind_int(statement, 1, atoi(argv[2]));
        while (sqlite3_step(statement) == SQLITE_ROW) printf("%s\n", sqlite3_column_text(statement, 0));
        if (sqlite3_finalize(statement) != SQLITE_OK) break;
    }
    int failed = sqlite3_errcode(db) != SQLITE_OK;
    if (failed) fprintf(stderr, "%s\n", sqlite3_errmsg(db));
    sqlite3_close(db);
    return failed;
}
