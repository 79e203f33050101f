# The Python package's native part, which only pip builds. The program and the libraries lie beside it.

# In nanobind's split mode the module uses only Python's stable ABI, from 3.11 on. What depends on
# the interpreter's version comes from the package nanobind-backend. That name becomes a macro, in
# which clang-tidy would take a hyphen for a minus; pip knows both spellings.
nanobind_add_module(_native
  BACKEND_MODULE nanobind_backend BACKEND_PYPI nanobind_backend NB_SUPPRESS_WARNINGS NOMINSIZE)
stagewise_sources(_native native)
target_link_libraries(_native PRIVATE stagewise fmt::fmt)
target_compile_definitions(_native PRIVATE STAGEWISE_VERSION="${PROJECT_VERSION}")

# The program once more, for the package's command to call inside the interpreter.
add_library(stagewise_program MODULE)
target_link_libraries(stagewise_program PRIVATE stagewise_commands)
target_link_options(stagewise_program PRIVATE LINKER:-Bsymbolic-functions)
set_target_properties(stagewise_program PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS stagewise_program DESTINATION stagewise/lib)

# A wheel has no links, so the library's file is named as those that need it know it.
get_target_property(soversion stagewise SOVERSION)
set_target_properties(stagewise PROPERTIES VERSION ${soversion})
set_target_properties(_native PROPERTIES INSTALL_RPATH $ORIGIN/lib)
set_target_properties(stagewise_cli PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS _native DESTINATION stagewise)
install(TARGETS stagewise LIBRARY DESTINATION stagewise/lib NAMELINK_SKIP)
install(TARGETS stagewise_cli DESTINATION stagewise/bin)
stagewise_install_plugins(stagewise/lib)
