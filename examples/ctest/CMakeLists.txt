# cmake -B build -S . && cmake --build build && cd build && ctest
cmake_minimum_required(VERSION 3.16)
project(error_scenarios C)
enable_testing()
find_package(abilitykit 0.1 REQUIRED)

add_executable(error_scenarios main.c error_scenarios.c steps.c)
target_link_libraries(error_scenarios abilitykit::abilitykit)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS error_scenarios.c)
file(READ error_scenarios.c source)
string(REGEX MATCHALL "\nSCENARIO\\([A-Z_]+" scenarios "${source}")
foreach(scenario ${scenarios})
  string(REGEX REPLACE ".*\\(" "" name "${scenario}")
  add_test(NAME ${name}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/fixture.sh $<TARGET_FILE:abilitykit::cli> $<TARGET_FILE:error_scenarios> ${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300)
endforeach()
