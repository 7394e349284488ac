"""gdb commands that print what they see, each fact on a line that starts with @."""
import gdb

# The stack starts where it does under stacklens only if the environment is the same: empty.
for setting in ["set startup-with-shell off", "unset environment", "set backtrace past-main on"]:
    gdb.execute(setting)


def word(expression):
    return hex(int(gdb.parse_and_eval(f"(unsigned long) {expression}")))


def entries():
    """rsp, rbp and the return address at the first instruction of each call."""
    gdb.execute("break *fib")
    gdb.execute("run")
    while gdb.selected_inferior().pid:
        print("@", word("$rsp"), word("$rbp"), word("*(void **) $rsp"))
        gdb.execute("continue")


def frames():
    """Function, CFA, size, return address and first parameter of each frame in the first fib(1)."""
    # Without a frame pointer, `break fib` can stop before n is stored.
    gdb.execute(f"break fib.c:{gdb.lookup_global_symbol('fib').line + 1} if n == 1")
    gdb.execute("run")
    frame = gdb.newest_frame()
    while frame.name() in ("fib", "main"):
        rsp, cfa = (int(each.read_register("rsp")) for each in (frame, frame.older()))
        variable = frame.read_var("n" if frame.name() == "fib" else "argc")
        print("@", frame.name(), hex(cfa), cfa - rsp, hex(frame.older().pc()), hex(int(variable.address)), variable)
        frame = frame.older()


def variables():
    """Each variable of the callers of stop, after the name of the function whose frame it is in."""
    for command in ["set print repeats unlimited", "set print symbol off", "set width 0", "break stop", "run"]:
        gdb.execute(command)
    frame = gdb.newest_frame().older()
    while frame.name() != "main":
        frame.select()
        owner = frame
        while owner.type() == gdb.INLINE_FRAME:
            owner = owner.older()
        block = frame.block()
        while not block.is_static:
            for symbol in block:
                if symbol.needs_frame and not symbol.name.startswith("__"):
                    print("@", f"{owner.name()}.{symbol.name}", symbol.value(frame))
            block = block.static_block if block.function else block.superblock
        frame = frame.older()
