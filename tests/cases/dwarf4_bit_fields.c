// build: -gdwarf-4 -O0 -no-pie
// DWARF 4 counts the offset of a bit-field from the other end of its word, in a fixed-address executable.
#include "bit_fields.c"
