"""gdb commands that print what they see of fib, each fact on a line that starts with @."""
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
    gdb.execute("break fib if n == 1")
    gdb.execute("run")
    frame = gdb.newest_frame()
    while frame.name() in ("fib", "main"):
        rsp, cfa = (int(each.read_register("rsp")) for each in (frame, frame.older()))
        variable = frame.read_var("n" if frame.name() == "fib" else "argc")
        print("@", frame.name(), hex(cfa), cfa - rsp, hex(frame.older().pc()), hex(int(variable.address)), variable)
        frame = frame.older()
