// Calls the shapes library, linked in the usual way.
int area(int width, int height);

int square(int side) { return area(side, side); }

int main(void) { return square(3); }
