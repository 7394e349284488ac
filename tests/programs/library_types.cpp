// One value of each kind that the standard library has, and some that break its rules.
#include <array>
#include <cstring>
#include <deque>
#include <forward_list>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <queue>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

struct Root { int id = 1; };
struct Left : virtual Root { int left = 2; };
struct Right : virtual Root { int right = 3; };
struct Both : Left, Right { int own = 4; };
struct Shape { virtual ~Shape() = default; };
struct Square : Shape { int side = 5; };
struct Point { char tag; long x; };

void look() {}

std::vector<int> scaled(const std::vector<int> &numbers, std::string unit, std::string_view note) {
    return {numbers[0] * 2, int(unit.size() + note.size())};
}

template <class T> T same(T value) { return value; }

void kinds() {
    std::string brief("nul\0inside", 10), lengthy = "a string that is too long to lie in its object";
    std::wstring wide = L"né";
    std::string_view view = lengthy;
    std::vector<bool> bits{true, false, true};
    std::vector<int> many(1000, 7);
    std::array<short, 2> pair_of{1, 2};
    std::tuple<int, std::string, double> mixed{1, "two", 3.5};
    std::optional<int> none, some = 6;
    std::variant<int, std::string> either = "text";
    std::forward_list<int> chain{1, 2};
    std::queue<int> waiting({8, 9});
    std::map<char, Point> points{{'a', {'p', 1}}};
    std::set<char> letters{'b', 'a'};
    auto found = points.begin();
    std::unique_ptr<Shape> shape = std::make_unique<Square>();
    auto shared = std::make_shared<int>(4), other = shared;
    Both both;
    Right &base = both;
    int step = 3;
    auto add = [step, &pair_of](int n) { return n + step + pair_of[0]; };
    look();
    add(10);
    scaled({21}, "cm", view.substr(0, 1));
    same(std::string("x"));
}

template <class T> void set_word(T &object, int index, void *value) {
    std::memcpy(reinterpret_cast<void **>(&object) + index, &value, 8);
}

// It never returns, since none of these can be destroyed.
void broken() {
    std::vector<int> backwards{1, 2}, endless{1, 2}, freed{1, 2};
    set_word(backwards, 1, backwards.data() - 1);
    set_word(endless, 1, endless.data() + 99);
    set_word(endless, 2, endless.data() + 99);
    std::string noise;
    std::memset(static_cast<void *>(&noise), 0x41, sizeof noise);
    std::forward_list<long> ring{1, 2};
    set_word(*(&ring.front() - 1), 0, &ring.front() - 1);
    std::list<long> tangled{1, 2, 3};
    set_word(*(&tangled.back() - 2), 0, &tangled.front() - 2);
    std::set<long> looped{1, 2, 3};
    auto *node = const_cast<long *>(&*looped.begin()) - 4;
    for (int word = 0; word < 4; word++) set_word(*node, word, node);
    freed.~vector();
    look();
    std::_Exit(0);
}

int main() {
    kinds();
    broken();
}
