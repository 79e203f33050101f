// What the wheel bundles in place of libjbig, which libtiff links and which is under the GPL. It
// hands libtiff's calls on to the machine's own libjbig. Without one, only TIFF files with JBIG
// compression are refused. scripts/repair_wheel.py compiles it.

#include <dlfcn.h>

#include <cstddef>
#include <cstdlib>

namespace {

/// Any status but 0 makes libtiff give up and ask `jbg_strerror` for the reason.
constexpr int failed = -1;

/// The machine's function of that name, or null. In the wheel this library has another name.
template <typename Function>
Function* installed(Function* /*same_type*/, const char* name) {
  static void* const library = dlopen("libjbig.so.0", RTLD_NOW | RTLD_LOCAL);
  return library != nullptr ? reinterpret_cast<Function*>(dlsym(library, name)) : nullptr;
}

}  // namespace

extern "C" {

void jbg_dec_init(void* decoder) {
  if (auto* const call = installed(jbg_dec_init, __func__)) {
    call(decoder);
  }
}

int jbg_newlen(unsigned char* data, std::size_t size) {
  auto* const call = installed(jbg_newlen, __func__);
  return call != nullptr ? call(data, size) : failed;
}

int jbg_dec_in(void* decoder, unsigned char* data, std::size_t size, std::size_t* used) {
  auto* const call = installed(jbg_dec_in, __func__);
  return call != nullptr ? call(decoder, data, size, used) : failed;
}

unsigned long jbg_dec_getsize(const void* decoder) {
  auto* const call = installed(jbg_dec_getsize, __func__);
  return call != nullptr ? call(decoder) : 0;
}

unsigned char* jbg_dec_getimage(const void* decoder, int plane) {
  auto* const call = installed(jbg_dec_getimage, __func__);
  return call != nullptr ? call(decoder, plane) : nullptr;
}

void jbg_dec_free(void* decoder) {
  if (auto* const call = installed(jbg_dec_free, __func__)) {
    call(decoder);
  }
}

const char* jbg_strerror(int status) {
  auto* const call = installed(jbg_strerror, __func__);
  return call != nullptr ? call(status)
                         : "JBIG compression needs libjbig.so.0, from Debian's package libjbig0";
}

// Stagewise writes no TIFF files.
void jbg_enc_init() {
  std::abort();
}
void jbg_enc_out() {
  std::abort();
}
void jbg_enc_free() {
  std::abort();
}

}  // extern "C"
