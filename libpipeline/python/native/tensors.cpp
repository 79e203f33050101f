#include <array>

#include "graph/tensor/strings.hpp"
#include "libpipeline/python/native/bindings.hpp"

namespace stagewise::python {
namespace {

/// The deleter of a tensor's owner, by which its memory is known again when it comes back.
struct Lent {
  void operator()(const void* /*data*/) { array.reset(); }

  Held array;
  bool is_read_only;
};

/// For a contiguous, aligned NumPy array, whose memory stays put while it is referred to.
Tensor borrow(nb::handle array, int type) {
  Py_buffer view;
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_ND) != 0) {
    throw nb::python_error();
  }
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> viewed(&view, PyBuffer_Release);
  return Tensor::borrow(static_cast<ElementType>(type), Shape(view.shape, view.shape + view.ndim),
                        view.buf, {view.buf, Lent{hold(array), view.readonly != 0}});
}

int get_buffer(PyObject* self, Py_buffer* view, int flags) {
  Tensor& tensor = *nb::inst_ptr<Tensor>(self);
  if (tensor.type() == ElementType::String) {
    PyErr_SetString(PyExc_BufferError, "a tensor of strings has no buffer");
    return -1;
  }
  const Lent* const lent = std::get_deleter<Lent>(storage_of(tensor).owner);
  return PyBuffer_FillInfo(view, self, tensor.bytes().data(), std::ssize(tensor.bytes()),
                           lent != nullptr && lent->is_read_only ? 1 : 0, flags);
}

template <typename Typed>
int code_of(const Typed& typed) {
  return static_cast<int>(std::invoke(&Typed::type, typed));
}

}  // namespace

void bind_tensors(nb::module_& module) {
  static const std::array<PyType_Slot, 2> slots{
      {{Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)}, {0, nullptr}}};
  nb::class_<Tensor>(module, "Tensor", nb::type_slots(slots.data()))
      .def_static("borrow", borrow)
      .def_static("sequence",
                  [](std::vector<Tensor> items, int type) {
                    return Tensor::sequence(static_cast<ElementType>(type), std::move(items));
                  })
      .def_static("of_strings", string_tensor)
      .def_prop_ro("strings",
                   [](const Tensor& tensor) {
                     return std::vector<std::string>(strings_in(tensor).begin(),
                                                     strings_in(tensor).end());
                   })
      .def_prop_ro("type", code_of<Tensor>)
      .def_prop_ro("shape", &Tensor::shape)
      .def_prop_ro("items", [](const Tensor& tensor) {
        return tensor.items() != nullptr ? std::optional(*tensor.items()) : std::nullopt;
      });

  nb::class_<TensorInfo>(module, "Port")
      .def("__init__",
           [](TensorInfo* self, std::string name, int type, std::optional<Shape> shape,
              bool is_sequence, bool is_optional) {
             new (self) TensorInfo{std::move(name), static_cast<ElementType>(type),
                                   std::move(shape), is_sequence, is_optional};
           })
      .def_ro("name", &TensorInfo::name)
      .def_prop_ro("type", code_of<TensorInfo>)
      .def_ro("shape", &TensorInfo::shape)
      .def_ro("is_sequence", &TensorInfo::is_sequence)
      .def_ro("is_optional", &TensorInfo::is_optional)
      .def_prop_ro("labels", [](const TensorInfo& port) {
        return port.labels ? std::optional(port.labels) : std::nullopt;
      });
}

}  // namespace stagewise::python
