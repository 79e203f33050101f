# `cmake --install`, the package that `find_package(stagewise)` finds, and `cpack`'s .deb.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

file(RELATIVE_PATH program_to_library ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(stagewise_cli PROPERTIES INSTALL_RPATH $ORIGIN/${program_to_library})

install(TARGETS stagewise stagewise_cli EXPORT stagewise
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
stagewise_install_plugins(${CMAKE_INSTALL_LIBDIR})
if(TARGET stagewise_backend_ort)
  # The link holds a path of this machine, so its component is in no package.
  install(FILES ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/stagewise/libonnxruntime.so
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/stagewise COMPONENT ort_link)
endif()
foreach(folder IN LISTS STAGEWISE_PUBLIC_FOLDERS)
  install(DIRECTORY ${folder}/stagewise TYPE INCLUDE)
endforeach()
install(FILES README.md LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/stagewise)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/stagewise)
# The notices of the header libraries that are compiled into Stagewise. Boost asks for none.
foreach(package libcereal-dev libcli11-dev libstb-dev nlohmann-json3-dev)
  install(FILES /usr/share/doc/${package}/copyright OPTIONAL
    DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/stagewise/bundled RENAME ${package})
endforeach()

# The public headers include no other library's, so the package needs to find none.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/stagewise)
install(EXPORT stagewise
  NAMESPACE stagewise:: FILE stagewise-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(stagewise-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/stagewise-config-version.cmake DESTINATION ${package_folder})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The Stagewise developers")
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Dataflow runtime for neural-network pipelines")
  set(CPACK_PACKAGE_DESCRIPTION "The stagewise program, and the C++ library with its headers.")
  # The cuda plug-in would make the package depend on libraries that Debian does not have.
  set(CPACK_INSTALL_CMAKE_PROJECTS
    ${PROJECT_BINARY_DIR} stagewise Unspecified / ${PROJECT_BINARY_DIR} stagewise ort /)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS graphviz)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  include(CPack)
endif()
