#pragma once

#include <string>

/// What the processor offers beyond the instruction sets that Highway tells apart.
namespace stagewise::cpu {

bool has_avx512_bfloat16();
bool has_avx512_vnni();
bool has_avx_vnni();
/// ARM's `sdot`, which came with ARMv8.2.
bool has_neon_dot_product();
/// Whether it adds AVX-512 vectors at full speed while its FMA units are busy, as AMD's do.
bool has_separate_adders();

/// Those in use, in words.
std::string instruction_sets();

/// Holds all routines to the instruction set that STAGEWISE_MAX_ISA names, if it is set. Throws for
/// a name that it does not know.
void limit_instruction_sets();

}  // namespace stagewise::cpu
