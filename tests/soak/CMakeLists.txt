stagewise_program(soak .)
target_link_libraries(soak PRIVATE stagewise_test_support)
add_test(NAME soak COMMAND soak 10000)
add_test(NAME soak_remote COMMAND soak 5000 2)
