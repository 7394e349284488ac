// Built as a shared library: a recursion that writes little of each frame, and calls back from the last.
int library_descend(int levels, void (*at_bottom)(void)) {
    volatile char scratch[992];
    scratch[0] = 1;
    if (levels == 1) at_bottom();
    return levels > 1 ? library_descend(levels - 1, at_bottom) + scratch[0] : 0;
}
