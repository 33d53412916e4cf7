find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# An executable test-<name> of the sources in a folder. Further arguments are what it links.
function(nvbandwidth_test name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(NOT sources)
    return()
  endif()
  add_executable(test-${name} ${sources})
  target_include_directories(test-${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_definitions(test-${name} PRIVATE NVBANDWIDTH_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
  target_compile_options(test-${name} PRIVATE -O0)  # The tests take longer to compile than to run.
  target_link_libraries(test-${name} PRIVATE ${ARGN} GTest::gmock GTest::gtest_main rapidcheck)
endfunction()

nvbandwidth_test(analysis unit/analysis nvbandwidth_analysis)
nvbandwidth_test(doctor unit/doctor nvbandwidth_doctor)
nvbandwidth_test(formats unit/formats nvbandwidth_output nvbandwidth_input)
nvbandwidth_test(pattern unit/pattern nvbandwidth_input)
nvbandwidth_test(contract contract nvbandwidth_cuda)
