// Objects, strings, sorting, regular expressions and JSON.
var total = 0;
for (var round = 0; round < rounds; round++) {
    var orders = [];
    for (var i = 0; i < 200; i++) {
        orders.push({ id: i, item: "item-" + (i * 7919 + round) % 101, price: (i * 31) % 97 });
    }
    orders.sort(function (a, b) { return a.price - b.price || a.id - b.id; });
    JSON.parse(JSON.stringify(orders)).forEach(function (order) {
        total += order.price * Number(/\d+/.exec(order.item)[0]);
    });
}
total;
