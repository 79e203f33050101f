stagewise_program(fashion_mnist fashion_mnist)
target_link_libraries(fashion_mnist PRIVATE stagewise::stagewise fmt::fmt ZLIB::ZLIB)

stagewise_program(first_program first_program)
target_link_libraries(first_program PRIVATE stagewise::stagewise)

stagewise_program(three_modules three_modules)
target_link_libraries(three_modules PRIVATE stagewise::stagewise)
