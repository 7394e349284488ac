// Exceptions of each kind: the library's, the program's own, a plain value, and one that is thrown again.
#include <stdexcept>
#include <vector>

struct Overdrawn : std::runtime_error {
    int by;
    Overdrawn(int by) : std::runtime_error("no funds"), by(by) {}
};

void withdraw(int amount) {
    throw Overdrawn(amount);
}

void relay(int amount) {
    try { withdraw(amount); } catch (...) { throw; }
}

int element(const std::vector<int> &numbers) { return numbers.at(0); }

int main() {
    try { relay(30); } catch (const std::exception &) {}
    try { throw 42; } catch (int) {}
    try { throw "oops"; } catch (const char *) {}
    try { element({}); } catch (const std::out_of_range &) {}
}
