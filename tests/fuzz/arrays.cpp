// .npy and .npz files. What is read must also survive being written and read again.

#include "libpipeline/core/comparison.hpp"
#include "libpipeline/io/npy.hpp"
#include "libpipeline/io/npz.hpp"
#include "tests/fuzz/target.hpp"

void stagewise::fuzz::try_input(std::string_view input) {
  const io::Bytes bytes = test::bytes_of(input);
  const Tensors arrays =
      input.starts_with("PK") ? io::decode_npz(bytes) : Tensors{{"x", io::decode_npy(bytes)}};
  for (const auto& [name, array] : arrays) {
    const std::string again = test::npy_of(array);
    if (const std::string change = difference(io::decode_npy(test::bytes_of(again)), array);
        !change.empty()) {
      report(change);
    }
  }
}
