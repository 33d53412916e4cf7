find_package(CUDAToolkit 12.3 REQUIRED)
find_package(Boost REQUIRED COMPONENTS program_options)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(Threads REQUIRED)
find_path(CEREAL_INCLUDE_DIR cereal/cereal.hpp REQUIRED)
find_library(NUMA_LIBRARY numa REQUIRED)

add_library(nvbandwidth_cereal INTERFACE)
target_include_directories(nvbandwidth_cereal SYSTEM INTERFACE ${CEREAL_INCLUDE_DIR})

if(MULTINODE)
  # Open MPI 5 has no C++ bindings, and a program that links them does not start there.
  enable_language(C)
  find_package(MPI REQUIRED COMPONENTS C)
endif()

find_path(NVML_INCLUDE_DIR nvml.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(NOT NVML_INCLUDE_DIR)
  message(WARNING "nvml.h is not in this CUDA Toolkit, so the program will know nothing of links and their "
                  "health. Install cuda-nvml-dev, set NVML_INCLUDE_DIR, or build with scripts/run.")
endif()

# Headers only: the driver and NVML are opened at run time.
add_library(nvbandwidth_cuda_headers INTERFACE)
target_include_directories(nvbandwidth_cuda_headers SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
if(NVML_INCLUDE_DIR)
  target_include_directories(nvbandwidth_cuda_headers SYSTEM INTERFACE ${NVML_INCLUDE_DIR})
  target_compile_definitions(nvbandwidth_cuda_headers INTERFACE NVBANDWIDTH_HAS_NVML)
endif()
