# A folder for each release, with programs and files as its users had them. Never change one: every
# later release must pass them as they are. pytest runs each program.py.
foreach(release 0.1 0.2)
  set(folder ${CMAKE_CURRENT_SOURCE_DIR}/${release})
  stagewise_program(compatible_${release} ${release})
  target_link_libraries(compatible_${release} PRIVATE stagewise)
  add_test(NAME compatible_${release} COMMAND compatible_${release} WORKING_DIRECTORY ${folder})
  add_test(NAME compatible_${release}_commands
    COMMAND ${folder}/commands.sh ${programs}/stagewise WORKING_DIRECTORY ${folder})
  set_tests_properties(compatible_${release} PROPERTIES
    ENVIRONMENT XDG_CACHE_HOME=${CMAKE_CURRENT_BINARY_DIR}/cache)
endforeach()
