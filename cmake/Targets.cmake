add_library(nvbandwidth_options INTERFACE)
target_include_directories(nvbandwidth_options INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_compile_options(nvbandwidth_options INTERFACE -Wall -Wextra -Wpedantic -Wshadow
                       -Wno-missing-field-initializers  # Designated initialisers leave the rest at their defaults.
                       $<$<BOOL:${NVBANDWIDTH_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  target_compile_options(nvbandwidth_options INTERFACE -Wno-restrict)  # False alarms in std::string: GCC bug 105329.
endif()
if(NVBANDWIDTH_SANITIZE)
  target_compile_options(nvbandwidth_options INTERFACE -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_link_options(nvbandwidth_options INTERFACE -fsanitize=address,undefined)
endif()

# A static library nvbandwidth_<name> of the sources in a folder. Further arguments are what it links.
function(nvbandwidth_library name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
  add_library(nvbandwidth_${name} STATIC ${sources})
  target_link_libraries(nvbandwidth_${name} PUBLIC nvbandwidth_options ${ARGN})
endfunction()
