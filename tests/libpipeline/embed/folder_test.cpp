// Which folders are encoders', and what is refused in them.

#include <doctest/doctest.h>
