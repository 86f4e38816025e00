# cmake -B build -S . && cmake --build build && cd build && ctest
cmake_minimum_required(VERSION 3.16)
project(example_daemon C CXX)
enable_testing()
find_package(abilitykit 0.1 REQUIRED)

option(SANITIZE "Build with the address, leak and undefined-behavior sanitizers" ON)
if(SANITIZE)
  add_compile_options(-g -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()
set(CMAKE_CXX_STANDARD 17)
add_compile_definitions(_GNU_SOURCE)
link_libraries(abilitykit::abilitykit)

add_executable(example-daemon main.c event_loop.c round_trip.c)
add_executable(example-client client.cpp)

add_test(NAME daemon COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run-test.sh $<TARGET_FILE:abilitykit::cli>
                             $<TARGET_FILE:example-daemon> $<TARGET_FILE:example-client>)
set_tests_properties(daemon PROPERTIES TIMEOUT 600)
