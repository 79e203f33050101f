#pragma once

#include <cstdint>
#include <string>
#include <string_view>

/// Figures as people read them.
namespace stagewise {

/// "850 ns", "12.4 µs", "3.10 ms" or "2.00 s".
std::string say_seconds(double seconds);
/// "512 B", "1.5 KiB" and so on.
std::string say_bytes(std::int64_t bytes);
/// "1 stage" or "2 stages".
std::string say_count(std::size_t count, std::string_view noun);

}  // namespace stagewise
