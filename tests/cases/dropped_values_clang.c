// build: clang -g -O2
// clang drops the same arguments and results without renaming the function or leaving a mark in the DWARF.
#include "dropped_values.c"
