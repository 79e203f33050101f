stagewise_program(fashion_mnist fashion_mnist)
target_link_libraries(fashion_mnist PRIVATE stagewise::stagewise fmt::fmt ZLIB::ZLIB)

stagewise_program(classify_photos classify_photos)
target_link_libraries(classify_photos PRIVATE stagewise::stagewise fmt::fmt)

foreach(example failover fan_out first_program streams three_modules)
  stagewise_program(${example} ${example})
  target_link_libraries(${example} PRIVATE stagewise::stagewise)
endforeach()

# It is a project of its own, which the tests build outside. Here it is only compiled.
add_library(function_library OBJECT)
stagewise_sources(function_library function_library)
target_link_libraries(function_library PRIVATE stagewise::stagewise)
