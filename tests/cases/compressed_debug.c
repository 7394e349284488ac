// build: -g -gz -O0
// The debug sections are compressed.
#include "struct_classes.c"
