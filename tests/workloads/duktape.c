// Runs a script with Duktape. `rounds` is its second argument.
#include "duktape.h"
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    static char script[1 << 16];
    FILE *file = argc == 3 ? fopen(argv[1], "r") : NULL;
    if (!file || fread(script, 1, sizeof script - 1, file) == 0)
        return 2;
    duk_context *context = duk_create_heap_default();
    duk_push_int(context, atoi(argv[2]));
    duk_put_global_string(context, "rounds");
    int failed = duk_peval_string(context, script);
    puts(duk_safe_to_string(context, -1));
    duk_destroy_heap(context);
    return failed;
}
